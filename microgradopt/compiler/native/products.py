"""The calls for a matrix product: which way round to form it, and in what tiles."""

import math

import numpy as np

from ...engine import ops
from .calls import Calls, Cut, Operands
from .layout import Output, cycles_to_turn
from .loops import Compute
from .matmul import PANEL_DEPTH, MatmulKernel
from .views import View, collapse

PACK_FROM = 2**18  # bytes of cache that a panel of B would claim
SHALLOW = 8  # rows of a panel that is not packed
LONG_ROW = 8192  # bytes

Part = tuple[MatmulKernel, int, int]  # a kernel, and the columns from and to which it works


def product(
    calls: Calls,
    a: View,
    b: View,
    target: View | None,
    addend: View | None = None,
    floor: float = -math.inf,
) -> View:
    """max(AB + addend, floor), for two stacks of matrices of shapes (..., M, K) and (..., K, N)."""
    vector_bytes, height, width = calls.vector_bytes, a.shape[-2], b.shape[-1]
    out = target or View.new(a.dtype, (*a.shape[:-1], width))

    # A long row times a vector is best summed along the row.
    for x, y in [(a, b), (b.mT, a.mT)]:
        is_long = _has_adjacent_columns(x) and x.shape[-1] * x.dtype.itemsize >= 4 * vector_bytes
        if is_long and y.shape[-1] == 1 and not target and not addend and floor == -math.inf:
            result = _row_products(calls, x, y.mT)
            return result if x is a else result.mT

    # The same product can be formed as (BᵀAᵀ)ᵀ, with vectors running down the columns.
    # What comes next will want vectors along the rows, unless those are too short for that.
    is_wide = target or width >= min(height, vector_bytes // a.dtype.itemsize)
    turning = cycles_to_turn(out, vector_bytes) * (1 if is_wide else -1) * (min(height, width) > 1)
    is_turned = not addend and _cost(b.mT, a.mT, vector_bytes) + turning < _cost(a, b, vector_bytes)
    if is_turned:
        a, b, out = b.mT, a.mT, out.mT

    if not _has_adjacent_columns(out):
        out = View.new(a.dtype, out.shape)
    addend = addend or View.of_constant(np.zeros(b.shape[-1], a.dtype), a.dtype)
    b, addend = (_with_adjacent_columns(calls, x) for x in (b, addend))
    for part in _parts(a, b, vector_bytes):
        _call_kernel(calls, part, [a, b, out, addend.broadcast(out.shape)], floor)
    out = out.mT if is_turned else out
    if target and target.buffer is not out.buffer:
        calls.copy(out, target)
    return out


def _row_products(calls: Calls, x: View, vector: View) -> View:
    """Memory delivers several rows at once sooner than one after another."""
    n, out = math.gcd(x.shape[-2], 4), View.new(x.dtype, (*x.shape[:-1], 1))
    keys = [(..., slice(k, None, n), slice(None)) for k in range(n)]
    rows, along = [x.sliced(key) for key in keys], (len(x.shape) - 1,)
    body = [Compute(ops.multiply, (k, n), (x.dtype, x.dtype)) for k in range(n)]
    sums = [Output(n + 1 + k, x.dtype, out.sliced(keys[k]), ops.total, along) for k in range(n)]
    calls.loop(rows[0].shape, [*rows, vector], body, sums)
    return out


def _has_adjacent_columns(x: View) -> bool:
    return x.shape[-1] == 1 or x.strides[-1] == x.dtype.itemsize


def _with_adjacent_columns(calls: Calls, x: View) -> View:
    if _has_adjacent_columns(x):
        return x
    return calls.laid_out(x, range(len(x.shape))) if x.strides[-1] else calls.contiguous(x)


def _parts(a: View, b: View, vector_bytes: int) -> list[Part]:
    """Tiles are two vectors wide, and where the vectors are odd in number, the last is three.

    So a last vector that is moved back overlaps only its own tile, and nothing is added twice.
    A taller tile reads B less often, but its sums must fit the registers: 32 where vectors have
    512 bits, and perhaps only 16 elsewhere.
    """
    (height, depth), width, size = a.shape[-2:], b.shape[-1], a.dtype.itemsize
    lanes = min(vector_bytes // size, 2 ** int(math.log2(width)))
    count = math.ceil(width / lanes)
    # Rows a power of two apart share few places in the cache. Packing also sums long runs in parts.
    claimed = depth * math.gcd(width * size, 4096)
    deepest = PANEL_DEPTH * (1 if a.strides[-1] >= 4096 else 4)  # if each k is on another page
    packs = depth > deepest or (height > 16 and claimed >= PACK_FROM)
    # With one row of A, each element of B is read once, and is best read in nearly its own order.
    panel = SHALLOW if height == 1 and width * size >= LONG_ROW else PANEL_DEPTH * packs

    def kernel(vectors: int) -> MatmulKernel:
        tall = 1 if vectors == 8 else 8 if vectors == 1 or vector_bytes == 64 else 12 // vectors
        options = [MatmulKernel(a.dtype, lanes, n, vectors, panel) for n in (tall, min(tall, 4))]
        return min(options, key=lambda option: option.cycles(height, depth, width))

    vectors = 8 if height == 1 and count >= 8 else 3 if count % 6 == 3 else min(count, 2)
    if count % vectors != 1:
        return [(kernel(vectors), 0, width)]
    return [(kernel(vectors), 0, (count - 3) * lanes), (kernel(3), (count - 3) * lanes, width)]


def _cycles(part: Part, a: View) -> float:
    (kernel, first, last), (*stack, height, depth) = part, a.shape
    return math.prod(stack) * kernel.cycles(height, depth, last - first)


def _cost(a: View, b: View, vector_bytes: int) -> float:
    copying = 0 if _has_adjacent_columns(b) else cycles_to_turn(b, vector_bytes)
    return copying + sum(_cycles(part, a) for part in _parts(a, b, vector_bytes))


def _call_kernel(calls: Calls, part: Part, matrices: list[View], floor: float) -> None:
    (kernel, first, last), (a, b, c, d) = part, matrices
    *stack, height, depth = a.shape
    _, axes = collapse(c.shape, range(len(stack)), [x.strides for x in matrices])
    if len(axes) > 1:  # the kernel has only one loop over the stack
        a, b = calls.contiguous(a), calls.contiguous(b)
    limit = View.of_constant(floor, a.dtype)
    # Threads share the stack if there is one, and otherwise the longer of the rows and the columns.
    whole = [range(math.prod(stack)), range(height), range(first, last)]
    shared = 0 if axes else 1 if height >= last - first else 2
    grain = (1, kernel.rows, kernel.lanes * kernel.vectors)[shared]

    def operands(start: int, stop: int) -> Operands:
        n, i, j = (span[start:stop] if k == shared else span for k, span in enumerate(whole))
        words: Operands = [len(n), len(i), depth, len(j)]
        for x, row, column in [(a, i[0], 0), (b, 0, j[0]), (c, i[0], j[0]), (d, i[0], j[0])]:
            step = x.strides[axes[-1]] if axes else 0
            corner = x.offset + n[0] * step + row * x.strides[-2] + column * x.strides[-1]
            words += [x._replace(offset=corner), step, *x.strides[-2:]]
        return [*words, limit]

    calls.add(kernel, Cut(operands, len(whole[shared]), grain), _cycles(part, a), [c])
