"""The list of calls that a program becomes: fused loops, and the copies that they need."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ...engine.ops import Shape
from .control import RowsKernel
from .ir import Type
from .layout import CYCLES_A_CALL, Output, best_layout, cycles_to_turn, tile_side
from .loops import Compute, Load, LoopKernel, Store
from .machine import Kernel
from .matmul import TransposeKernel
from .views import Buffer, View, collapse

SHARE_FROM_CYCLES = 50_000  # below that, passing data between cores can cost more than it saves
LARGEST_BUILT_IN_ROW = 32  # bytes; see `RowsKernel`

Operands = list[int | View]  # a view stands for its address


class KernelCall(NamedTuple):
    kernel: Kernel
    operands: Operands
    cycles: float = CYCLES_A_CALL  # roughly
    halves: tuple[Operands, ...] = ()  # of a large call: the operands for two threads


class NumPyCall(NamedTuple):
    function: Callable[..., Any]  # is given an array for each operand
    operands: list[View]


class Calls:
    def __init__(self, vector_bytes: int, cores: int) -> None:
        self.list: list[KernelCall | NumPyCall] = []
        self.vector_bytes, self.cores = vector_bytes, cores
        self._copies: dict[Buffer, dict[tuple[View, tuple[int, ...]], View]] = defaultdict(dict)

    def add(
        self,
        kernel: Kernel,
        operands: Callable[[int, int], Operands],
        length: int,
        cycles: float,
        grain: int | None,
    ) -> None:
        """Add a call over `operands(0, length)`, which may be cut at a multiple of `grain`."""
        halves: tuple[Operands, ...] = ()
        if grain and length >= 2 * grain and cycles >= SHARE_FROM_CYCLES and self.cores > 1:
            middle = grain * round(length / grain / 2 - 0.01)
            halves = operands(0, middle), operands(middle, length)
        self.list.append(KernelCall(kernel, operands(0, length), CYCLES_A_CALL + cycles, halves))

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
        cycles, order, lanes = best_layout(shape, inputs, body, outputs, self.vector_bytes)
        if lanes > 1:
            inputs = [
                x if x.has_vectors_along(order[-1]) else self.laid_out(x, order) for x in inputs
            ]
        targets = [out.place(shape, order, lanes) for out in outputs]
        overwrites = not {x.buffer for x in inputs}.isdisjoint(y.buffer for y in targets)
        lengths, axes = collapse(shape, order, [x.strides for x in inputs + targets])
        if axes and lengths[-1] % lanes == 0:  # no vectors overlap, so no lane is read twice
            self._reuse([x for x in spent if x in inputs], outputs, targets)

        loads = tuple(_load(x, axes) for x in inputs)
        stores = tuple(_store(out, axes) for out in outputs)
        conditions = tuple(value for value, _ in checks)
        kernel = LoopKernel(len(axes), lanes, loads, tuple(body), stores, conditions, overwrites)

        def operands(start: int, stop: int) -> Operands:
            words: Operands = [stop - start, *lengths[1:]] if axes else []
            for x in inputs + targets:
                words += [x.moved(axes[0], start) if start else x, *(x.strides[k] for k in axes)]
            return words + [error for _, error in checks]

        grain = None
        if axes and not checks and not any(axes[0] in out.axes for out in outputs):
            grain = lanes if len(axes) == 1 else 1
        self.add(kernel, operands, lengths[0] if axes else 1, cycles, grain)

        for out, target in zip(outputs, targets):
            if out.target is not None and out.target is not target:
                self.copy(target, out.target)
        return targets

    def _reuse(self, spent: list[View], outputs: list[Output], targets: list[View]) -> None:
        for k, out in enumerate(outputs):
            twins = [x for x in spent if x == targets[k]._replace(buffer=x.buffer)]
            if twins and out.target is None and out.reduction is None:
                targets[k] = twins[0]
                spent.remove(twins[0])
                self._copies.pop(twins[0].buffer, None)  # they are of what it held before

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
                    self.list.append(KernelCall(kernel, operands, cycles))
                    return
        self.loop(target.shape, [source], [], [Output(0, target.dtype, target)])

    def laid_out(self, x: View, order: Sequence[int]) -> View:
        """A copy of x with its axes in this order in memory. What is broadcast stays so."""
        copies, key = self._copies[x.buffer], (x, tuple(order))
        if key not in copies:
            copies[key] = x.new_in_order(order)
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
        if adding:
            kernel = RowsKernel(adds=Type(x.dtype))
        else:
            kernel = RowsKernel(size if size <= LARGEST_BUILT_IN_ROW else None)
        operands: Operands = [rows.size, self.contiguous(rows), x.shape[0], x, x.strides[0]]
        self.list.append(KernelCall(kernel, [*operands, size, picked, error], picked.size))


def _load(x: View, axes: list[int]) -> Load:
    if axes and x.strides[axes[-1]]:
        return Load(x.dtype, "by element")
    return Load(x.dtype, "by row" if any(x.strides) else "never")


def _store(out: Output, axes: list[int]) -> Store:
    reduced = tuple(k in out.axes for k in axes) if out.reduction else ()
    return Store(out.value, out.dtype, out.reduction, reduced)
