"""The calls for a matrix product: which way round to form it, and in what tiles."""

import math

import numpy as np

from ...engine import ops
from .calls import CYCLES_A_CALL, Call
from .formulas import FORMULAS
from .layout import Calls, Loop, cycles_to_turn
from .loops import Compute, Store
from .matmul import PACKED_DEPTH, MatmulKernel
from .views import View

PACK_FROM = 2**18  # bytes of cache that some columns of B would claim
DEEPEST = 1024  # terms added one after another; more would drift in float32
SHALLOW = 32  # rows of a panel, when a vector meets long rows
LONG_ROW = 8192  # bytes


def product(
    calls: Calls, a: View, b: View, target: View | None, addend: View | None, relu: bool = False
) -> View:
    """AB + addend, for two stacks of matrices of shapes (..., M, K) and (..., K, N)."""
    lanes, height, width = calls.vector_bytes // a.dtype.itemsize, a.shape[-2], b.shape[-1]
    out = target or View.new(a.dtype, (*a.shape[:-1], width))

    # A long row times a vector is best summed along the row.
    for x, y in [(a, b), (b.mT, a.mT)]:
        is_long = _has_adjacent_columns(x) and x.shape[-1] >= 4 * lanes
        if is_long and y.shape[-1] == 1 and not (target or addend or relu):
            _sum_along_rows(calls, x, y.mT, out if x is a else out.mT)
            return out

    # The same product can be formed as (BᵀAᵀ)ᵀ, with vectors running down the columns.
    # What comes next will want vectors along the rows, unless those are too short for that.
    is_wide = target or width >= min(height, lanes)
    turning = cycles_to_turn(out) * (1 if is_wide else -1) * (min(height, width) > 1)
    is_turned = not addend and _cost(b.mT, a.mT, lanes) + turning < _cost(a, b, lanes)
    if is_turned:
        a, b, out = b.mT, a.mT, out.mT

    out = out if _has_adjacent_columns(out) else View.new(a.dtype, out.shape)
    addend = addend or View.of_constant(np.zeros(b.shape[-1]), a.dtype)
    b, addend = (_with_adjacent_columns(calls, x) for x in (b, addend))
    calls += _calls(a, b, addend.broadcast(out.shape), out, lanes, relu)
    out = out.mT if is_turned else out
    return calls.transfer(out, target) if target and target.buffer is not out.buffer else out


def _sum_along_rows(calls: Calls, x: View, vector: View, out: View) -> None:
    """Several rows are read at once, so that no addition waits for the one before."""
    n = math.gcd(x.shape[-2], 4)
    keys = [np.s_[..., k * x.shape[-2] // n : (k + 1) * x.shape[-2] // n, :] for k in range(n)]
    rows, sums = ([y.sliced(key) for key in keys] for y in (x, out))
    body = [Compute(FORMULAS[ops.multiply], (k, n), (x.dtype, x.dtype)) for k in range(n)]
    stores = [Store(n + 1 + k, x.dtype, ops.total, (len(x.shape) - 1,)) for k in range(n)]
    calls.loop(Loop(rows[0].shape, [*rows, vector], body, stores, [*sums]))


def _has_adjacent_columns(x: View) -> bool:
    return x.shape[-1] == 1 or x.strides[-1] == x.dtype.itemsize


def _with_adjacent_columns(calls: Calls, x: View) -> View:
    if _has_adjacent_columns(x):
        return x
    return calls.laid_out(x, range(len(x.shape))) if x.strides[-1] else calls.contiguous(x)


def _tiles(a: View, b: View, most_lanes: int) -> list[tuple[MatmulKernel, range]]:
    """Kernels, and the columns of each.

    Tiles are two vectors wide, and where the vectors are odd in number, the last is three. So a
    last vector that is moved back overlaps only its own tile, and nothing is added twice.
    A taller tile reads B less often, but its sums must fit the registers: 32 where vectors have
    512 bits, and perhaps only 16 elsewhere.
    """
    (height, depth), width, stack = a.shape[-2:], b.shape[-1], len(a.shape) - 2
    dtype, size = a.dtype, a.dtype.itemsize
    lanes = min(most_lanes, 2 ** int(math.log2(width)))
    count = math.ceil(width / lanes)
    # Rows a power of two apart share few places in the cache.
    packs = height > 16 and depth * math.gcd(width * size, 4096) >= PACK_FROM
    # With one row of A, each element of B is read once, and is best read in nearly its own order.
    streams = height == 1 and width * size >= LONG_ROW

    def kernel(vectors: int) -> MatmulKernel:
        tall = 8 if vectors == 1 or most_lanes * size == 64 else 12 // vectors
        heights = [1] if vectors == 8 else [tall, 4]
        options = [MatmulKernel(dtype, stack, lanes, n, vectors, packs, streams) for n in heights]
        return min(options, key=lambda option: option.cycles(height, width, depth))

    vectors = 8 if height == 1 and count >= 8 else 3 if count % 6 == 3 else min(count, 2)
    if count % vectors != 1:
        return [(kernel(vectors), range(width))]
    middle = (count - 3) * lanes
    return [(kernel(vectors), range(middle)), (kernel(3), range(middle, width))]


def _cycles(kernel: MatmulKernel, columns: range, a: View) -> float:
    *stack, height, depth = a.shape
    return CYCLES_A_CALL + math.prod(stack) * kernel.cycles(height, len(columns), depth)


def _cost(a: View, b: View, lanes: int) -> float:
    copying = 0 if _has_adjacent_columns(b) else cycles_to_turn(b)
    return copying + sum(_cycles(*tiles, a) for tiles in _tiles(a, b, lanes))


def _calls(a: View, b: View, d: View, c: View, lanes: int, relu: bool) -> list[Call]:
    (*stack, height, depth), axes = a.shape, range(len(a.shape) - 2)
    is_sparse = a.strides[-1] >= 4096  # each k is on another page of memory
    views = [a.transpose([*axes, -2, None, -1]), b.transpose([*axes, None, -1, -2])]
    views += [x.transpose([*axes, -2, -1, None]) for x in (d, c)]
    calls = []
    for kernel, columns in _tiles(a, b, lanes):
        panel = (
            SHALLOW if kernel.streams else PACKED_DEPTH if kernel.packs or is_sparse else DEEPEST
        )
        numbers = [*stack, height, len(columns), depth, panel, relu]
        *reads, written = (x.moved(-2, columns.start) for x in views)
        # Threads share the stack if there is one, and otherwise the rows or the columns.
        in_matrix = (
            (0, kernel.rows) if height >= len(columns) else (1, kernel.lanes * kernel.vectors)
        )
        cut = (0, 1) if stack and stack[0] > 1 else (len(stack) + in_matrix[0], in_matrix[1])
        calls.append(Call(kernel, numbers, reads, [written], _cycles(kernel, columns, a), cut=cut))
    return calls
