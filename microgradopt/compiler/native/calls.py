"""The list of calls that a program becomes: fused loops, and the copies that they need."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise, starmap
from typing import NamedTuple, NoReturn, cast

from ...engine import ops
from ...engine.ops import Shape
from .control import RowsKernel, sequence_kernel
from .ir import F32, F64, Type
from .layout import CYCLES_A_CALL, Output, best_layout, cycles_to_turn, tile_side
from .loops import Compute, Load, LoopKernel, Store
from .machine import Kernel
from .matmul import TransposeKernel
from .views import ALIGNMENT, Buffer, View, collapse

LONGEST_FLOAT32_SUM = 16  # terms added one after another; a longer sum is kept in float64

Operands = list["int | View | KernelCall"]  # a view or a call stands for its address


class Cut(NamedTuple):
    """How to make a part of a call: the operands for the range from a start to a stop."""

    operands: Callable[[int, int], Operands]
    length: int
    grain: int  # a part starts at a multiple of this, and is no shorter


@dataclass(eq=False)
class KernelCall:
    kernel: Kernel
    operands: Operands
    cycles: float = 0  # roughly
    writes: Sequence[Buffer] = ()
    can_fail: bool = False
    cut: Cut | None = None

    @cached_property
    def buffers(self) -> set[Buffer]:
        return {x.buffer for x in self.operands if isinstance(x, View)}

    def pieces(self, most: int) -> list["KernelCall"]:
        """Calls of about equal length that together do this one's work."""
        grains = self.cut.length // self.cut.grain if self.cut and self.cut.grain else 1
        n = min(most, grains)
        if self.cut is None or n < 2:
            return [self]
        starts = [k * grains // n * self.cut.grain for k in range(n)]
        parts = starmap(self.cut.operands, pairwise([*starts, self.cut.length]))
        return [KernelCall(self.kernel, part, self.cycles / n, self.writes) for part in parts]


class NumPyCall(NamedTuple):
    function: Callable[..., None]  # is given an array for each operand
    operands: list[View]


Call = KernelCall | NumPyCall

ERRORS: list[tuple[type[Exception], str]] = []  # a kernel returns a position here, counted from 1


@cache
def error_number(error: type[Exception], message: str) -> int:
    ERRORS.append((error, message))
    return ERRORS.index((error, message)) + 1


def raise_error(number: int) -> NoReturn:
    error, message = ERRORS[number - 1]
    raise error(message)


def sequence(calls: Iterable[Call]) -> KernelCall:
    """One call that makes all of these in order. Machine code cannot call NumPy."""
    native = cast(list[KernelCall], list(calls))
    return KernelCall(sequence_kernel, [len(native), *native], sum(call.cycles for call in native))


class Calls:
    def __init__(self, vector_bytes: int) -> None:
        self.list: list[Call] = []
        self.vector_bytes = vector_bytes
        self._copies: dict[tuple[View, tuple[int, ...]], View] = {}

    def add(
        self, kernel: Kernel, cut: Cut, cycles: float, outputs: list[View], can_fail: bool = False
    ) -> None:
        """Add the call over the whole of its range. With a grain of 0 it cannot be cut."""
        operands, writes = cut.operands(0, cut.length), [y.buffer for y in outputs]
        self.list.append(
            KernelCall(kernel, operands, CYCLES_A_CALL + cycles, writes, can_fail, cut)
        )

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
        cycles, order, lanes = best_layout(shape, inputs, body, outputs, self.vector_bytes)
        if lanes > 1:
            inputs = [
                x if x.has_vectors_along(order[-1]) else self.laid_out(x, order) for x in inputs
            ]
        wanted, outputs = outputs, [_widened(out, shape, order) for out in outputs]
        targets = [out.place(shape, order, lanes) for out in outputs]
        overwrites = not {x.buffer for x in inputs}.isdisjoint(y.buffer for y in targets)
        lengths, axes = collapse(shape, order, [x.strides for x in inputs + targets])

        loads = tuple(_load(x, axes) for x in inputs)
        stores = tuple(_store(out, axes) for out in outputs)
        conditions = tuple(value for value, _ in checks)
        kernel = LoopKernel(len(axes), lanes, loads, tuple(body), stores, conditions, overwrites)

        def operands(start: int, stop: int) -> Operands:
            words: Operands = [stop - start, *lengths[1:]] if axes else []
            for x in inputs + targets:
                words += [x.moved(axes[0], start) if start else x, *(x.strides[k] for k in axes)]
            return words + [error for _, error in checks]

        can_cut = axes and not any(axes[0] in out.axes for out in outputs)
        grain = 0 if not can_cut else ALIGNMENT if len(axes) == 1 else 1
        cut = Cut(operands, lengths[0] if axes else 1, grain)
        self.add(kernel, cut, cycles, targets, can_fail=bool(checks))

        # What could not be written where it belongs, or in its own dtype, is copied there.
        finals = [
            out.target or (y if y.dtype == out.dtype else View.new(out.dtype, y.shape, order))
            for out, y in zip(wanted, targets)
        ]
        for target, final in zip(targets, finals):
            if final is not target:
                self.copy(target, final)
        return finals

    def copy(self, source: View, target: View) -> None:
        source, size = source.broadcast(target.shape), source.dtype.itemsize
        if source.dtype == target.dtype and (side := tile_side(source, self.vector_bytes)):
            long_axes = [k for k, n in enumerate(source.shape) if n > 1]
            for down, across in (long_axes, long_axes[::-1]):
                if source.strides[across] == target.strides[down] == size:
                    operands: Operands = [source.shape[down], source.shape[across]]
                    operands += [source, source.strides[down], target, target.strides[across]]
                    kernel = TransposeKernel(source.dtype, side)
                    cycles = cycles_to_turn(source, self.vector_bytes)
                    self.list.append(KernelCall(kernel, operands, cycles, [target.buffer]))
                    return
        self.loop(target.shape, [source], [], [Output(0, target.dtype, target)])

    def laid_out(self, x: View, order: Sequence[int]) -> View:
        """A copy of x with its axes in this order in memory. What is broadcast stays so."""
        key = x, tuple(order)
        if key not in self._copies:
            self._copies[key] = x.new_in_order(order)
            self.copy(x.unbroadcast(), self._copies[key].unbroadcast())
        return self._copies[key]

    def contiguous(self, x: View) -> View:
        if x.is_contiguous():
            return x
        target = View.new(x.dtype, x.shape)
        self.copy(x, target)
        return target

    def move_rows(self, x: View, rows: View, picked: View, adding: bool) -> None:
        """picked = x[rows], or x[rows] += picked. The rows of both are contiguous."""
        size = math.prod(x.shape[1:]) * x.dtype.itemsize
        kernel = RowsKernel(Type(x.dtype) if adding else None)
        error = error_number(IndexError, f"an index is out of bounds for an axis of {x.shape[0]}")
        rows = self.contiguous(rows)
        operands: Operands = [rows, x, picked, rows.size, x.shape[0], x.strides[0], size, error]
        written = (x if adding else picked).buffer
        self.list.append(KernelCall(kernel, operands, picked.size / 2, [written], can_fail=True))


def _widened(out: Output, shape: Shape, order: list[int]) -> Output:
    """The kernel adds along a row in float64. A long sum across rows needs such an output too."""
    rows = math.prod(shape[k] for k in order[:-1] if k in out.axes)
    would_drift = (out.reduction, out.dtype) == (ops.total, F32) and rows > LONGEST_FLOAT32_SUM
    return out._replace(dtype=F64, target=None) if would_drift else out


def _load(x: View, axes: list[int]) -> Load:
    if axes and x.strides[axes[-1]]:
        return Load(x.dtype, "by element")
    return Load(x.dtype, "by row" if any(x.strides) else "never")


def _store(out: Output, axes: list[int]) -> Store:
    reduced = tuple(k in out.axes for k in axes) if out.reduction else ()
    return Store(out.value, out.dtype, out.reduction, reduced)
