"""Choosing the order of a fused loop's axes, and the length of its vectors.

Vectors run along one axis, whose elements must be adjacent. That is usually the last axis, but a
(300, 3) array of logits fills its vectors better by columns. So the cycles of each choice are
estimated, copies included, and the cheapest is taken.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ...engine.ops import Op, Shape
from .formulas import CYCLES
from .ir import DType
from .loops import Compute
from .views import View, collapse

FEWEST_LANES = 4  # a narrower vector is not worth compiling another kernel for
CYCLES_A_CALL = 30
CYCLES_A_ROW = 3
CYCLES_A_ROW_TOTAL = 6  # to combine the lanes of a reduction along a row
TRANSPOSE_FROM = 512  # elements; fewer are moved one by one


class Output(NamedTuple):
    """A value that a fused loop writes: whole, or reduced along some axes."""

    value: int
    dtype: DType
    target: View | None = None  # by default, new memory laid out as the loop runs
    reduction: Op | None = None
    axes: tuple[int, ...] = ()

    def place(self, shape: Shape, order: Sequence[int], lanes: int) -> View:
        """Where the loop writes it: in its target, if vectors can be stored there."""
        if self.target is not None and (lanes == 1 or self.target.has_vectors_along(order[-1])):
            return self.target
        kept = tuple([1 if k in self.axes else n for k, n in enumerate(shape)])
        return View.new(self.dtype, kept, order)


class Layout(NamedTuple):
    cycles: float
    order: list[int]  # the axes, from the outermost loop to the innermost
    lanes: int


def best_layout(
    shape: Shape,
    inputs: list[View],
    body: Sequence[Compute],
    outputs: list[Output],
    vector_bytes: int,
) -> Layout:
    size = math.prod(shape)
    if size == 1:
        return Layout(0, list(range(len(shape))), 1)
    dtypes = [t for step in body for t in step.dtypes] or [x.dtype for x in inputs]
    floats = [t for t in dtypes if t.kind == "f"]
    most_lanes = min(16, vector_bytes // max(t.itemsize for t in floats or dtypes))
    a_vector = (len(inputs) + len(outputs)) / 2 + sum(CYCLES.get(step.op, 0.5) for step in body)
    placed = inputs + [out.target for out in outputs if out.target is not None]
    is_copy = not body and outputs and outputs[0].target is not None

    choices = []
    for inner in [k for k, n in enumerate(shape) if n > 1][::-1]:
        order = [k for k in range(len(shape)) if k != inner] + [inner]
        misfits = [x for x in placed if not x.has_vectors_along(inner)]
        views = [x.new_in_order(order) if x in misfits else x for x in placed]
        views += [out.place(shape, order, 1) for out in outputs if out.axes]
        lengths, _ = collapse(shape, order, [x.strides for x in views])
        row = lengths[-1]
        lanes = min(most_lanes, 2 ** int(math.log2(row)))
        a_row = CYCLES_A_ROW + CYCLES_A_ROW_TOTAL * sum(inner in out.axes for out in outputs)
        # A copy cannot begin by copying its source.
        if lanes >= min(FEWEST_LANES, most_lanes) and not (is_copy and misfits):
            looping = size / row * (math.ceil(row / lanes) * a_vector + a_row)
            copying = sum(cycles_to_turn(x, vector_bytes) for x in misfits)
            choices.append(Layout(looping + copying, order, lanes))
        choices.append(Layout(size * (a_vector + a_row / shape[inner]), order, 1))
    return min(choices, key=lambda layout: layout.cycles)


def tile_side(x: View, vector_bytes: int) -> int | None:
    """The size of the tiles in which x can be transposed, if it is a large enough matrix."""
    lengths = [n for n in x.shape if n > 1]
    side = min(8, vector_bytes // x.dtype.itemsize)
    fits = len(lengths) == 2 and min(lengths) >= side and x.size >= TRANSPOSE_FROM
    return side if fits and x.dtype.kind == "f" else None


def cycles_to_turn(x: View, vector_bytes: int) -> float:
    """The cost of copying x with its axes in another order."""
    x = x.unbroadcast()
    return CYCLES_A_CALL + x.size * (0.4 if tile_side(x, vector_bytes) else 1)
