"""The list of calls that a program becomes, and the choice of layout for each.

Vectors run along one axis, whose elements must be adjacent. That is usually the last axis, but a
(300, 3) array of logits fills its vectors better by columns. Each call estimates the cycles of each
choice, copies included, and takes the cheapest.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.ops import Op, Shape
from .control import TakeKernel
from .formulas import CYCLES
from .ir import BOOL, DType
from .loops import Compute, Load, LoopKernel, Store
from .machine import Kernel
from .matmul import MatmulKernel, TransposeKernel
from .views import View, collapse

FEWEST_LANES = 4  # a narrower vector is not worth compiling another kernel for
CYCLES_A_CALL = 30
CYCLES_A_ROW = 3
TRANSPOSE_FROM = 512  # elements; fewer are moved one by one
# BLAS has several cores and minds the caches, but the way there is through Python.
BLAS_FROM_CYCLES = 300_000
BLAS_MATRIX_VECTOR_FROM_CYCLES = 20_000


class KernelCall(NamedTuple):
    kernel: Kernel
    operands: list[int | View]  # a view stands for its address


class NumPyCall(NamedTuple):
    function: Callable[..., Any]  # is given an array for each operand
    operands: list[View]


class Output(NamedTuple):
    """A value that a fused loop writes: whole, or reduced along some axes."""

    value: int
    dtype: DType
    target: View | None = None  # by default, new memory laid out as the loop runs
    reduction: Op | None = None
    axes: tuple[int, ...] = ()


class _Layout(NamedTuple):
    cycles: float
    order: list[int]
    lanes: int


class Calls:
    def __init__(self, vector_bytes: int) -> None:
        self.list: list[KernelCall | NumPyCall] = []
        self.cycles = 0.0  # a rough total, for the kernels
        self._vector_bytes = vector_bytes
        self._copies: dict[tuple[View, tuple[int, ...]], View] = {}

    # ---- Fused loops ----

    def loop(
        self,
        shape: Shape,
        inputs: list[View],
        body: Sequence[Compute],
        outputs: list[Output],
        checks: Sequence[tuple[int, int]] = (),
    ) -> list[View]:
        """Add a fused loop, with a (value, error number) for each check. Returns the outputs."""
        inputs = [x.broadcast(shape) for x in inputs]
        cycles, order, lanes = self._best_layout(shape, inputs, body, outputs)
        self.cycles += CYCLES_A_CALL + cycles
        inputs = [x if lanes == 1 or _suits(x, order) else self.laid_out(x, order) for x in inputs]
        targets = [_target(out, shape, order, lanes) for out in outputs]
        lengths, axes = collapse(shape, order, [x.strides for x in inputs + targets])

        read = {x.buffer for x in inputs}
        stores = [
            Store(out.value, out.dtype, target.buffer in read)
            if out.reduction is None
            else Store(
                out.value, out.dtype, False, out.reduction, tuple(k in out.axes for k in axes)
            )
            for out, target in zip(outputs, targets)
        ]
        loads = [Load(x.dtype, _variation(x, axes)) for x in inputs]
        conditions = tuple(value for value, _ in checks)
        kernel = LoopKernel(len(axes), lanes, tuple(loads), tuple(body), tuple(stores), conditions)
        places: list[int | View] = []
        for x in inputs + targets:
            places += [x, *(x.strides[k] for k in axes)]
        self.list.append(KernelCall(kernel, [*lengths, *places, *(error for _, error in checks)]))

        for out, target in zip(outputs, targets):
            if out.target is not None and out.target is not target:
                self.copy(target, out.target)
        return targets

    def _best_layout(
        self, shape: Shape, inputs: list[View], body: Sequence[Compute], outputs: list[Output]
    ) -> _Layout:
        long_axes = [k for k, n in enumerate(shape) if n > 1]
        if not long_axes:
            return _Layout(0, list(range(len(shape))), 1)
        dtypes = [x.dtype for x in inputs] + [t for step in body for t in step.dtypes]
        floats = [t.itemsize for t in dtypes if t.kind == "f"]
        most_lanes = self._vector_bytes // max(floats or [t.itemsize for t in dtypes])
        each = (len(inputs) + len(outputs)) / 2 + sum(CYCLES.get(step.op, 0.5) for step in body)
        fixed = inputs + [out.target for out in outputs if out.target is not None]

        def layouts(inner: int) -> list[_Layout]:
            order = [k for k in range(len(shape)) if k != inner] + [inner]
            misfits = [x for x in fixed if not _suits(x, order)]
            as_laid_out = [_like(x, order) if x in misfits else x for x in fixed]
            targets = [_target(out, shape, order, 1) for out in outputs if out.target is None]
            length = collapse(shape, order, [x.strides for x in as_laid_out + targets])[0][-1]
            lanes = min(most_lanes, 16, 2 ** int(math.log2(length)))
            rows = math.prod(shape) / length
            a_row = CYCLES_A_ROW + 6 * sum(inner in out.axes for out in outputs)
            one_by_one = _Layout(math.prod(shape) * (each + a_row / shape[inner]), order, 1)
            if lanes < min(FEWEST_LANES, most_lanes) or (
                misfits and not body and not any(o.axes for o in outputs)
            ):
                return [one_by_one]
            copying = sum(CYCLES_A_CALL + x.unbroadcast().size for x in misfits)
            cycles = rows * (math.ceil(length / lanes) * each + a_row) + copying
            return [_Layout(cycles, order, lanes), one_by_one]

        choices = [layout for inner in reversed(long_axes) for layout in layouts(inner)]
        return min(choices, key=lambda layout: layout.cycles)

    # ---- Copies ----

    def copy(self, source: View, target: View) -> None:
        source = source.broadcast(target.shape)
        long_axes = [k for k, n in enumerate(target.shape) if n > 1]
        size = source.dtype.itemsize
        if len(long_axes) == 2 and source.dtype == target.dtype != BOOL:
            side = min(8, self._vector_bytes // size)
            for down, across in (long_axes, long_axes[::-1]):
                height, width = source.shape[down], source.shape[across]
                is_turned = source.strides[across] == target.strides[down] == size
                if is_turned and min(height, width) >= side and source.size >= TRANSPOSE_FROM:
                    places = [source, source.strides[down], target, target.strides[across]]
                    kernel = TransposeKernel(source.dtype, side)
                    self.list.append(KernelCall(kernel, [height, width, *places]))  # type: ignore[list-item]
                    return
        self.loop(target.shape, [source], [], [Output(0, target.dtype, target)])

    def laid_out(self, x: View, order: Sequence[int]) -> View:
        """A copy of x with its axes in this order in memory. What is broadcast stays so."""
        key = (x, tuple(order))
        if key not in self._copies:
            self._copies[key] = _like(x, order)
            self.copy(x.unbroadcast(), self._copies[key].unbroadcast())
        return self._copies[key]

    def contiguous(self, x: View) -> View:
        if x.is_contiguous():
            return x
        target = View.new(x.dtype, x.shape)
        self.copy(x, target)
        return target

    def take(self, x: View, rows: View, error: int) -> View:
        x = x if x.is_contiguous(skipping=1) else self.contiguous(x)
        out = View.new(x.dtype, rows.shape + x.shape[1:])
        size = math.prod(x.shape[1:]) * x.dtype.itemsize
        rows = self.contiguous(rows)
        self.cycles += out.size
        operands: list[int | View] = [
            rows.size,
            rows,
            x.shape[0],
            x,
            x.strides[0],
            size,
            out,
            error,
        ]
        self.list.append(KernelCall(TakeKernel(size if size <= 32 else None), operands))
        return out

    # ---- Products ----

    def matmul(self, a: View, b: View) -> View:
        """The product of two stacks of matrices, of shapes (..., M, K) and (..., K, N)."""
        last = len(a.shape) - 1
        turned = [*range(last - 1), last, last - 1]
        # The same product can be formed as (BᵀAᵀ)ᵀ, with vectors running down the columns.
        ways = [(a, b), (b.transpose(turned), a.transpose(turned))]
        costs = [self._matmul_cost(*way) for way in ways]
        best = costs[1][0] < costs[0][0]
        (left, right), (cycles, kernel) = ways[best], costs[best]

        batch_axes = range(last - 1)
        out = View.new(a.dtype, (*left.shape[:-1], right.shape[-1]))
        has_vector = 1 in out.shape[-2:]
        if cycles > (BLAS_MATRIX_VECTOR_FROM_CYCLES if has_vector else BLAS_FROM_CYCLES):
            out = View.new(a.dtype, (*a.shape[:-1], b.shape[-1]))
            self.list.append(NumPyCall(np.matmul, [a, b, out]))
            return out
        self.cycles += cycles
        if not _suits_matmul(right):
            right = (
                self.laid_out(right, range(last + 1))
                if right.strides[-1]
                else self.contiguous(right)
            )
        lengths, axes = collapse(out.shape, batch_axes, [x.strides for x in (left, right, out)])
        if len(axes) > 1:
            left, right = self.contiguous(left), self.contiguous(right)
        operands: list[int | View] = [math.prod(lengths), *left.shape[-2:], right.shape[-1]]
        for x in (left, right, out):
            operands += [x, x.strides[axes[-1]] if axes else 0, *x.strides[-2:]]
        self.list.append(KernelCall(kernel, operands))
        return out.transpose(turned) if best else out

    def _matmul_cost(self, a: View, b: View) -> tuple[float, MatmulKernel]:
        (*batch, height, depth), width = a.shape, b.shape[-1]
        most_lanes = self._vector_bytes // a.dtype.itemsize
        kernel = MatmulKernel.for_shape(a.dtype, height, width, most_lanes)
        copying = 0 if _suits_matmul(b) else CYCLES_A_CALL + b.unbroadcast().size
        return math.prod(batch) * kernel.cycles(height, depth, width) + copying, kernel


def _suits(x: View, order: Sequence[int]) -> bool:
    """Can vectors along the last axis of `order` be read from x?"""
    return x.strides[order[-1]] in (0, x.dtype.itemsize)


def _suits_matmul(b: View) -> bool:
    return b.shape[-1] == 1 or b.strides[-1] == b.dtype.itemsize


def _like(x: View, order: Sequence[int]) -> View:
    return View.new(x.dtype, x.unbroadcast().shape, order).broadcast(x.shape)


def _target(out: Output, shape: Shape, order: Sequence[int], lanes: int) -> View:
    if out.target is not None and (lanes == 1 or _suits(out.target, order)):
        return out.target
    kept = tuple([1 if k in out.axes else n for k, n in enumerate(shape)])
    return View.new(out.dtype, kept, order)


def _variation(x: View, axes: list[int]) -> Any:
    if axes and x.strides[axes[-1]]:
        return "by element"
    return "by row" if any(x.strides) else "never"
