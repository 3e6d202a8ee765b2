"""The calls for a matrix product: which way round to form it, and whether to leave it to BLAS."""

import math

import numpy as np

from .calls import Calls, NumPyCall, Operands
from .layout import cycles_to_turn
from .matmul import MatmulKernel
from .views import View, collapse

# BLAS uses every core and minds the caches, but the way there is through Python, and its threads
# leave their results in other cores' caches.
BLAS_FROM_CYCLES = 12_000_000  # divided by the number of cores
BLAS_MATRIX_VECTOR_FROM_CYCLES = 20_000
CACHE_BYTES = 2**24


def product(calls: Calls, a: View, b: View) -> View:
    """The product of two stacks of matrices, of shapes (..., M, K) and (..., K, N)."""
    vector_bytes, height, width = calls.vector_bytes, a.shape[-2], b.shape[-1]
    by_rows = View.new(a.dtype, (*a.shape[:-1], width))
    has_vector = 1 in (height, width)

    # The same product can be formed as (BᵀAᵀ)ᵀ, with vectors running down the columns.
    plain, turned = _cost(a, b, vector_bytes), _cost(b.mT, a.mT, vector_bytes)
    # What comes next will want vectors along the rows, unless those are too short for that.
    is_wide = width >= min(height, vector_bytes // a.dtype.itemsize)
    turning = 0 if has_vector else cycles_to_turn(by_rows, vector_bytes)
    is_turned = turned[0] + (turning if is_wide else -turning) < plain[0]
    cycles, kernel = turned if is_turned else plain
    left, right = (b.mT, a.mT) if is_turned else (a, b)

    # With a vector, each element of the matrix is used once, and BLAS reads it only once.
    is_wasteful = has_vector and (
        kernel.lanes == 1 or not _has_adjacent_columns(right) or _outgrows_cache(right)
    )
    limit = BLAS_MATRIX_VECTOR_FROM_CYCLES if is_wasteful else BLAS_FROM_CYCLES / calls.cores
    if cycles > limit:
        calls.list.append(NumPyCall(np.matmul, [a, b, by_rows]))
        return by_rows
    out = _call_kernel(calls, kernel, left, right, cycles)
    return out.mT if is_turned else out


def column_sums(calls: Calls, x: View) -> View | None:
    """The sum of a matrix's rows as the product 1ᵀX, which keeps the sums in registers."""
    if len(x.shape) != 2 or x.dtype.kind != "f" or x.strides[1] != x.dtype.itemsize:
        return None
    if _outgrows_cache(x):
        return None
    return product(calls, View.of_constant(1, x.dtype).broadcast((1, x.shape[0])), x)


def _outgrows_cache(b: View) -> bool:
    """The kernel passes down B once for each panel of columns."""
    return b.shape[-2] * b.shape[-1] * b.dtype.itemsize > CACHE_BYTES


def _has_adjacent_columns(b: View) -> bool:
    return b.shape[-1] == 1 or b.strides[-1] == b.dtype.itemsize


def _cost(a: View, b: View, vector_bytes: int) -> tuple[float, MatmulKernel]:
    (*batch, height, depth), width = a.shape, b.shape[-1]
    kernel = MatmulKernel.for_shape(a.dtype, height, width, vector_bytes)
    copying = 0 if _has_adjacent_columns(b) else cycles_to_turn(b, vector_bytes)
    return math.prod(batch) * kernel.cycles(height, depth, width) + copying, kernel


def _call_kernel(calls: Calls, kernel: MatmulKernel, a: View, b: View, cycles: float) -> View:
    (*stack, height, depth), width = a.shape, b.shape[-1]
    out = View.new(a.dtype, (*stack, height, width))
    if not _has_adjacent_columns(b):
        b = calls.laid_out(b, range(len(b.shape))) if b.strides[-1] else calls.contiguous(b)
    _, axes = collapse(out.shape, range(len(stack)), [x.strides for x in (a, b, out)])
    if len(axes) > 1:  # the kernel has only one loop over the stack
        a, b = calls.contiguous(a), calls.contiguous(b)

    def for_rows(start: int, stop: int) -> Operands:
        words: Operands = [1, stop - start, depth, width]
        for x in (a.moved(-2, start), b, out.moved(-2, start)):
            words += [x, 0, *x.strides[-2:]]
        return words

    def for_matrices(start: int, stop: int) -> Operands:
        words: Operands = [stop - start, height, depth, width]
        for x in (a, b, out):
            words += [x.moved(axes[-1], start), x.strides[axes[-1]], *x.strides[-2:]]
        return words

    if axes:
        calls.add(kernel, for_matrices, math.prod(stack), cycles, grain=1)
    else:
        calls.add(kernel, for_rows, height, cycles, grain=kernel.rows)
    return out
