"""Recording a large batch without computing it. A program needs only shapes and dtypes."""

from itertools import count
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.boundary import value_of
from ..engine.ops import Array, Op
from ..engine.tensor import Tensor, wrap
from .stand_ins import JitRecording

LONG = 1024  # an axis of this length is worth cutting short
TAKE_ANY_LENGTH = (ops.matmul, ops.total, ops.amax, ops.amin, ops.log_softmax)


class Sketch(JitRecording):
    """A recording in which an op runs on a few rows, and one row of its result stands for all.

    Its example values are wrong, so it is only for code that is known never to look at them.
    """

    def run(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        lengths = {n for x in inputs for n in getattr(x, "shape", ())}
        long = [n for n in lengths if n >= LONG]
        if len(long) != 1 or not (op.elementwise or op in TAKE_ANY_LENGTH):
            return super().run(op, inputs, settings)
        if all(self.variable(x).value is not None for x in inputs):  # a constant must be right
            return super().run(op, inputs, settings)

        few = next(n for n in count(2) if n not in lengths)  # so it marks those axes in the result
        with np.errstate(all="ignore"):
            out = super().run(op, tuple([_cut(x, long[0], few) for x in inputs]), settings)
        if few in out.shape:
            shape = [long[0] if n == few else n for n in out.shape]
            out.value = np.broadcast_to(_cut(out.value, few, 1), shape)
        if out.op:
            out.inputs, out.saved = inputs, list(map(value_of, inputs))
        return out


def _cut(x: Array, length: int, shorter: int) -> Array:
    """x with each axis of this length made shorter."""
    if length not in getattr(x, "shape", ()):
        return x
    part = value_of(x)[tuple(slice(shorter if n == length else n) for n in x.shape)]
    if isinstance(x, Tensor):
        part = wrap(part)
        part.requires_grad = x.requires_grad
    return part
