"""The call for a fused loop: the order of its axes, the length of its vectors, and any copies.

Vectors run along one axis, whose elements must be adjacent. That is usually the last axis, but a
(300, 3) array of logits fills its vectors better by columns. So the cycles of each choice are
estimated, copies included, and the cheapest is taken.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...engine import ops
from ...engine.ops import Shape
from .calls import CYCLES_A_CALL, Call
from .formulas import CYCLES
from .ir import F32, F64
from .loops import Compute, Load, LoopKernel, Store
from .matmul import TransposeKernel
from .views import ALIGNMENT, View

FEWEST_LANES = 4  # a narrower vector is not worth compiling another kernel for
CYCLES_A_ROW = 3
CYCLES_A_ROW_TOTAL = 6  # to combine the lanes of a reduction along a row
TRANSPOSE_FROM = 512  # elements; fewer are moved one by one
LONGEST_FLOAT32_SUM = 16  # terms added one after another; a longer sum is kept in float64


class Loop(NamedTuple):
    shape: Shape
    inputs: list[View]
    body: list[Compute]
    stores: list[Store]
    targets: list[View | None]  # for each store; by default, new memory laid out as the loop runs
    checks: Sequence[tuple[int, int]] = ()  # a value that must be false, and the error's number

    def room_for(self, store: Store, order: list[int]) -> View:
        shape = [1 if k in store.axes else n for k, n in enumerate(self.shape)]
        return View.new(store.dtype, tuple(shape), order)


class Calls(list[Call]):
    """A list of calls, to which loops and copies can be added."""

    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self._copies: dict[tuple[View, tuple[int, ...]], View] = {}

    def loop(self, loop: Loop) -> list[View]:
        """Add a fused loop, and return where its outputs lie."""
        loop = loop._replace(inputs=[x.broadcast(loop.shape) for x in loop.inputs])
        cycles, order, lanes = min(self._layouts(loop), key=lambda layout: layout[0])

        def fits(x: View) -> bool:
            return lanes == 1 or x.has_vectors_along(order[-1])

        reads = [x if fits(x) else self.laid_out(x, order) for x in loop.inputs]
        outputs = [y or loop.room_for(x, order) for x, y in zip(loop.stores, loop.targets)]
        stores = [_widened(store, loop.shape, order) for store in loop.stores]
        writes = [
            y if fits(y) and y.dtype == store.dtype else loop.room_for(store, order)
            for store, y in zip(stores, outputs)
        ]
        overwrites = not {x.buffer for x in reads}.isdisjoint(y.buffer for y in writes)

        lengths, axes = _collapse(loop.shape, order, reads + writes)
        loops = [tuple(k for k, axis in enumerate(axes) if axis in x.axes) for x in stores]
        stores = [store._replace(axes=reduced) for store, reduced in zip(stores, loops)]
        sources, targets = ([x.transpose(axes) for x in views] for views in (reads, writes))
        loads = tuple(Load(x.dtype, x.strides[-1] != 0) for x in sources)
        checked = tuple(value for value, _ in loop.checks)
        kernel = LoopKernel(len(axes), lanes, loads, (*loop.body,), (*stores,), checked, overwrites)
        numbers = lengths + [error for _, error in loop.checks]
        can_cut = not any(0 in store.axes for store in stores)
        grains = [ALIGNMENT if len(axes) == 1 else 1] if can_cut else []
        self.append(Call(kernel, numbers, sources, targets, cycles, grains, can_fail=bool(checked)))

        for written, output in zip(writes, outputs):
            if written is not output:  # it could not be written there, or in that dtype
                self.transfer(written, output)
        return outputs

    def _layouts(self, loop: Loop) -> Iterator[tuple[float, list[int], int]]:
        """Each way to run it: the cycles, the axes from the outermost in, and the lanes."""
        shape, inputs, body, stores, targets, _ = loop
        size = math.prod(shape)
        dtypes = [t for step in body for t in step.dtypes] or [x.dtype for x in inputs]
        floats = [t for t in dtypes if t.kind == "f"]
        most_lanes = min(16, self.vector_bytes // max(t.itemsize for t in floats or dtypes))
        a_vector = (len(inputs) + len(stores)) / 2 + sum(CYCLES.get(x.formula, 0.5) for x in body)
        placed = inputs + [y for y in targets if y]
        is_copy = not body and any(targets)

        if size == 1:
            yield CYCLES_A_CALL, list(range(len(shape))), 1
        for inner in [k for k, n in enumerate(shape) if n > 1][::-1]:
            order = [k for k in range(len(shape)) if k != inner] + [inner]
            misfits = [x for x in placed if not x.has_vectors_along(inner)]
            views = [x.new_in_order(order) if x in misfits else x for x in placed]
            views += [loop.room_for(store, order) for store in stores if store.axes]
            row = _collapse(shape, order, views)[0][-1]
            lanes = min(most_lanes, 2 ** int(math.log2(row)))
            a_row = CYCLES_A_ROW + CYCLES_A_ROW_TOTAL * sum(inner in x.axes for x in stores)
            # A copy cannot begin by copying its source.
            if lanes >= min(FEWEST_LANES, most_lanes) and not (is_copy and misfits):
                looping = CYCLES_A_CALL + size / row * (math.ceil(row / lanes) * a_vector + a_row)
                copying = sum(map(self.cycles_to_turn, misfits)) / 2  # the next loop may share it
                yield looping + copying, order, lanes
            yield CYCLES_A_CALL + size * (a_vector + a_row / shape[inner]), order, 1

    def transfer(self, source: View, target: View) -> View:
        x, y = source.broadcast(target.shape), target
        if x.dtype == y.dtype and (side := self._tile_side(x)):
            x, y = (x, y) if x.strides[1] == x.dtype.itemsize else (x.mT, y.mT)
            if x.strides[1] == y.strides[0] == x.dtype.itemsize:
                kernel = TransposeKernel(x.dtype, side)
                self.append(Call(kernel, x.shape, [x], [y], self.cycles_to_turn(x)))
                return target
        return self.loop(Loop(target.shape, [source], [], [Store(0, target.dtype)], [target]))[0]

    def laid_out(self, x: View, order: Sequence[int]) -> View:
        """A copy of x with its axes in this order in memory. What is broadcast stays so."""
        key = x, tuple(order)
        if key not in self._copies:
            self._copies[key] = x.new_in_order(order)
            self.transfer(x.unbroadcast(), self._copies[key].unbroadcast())
        return self._copies[key]

    def contiguous(self, x: View, skipping: int = 0) -> View:
        return x if x.is_contiguous(skipping) else self.transfer(x, View.new(x.dtype, x.shape))

    def fill_with_zeros(self, target: View) -> View:
        return self.transfer(View.of_constant(0, target.dtype), target)

    def cycles_to_turn(self, x: View) -> float:
        """The cost of copying x with its axes in another order."""
        x = x.unbroadcast()
        return CYCLES_A_CALL + math.prod(x.shape) * (0.4 if self._tile_side(x) else 1)

    def _tile_side(self, x: View) -> int | None:
        """The size of the tiles in which x can be transposed, if it is a large enough matrix."""
        side = min(8, self.vector_bytes // x.dtype.itemsize)
        fits = len(x.shape) == 2 and min(x.shape) >= side and math.prod(x.shape) >= TRANSPOSE_FROM
        return side if fits and x.dtype.kind == "f" else None


def _collapse(
    shape: Shape, order: list[int], views: list[View]
) -> tuple[list[int], Sequence[int | None]]:
    """The fewest loops that visit these axes in order: their lengths, and whose strides to take."""
    lengths: list[int] = []
    axes: list[int] = []
    for axis in (k for k in order if shape[k] > 1):
        if axes and all(x.strides[axes[-1]] == x.strides[axis] * shape[axis] for x in views):
            lengths[-1] *= shape[axis]
            axes[-1] = axis
        else:
            lengths.append(shape[axis])
            axes.append(axis)
    return (lengths, axes) if axes else ([1], [None])


def _widened(store: Store, shape: Shape, order: list[int]) -> Store:
    """The kernel adds along a row in float64. A long sum across rows needs such an output too."""
    rows = math.prod(shape[k] for k in order[:-1] if k in store.axes)
    would_drift = (store.reduction, store.dtype) == (ops.total, F32) and rows > LONGEST_FLOAT32_SUM
    return store._replace(dtype=F64) if would_drift else store
