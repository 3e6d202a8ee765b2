"""Checking a recording against an eager run. A function that can tell them apart shows it here."""

from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tracing.recording import Recording, RecordingError
from ..engine.trees import leaves
from .arguments import Call
from .simplify import hashable
from .variant import ARRAY, NUMERIC, Variant, finisher_for


def compare_with_eager(call: Call, recording: Recording, result: Any, variant: Variant) -> None:
    eager, new_state = _run_and_undo(call, recording)
    found, expected = leaves(eager), leaves(result)
    if not variant.finishers:  # only then, since a rule such as Adam's magnifies rounding errors
        found, expected = found + new_state, [*expected, *recording.values_after.values()]
    gap = max(map(_gap, found, expected), default=0) if len(found) == len(expected) else np.inf
    if gap and gap > _rounding_error(call, variant):
        raise RecordingError(
            "the function gives another result under jit than it does eagerly. It may draw random "
            "numbers, read a clock, or ask for the type of a value, which is a Tensor while it is "
            "recorded: do that outside the function"
        )
    places = zip(leaves(eager), leaves(variant.template))
    variant.finishers = [finisher_for(y) for y, place in places if place is ARRAY]


def _run_and_undo(call: Call, recording: Recording) -> tuple[Any, list[np.ndarray]]:
    """The eager result, and the new values of the Tensors that the function changes."""
    before = [(x, x.value, np.array(x.value)) for x in recording.values_after]
    grads = {x: x._grad for x in recording.grads}
    try:
        for x, g in grads.items():
            x._grad = None if g is None else np.array(g)
        return call.run(), [np.array(x.value) for x in recording.values_after]
    finally:
        for x, array, values in before:
            x.value, np.asarray(array)[...] = array, values
        for x, g in grads.items():
            x._grad = g


def _gap(eager: Any, recorded: Any) -> float:
    if not isinstance(recorded, NUMERIC):
        return 0 if hashable(eager) == hashable(recorded) else np.inf
    a, b = np.asarray(value_of(eager)), np.asarray(value_of(recorded))
    if a.shape != b.shape or a.dtype.kind not in "biuf":
        return np.inf
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = np.abs(a[differs].astype(float) - b[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


@np.errstate(all="ignore")
def _rounding_error(call: Call, variant: Variant) -> float:
    """How far apart two orders of adding may come: it grows with every value on the way."""
    program, inputs = variant.program, call.inputs() + variant.hidden_arguments()
    values = dict(zip(program.arguments + program.state, inputs + variant.state))
    for op, given, settings, out in program.instructions:
        values[out] = op.forward(*[values.get(x, x.value) for x in given], **settings)
    floats = [x for x in map(np.asarray, values.values()) if x.dtype.kind == "f"] or [np.zeros(1)]
    largest = max(float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in floats)
    terms = len(values) + max(max(x.shape, default=1) for x in floats)
    return 10 * terms * largest * max(float(np.finfo(x.dtype).eps) for x in floats)
