"""The list of calls that a program becomes, and the choice of layout for each.

Vectors run along one axis, whose elements must be adjacent. That is usually the last axis, but a
(300, 3) array of logits fills its vectors better by columns. Each call estimates the cycles of each
choice, copies included, and takes the cheapest.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine.ops import Op, Shape
from .control import RowsKernel
from .formulas import CYCLES
from .ir import DType, Type
from .loops import Compute, Load, LoopKernel, Store
from .machine import Kernel
from .matmul import MatmulKernel, TransposeKernel
from .views import Buffer, View, collapse

FEWEST_LANES = 4  # a narrower vector is not worth compiling another kernel for
CYCLES_A_CALL = 30
CYCLES_A_ROW = 3
TRANSPOSE_FROM = 512  # elements; fewer are moved one by one
SHARE_FROM_CYCLES = 50_000  # below that, passing data between cores can cost more than it saves
# BLAS uses every core and minds the caches, but the way there is through Python, and its threads
# leave their results in other cores' caches.
BLAS_FROM_CYCLES = 12_000_000  # divided by the number of cores
BLAS_MATRIX_VECTOR_FROM_CYCLES = 20_000


class KernelCall(NamedTuple):
    kernel: Kernel
    operands: list[int | View]  # a view stands for its address
    cycles: float = CYCLES_A_CALL  # roughly
    halves: tuple[list[int | View], ...] = ()  # of a large call: the operands for two threads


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
    def __init__(self, vector_bytes: int, cores: int) -> None:
        self.list: list[KernelCall | NumPyCall] = []
        self._cores = cores
        self._vector_bytes = vector_bytes
        self._copies: dict[Buffer, dict[tuple[View, tuple[int, ...]], View]] = defaultdict(dict)

    def _add(
        self,
        kernel: Kernel,
        operands: Callable[[int, int], list[int | View]],
        length: int,
        cycles: float,
        grain: int | None,
    ) -> None:
        """Add a call over `operands(0, length)`, which may be cut at a multiple of `grain`."""
        halves: tuple[list[int | View], ...] = ()
        if grain and length >= 2 * grain and cycles >= SHARE_FROM_CYCLES and self._cores > 1:
            middle = grain * round(length / grain / 2 - 0.01)
            halves = operands(0, middle), operands(middle, length)
        self.list.append(KernelCall(kernel, operands(0, length), CYCLES_A_CALL + cycles, halves))

    # ---- Fused loops ----

    def loop(
        self,
        shape: Shape,
        inputs: list[View],
        body: Sequence[Compute],
        outputs: list[Output],
        checks: Sequence[tuple[int, int]] = (),
        spent: Sequence[View] = (),
    ) -> list[View]:
        """Add a fused loop, with a (value, error number) for each check. Returns the outputs.

        An output may overwrite one of the `spent` inputs, which is already in the cache.
        """
        inputs = [x.broadcast(shape) for x in inputs]
        cycles, order, lanes = self._best_layout(shape, inputs, body, outputs)
        inputs = [x if lanes == 1 or _suits(x, order) else self.laid_out(x, order) for x in inputs]
        targets = [_target(out, shape, order, lanes) for out in outputs]
        lengths, axes = collapse(shape, order, [x.strides for x in inputs + targets])
        if axes and lengths[-1] % lanes == 0:  # or else the last vector waits on the one before
            self._reuse([x for x in spent if x in inputs], outputs, targets)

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

        def operands(start: int, stop: int) -> list[int | View]:
            words: list[int | View] = [stop - start, *lengths[1:]] if axes else []
            for x in inputs + targets:
                words += [x.moved(axes[0], start) if start else x, *(x.strides[k] for k in axes)]
            return words + [error for _, error in checks]

        can_split = axes and not checks and not any(axes[0] in out.axes for out in outputs)
        self._add(
            kernel,
            operands,
            lengths[0] if axes else 1,
            cycles,
            (lanes if len(axes) == 1 else 1) if can_split else None,
        )

        for out, target in zip(outputs, targets):
            if out.target is not None and out.target is not target:
                self.copy(target, out.target)
        return targets

    def _reuse(self, spent: list[View], outputs: list[Output], targets: list[View]) -> None:
        for k, out in enumerate(outputs):
            twins = [x for x in spent if x == targets[k]._replace(buffer=x.buffer)]
            if twins and out.target is None and out.reduction is None:
                targets[k] = spent.pop(spent.index(twins[0]))
                self._copies.pop(targets[k].buffer, None)  # they are of what it held before

    def _best_layout(
        self, shape: Shape, inputs: list[View], body: Sequence[Compute], outputs: list[Output]
    ) -> _Layout:
        if math.prod(shape) == 1:
            return _Layout(0, list(range(len(shape))), 1)
        dtypes = [t for step in body for t in step.dtypes] or [x.dtype for x in inputs]
        floats = [t.itemsize for t in dtypes if t.kind == "f"]
        most_lanes = min(16, self._vector_bytes // max(floats or [t.itemsize for t in dtypes]))
        each = (len(inputs) + len(outputs)) / 2 + sum(CYCLES.get(step.op, 0.5) for step in body)
        fixed = inputs + [out.target for out in outputs if out.target is not None]
        is_copy = not body and outputs and outputs[0].target is not None

        choices = []
        for inner in [k for k, n in enumerate(shape) if n > 1][::-1]:
            order = [k for k in range(len(shape)) if k != inner] + [inner]
            misfits = [x for x in fixed if not _suits(x, order)]
            views = [_like(x, order) if x in misfits else x for x in fixed]
            views += [_target(out, shape, order, 1) for out in outputs if out.axes]
            length = collapse(shape, order, [x.strides for x in views])[0][-1]
            lanes = min(most_lanes, 2 ** int(math.log2(length)))
            a_row = CYCLES_A_ROW + 6 * sum(inner in out.axes for out in outputs)
            if lanes >= min(FEWEST_LANES, most_lanes) and not (is_copy and misfits):
                cycles = math.prod(shape) / length * (math.ceil(length / lanes) * each + a_row)
                choices.append(
                    _Layout(cycles + sum(map(self._cycles_to_turn, misfits)), order, lanes)
                )
            choices.append(_Layout(math.prod(shape) * (each + a_row / shape[inner]), order, 1))
        return min(choices, key=lambda layout: layout.cycles)

    def column_sums(self, x: View) -> View | None:
        """The sum of a matrix's rows as the product 1ᵀX, which keeps the sums in registers."""
        if len(x.shape) != 2 or x.dtype.kind != "f" or x.strides[1] != x.dtype.itemsize:
            return None
        return self.matmul(View.of_constant(1, x.dtype).broadcast((1, x.shape[0])), x)

    # ---- Copies ----

    def copy(self, source: View, target: View) -> None:
        source, size = source.broadcast(target.shape), source.dtype.itemsize
        if source.dtype == target.dtype and (side := self._tile_side(source)):
            long_axes = [k for k, n in enumerate(source.shape) if n > 1]
            for down, across in (long_axes, long_axes[::-1]):
                if source.strides[across] == target.strides[down] == size:
                    operands: list[int | View] = [source.shape[down], source.shape[across]]
                    operands += [source, source.strides[down], target, target.strides[across]]
                    self.list.append(
                        KernelCall(
                            TransposeKernel(source.dtype, side),
                            operands,
                            self._cycles_to_turn(source),
                        )
                    )
                    return
        self.loop(target.shape, [source], [], [Output(0, target.dtype, target)])

    def _tile_side(self, x: View) -> int | None:
        """The size of the tiles in which x can be transposed, if it is a large enough matrix."""
        lengths, side = (
            [n for n in x.shape if n > 1],
            min(8, self._vector_bytes // x.dtype.itemsize),
        )
        fits = len(lengths) == 2 and min(lengths) >= side and x.size >= TRANSPOSE_FROM
        return side if fits and x.dtype.kind == "f" else None

    def _cycles_to_turn(self, x: View) -> float:
        x = x.unbroadcast()
        return CYCLES_A_CALL + x.size * (0.4 if self._tile_side(x) else 1)

    def laid_out(self, x: View, order: Sequence[int]) -> View:
        """A copy of x with its axes in this order in memory. What is broadcast stays so."""
        copies, key = self._copies[x.buffer], (x, tuple(order))
        if key not in copies:
            copies[key] = _like(x, order)
            self.copy(x.unbroadcast(), copies[key].unbroadcast())
        return copies[key]

    def contiguous(self, x: View) -> View:
        if x.is_contiguous():
            return x
        target = View.new(x.dtype, x.shape)
        self.copy(x, target)
        return target

    def move_rows(self, x: View, rows: View, picked: View, error: int, adding: bool) -> None:
        """picked = x[rows], or x[rows] += picked. The rows of both are contiguous."""
        size = math.prod(x.shape[1:]) * x.dtype.itemsize
        kernel = (
            RowsKernel(adds=Type(x.dtype)) if adding else RowsKernel(size if size <= 32 else None)
        )
        operands: list[int | View] = [rows.size, self.contiguous(rows), x.shape[0], x, x.strides[0]]
        self.list.append(KernelCall(kernel, [*operands, size, picked, error], picked.size))

    # ---- Products ----

    def matmul(self, a: View, b: View) -> View:
        """The product of two stacks of matrices, of shapes (..., M, K) and (..., K, N)."""
        last = len(a.shape) - 1
        turned = [*range(last - 1), last, last - 1]
        # The same product can be formed as (BᵀAᵀ)ᵀ, with vectors running down the columns.
        ways = [(a, b), (b.transpose(turned), a.transpose(turned))]
        costs = [self._matmul_cost(*way) for way in ways]
        # What comes next will want vectors along the rows, unless those are too short for that.
        by_rows = View.new(a.dtype, (*a.shape[:-1], b.shape[-1]))
        is_wide = b.shape[-1] >= min(a.shape[-2], self._vector_bytes // a.dtype.itemsize)
        turning = self._cycles_to_turn(by_rows) * (1 not in by_rows.shape[-2:])
        best = costs[1][0] + (turning if is_wide else -turning) < costs[0][0]
        (left, right), (cycles, kernel) = ways[best], costs[best]

        batch_axes = range(last - 1)
        out = View.new(a.dtype, (*left.shape[:-1], right.shape[-1]))
        has_vector = 1 in out.shape[-2:] and kernel.lanes == 1
        if cycles > (
            BLAS_MATRIX_VECTOR_FROM_CYCLES if has_vector else BLAS_FROM_CYCLES / self._cores
        ):
            self.list.append(NumPyCall(np.matmul, [a, b, by_rows]))
            return by_rows
        if not _suits_matmul(right):
            right = (
                self.laid_out(right, range(last + 1))
                if right.strides[-1]
                else self.contiguous(right)
            )
        lengths, axes = collapse(out.shape, batch_axes, [x.strides for x in (left, right, out)])
        if len(axes) > 1:
            left, right = self.contiguous(left), self.contiguous(right)
        batch, (height, depth) = math.prod(lengths), left.shape[-2:]

        def operands(start: int, stop: int) -> list[int | View]:
            """For these matrices of the stack or, if there is only one, for these of its rows."""
            words: list[int | View] = [stop - start, height] if axes else [1, stop - start]
            words += [depth, right.shape[-1]]
            for x, has_rows in ((left, True), (right, False), (out, True)):
                x = x.moved(axes[-1], start) if axes else x.moved(-2, start * has_rows)
                words += [x, x.strides[axes[-1]] if axes else 0, *x.strides[-2:]]
            return words

        self._add(kernel, operands, batch if axes else height, cycles, 1 if axes else kernel.rows)
        return out.transpose(turned) if best else out

    def _matmul_cost(self, a: View, b: View) -> tuple[float, MatmulKernel]:
        (*batch, height, depth), width = a.shape, b.shape[-1]
        kernel = MatmulKernel.for_shape(a.dtype, height, width, self._vector_bytes)
        copying = 0 if _suits_matmul(b) else self._cycles_to_turn(b)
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
