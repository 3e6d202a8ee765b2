"""The calls for a matrix product: which way round to form it, and in what tiles."""

import math

import numpy as np

from ...engine import ops
from .calls import CYCLES_A_CALL, Call
from .formulas import FORMULAS
from .layout import Calls, Loop
from .loops import Compute, Store
from .matmul import PACKED_DEPTH, MatmulKernel
from .views import View

DEEPEST = 1024  # terms added one after another; more would drift in float32
PAGE = 4096  # bytes
PACK_FROM = 2**18  # bytes of cache that some columns of B would claim
STREAMED_DEPTH = 32  # rows of B that are read side by side


def product(
    calls: Calls, a: View, b: View, target: View | None, addend: View | None, relu: bool = False
) -> View:
    """AB + addend, for two stacks of matrices of shapes (..., M, K) and (..., K, N)."""
    lanes, height, width = calls.vector_bytes // a.dtype.itemsize, a.shape[-2], b.shape[-1]
    out = target or View.new(a.dtype, (*a.shape[:-1], width))
    ways = [(a, b, out), (b.mT, a.mT, out.mT)]  # AB is also (BᵀAᵀ)ᵀ

    for x, y, z in ways:
        is_long = _has_adjacent_columns(x) and x.shape[-1] >= 4 * lanes
        if is_long and y.shape[-1] == 1 and not (target or addend or relu):
            _sum_along_rows(calls, x, y.mT, z)
            return out

    # What comes next will want vectors along the rows, unless those are too short for that.
    is_wide = target or width >= min(height, lanes)
    turning = calls.cycles_to_turn(out) * (1 if is_wide else -1) * (min(height, width) > 1)
    is_turned = not addend and _cost(calls, b.mT, a.mT) + turning < _cost(calls, a, b)
    a, b, c = ways[is_turned]
    c = c if _has_adjacent_columns(c) else View.new(c.dtype, c.shape)
    addend = addend or View.of_constant(np.zeros(c.shape[-1]), c.dtype)
    b, addend = (_with_adjacent_columns(calls, x) for x in (b, addend))
    _add_tiles(calls, a, b, addend.broadcast(c.shape), c, relu)
    out = c.mT if is_turned else c
    return calls.transfer(out, target) if target and target.buffer is not out.buffer else out


def _sum_along_rows(calls: Calls, x: View, vector: View, out: View) -> None:
    """Several long rows are read at once, so that no addition waits for the one before."""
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


def _tiles(a: View, width: int, vector_bytes: int) -> list[tuple[MatmulKernel, range]]:
    """Kernels, and the columns of each.

    Tiles are three vectors wide, or eight if A has one row, and the last may be two. So a last
    vector that is moved back overlaps only its own tile, and nothing is added twice.
    """
    *stack, height, depth = a.shape
    lanes = min(vector_bytes // a.dtype.itemsize, 2 ** int(math.log2(width)))
    count, row_bytes = math.ceil(width / lanes), width * a.dtype.itemsize
    vectors = 8 if height == 1 and count > 2 else min(count, 3)
    pairs = -count % 3 if vectors == 3 else count % vectors == 1
    middle = min(width, (count - 2 * pairs) * lanes)
    # Rows of B a power of two apart crowd the cache, and columns of A pages apart do the same.
    is_crowded = depth * math.gcd(row_bytes, PAGE) >= PACK_FROM
    packs = height > 16 and (is_crowded or (depth > PACKED_DEPTH and a.strides[-1] >= PAGE))
    # With one row of A, each element of B is read once, and is best read in nearly its own order.
    streams = height == 1 and row_bytes >= 2 * PAGE
    # A tile's sums must fit the registers: 32 with vectors of 512 bits, and perhaps 16 elsewhere.
    is_tall = height > 4 and (count == 1 or vector_bytes == 64)
    rows = 1 if vectors == 8 else 8 if is_tall else 4
    kernel = MatmulKernel(a.dtype, len(stack), lanes, rows, vectors, packs, streams)
    tiles = [(kernel, range(middle)), (kernel._replace(vectors=2), range(middle, width))]
    return [(kernel, columns) for kernel, columns in tiles if columns]


def _cost(calls: Calls, a: View, b: View) -> float:
    copying = 0 if _has_adjacent_columns(b) else calls.cycles_to_turn(b)
    tiles = _tiles(a, b.shape[-1], calls.vector_bytes)
    return copying + sum(kernel.cycles(a.shape, len(columns)) for kernel, columns in tiles)


def _add_tiles(calls: Calls, a: View, b: View, d: View, c: View, relu: bool) -> None:
    (*stack, height, depth), axes = a.shape, range(len(a.shape) - 2)
    views = [a.transpose([*axes, -2, None, -1]), b.transpose([*axes, None, -1, -2])]
    views += [x.transpose([*axes, -2, -1, None]) for x in (d, c)]
    for kernel, columns in _tiles(a, b.shape[-1], calls.vector_bytes):
        panel = PACKED_DEPTH if kernel.packs else STREAMED_DEPTH if kernel.streams else DEEPEST
        numbers = [*stack, height, len(columns), depth, panel, relu]
        *reads, written = (x.moved(-2, columns.start) for x in views)
        grains = [1] * len(stack) + [kernel.rows, kernel.lanes * kernel.vectors]
        cycles = CYCLES_A_CALL + kernel.cycles(a.shape, len(columns))
        calls.append(Call(kernel, numbers, reads, [written], cycles, grains))
