"""Checking a recording against an eager run. A function that can tell them apart shows it here."""

import copy
from functools import partial
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tensor import Tensor
from ..engine.trees import leaves
from .arguments import Call
from .simplify import hashable
from .stand_ins import JitRecording
from .variant import ARRAY, NUMERIC, Variant, finisher_for


def outcome(result: Any, state: list[Tensor]) -> list[Any]:
    """A rule such as Adam's magnifies rounding errors, so the state counts only if nothing else."""
    found = leaves(result)
    found += [] if any(isinstance(y, NUMERIC) for y in found) else state
    return [np.array(value_of(y)) if isinstance(y, (*NUMERIC, int, float)) else y for y in found]


def agrees_with_eager(
    call: Call, recording: JitRecording, recorded: list[Any], variant: Variant
) -> bool:
    """Run the function, put its Tensors back, and compare its outcome with the recorded one."""
    pairs = zip(recording.state, recording.program.state)
    before = [(x, x.value, x.value.copy()) for x, old in pairs if old in recording.program.updates]
    grads = {x: x._grad for x in recording.grads}
    try:
        for x, g in grads.items():
            x._grad = copy.copy(g)
        result = call.run()
        eager = outcome(result, recording.state)
    finally:
        for x, array, values in before:
            x.value = array
            x.assign(values)
        for x, g in grads.items():
            x._grad = g
    places = zip(leaves(result), leaves(variant.template))
    variant.finishers = [finisher_for(y) for y, place in places if place is ARRAY]
    longest = max([n for x in recording.variables.values() for n in x.shape], default=1)
    return len(eager) == len(recorded) and all(map(partial(_agree, longest), eager, recorded))


@np.errstate(all="ignore")
def _agree(longest: int, a: Any, b: Any) -> bool:
    """Are they equal, but for rounding? Its error can grow with the `longest` sum."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return hashable(a) == hashable(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind != "f":
        return a.dtype == b.dtype and np.array_equal(a, b)
    eps, size = float(np.finfo(a.dtype).eps), np.abs(a).max(initial=0, where=np.isfinite(a))
    return np.allclose(a, b, 0, max(eps**0.5, longest * eps) * float(size), equal_nan=True)
