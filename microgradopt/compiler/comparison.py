"""Checking a recording against an eager run. A function that can tell them apart shows it here."""

from contextlib import suppress
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tracing.program import Program, Variable
from ..engine.tracing.recording import Recording, RecordingError
from ..engine.trees import leaves, tree_map
from .arguments import Call
from .simplify import hashable
from .variant import ARRAY, Variant, finisher_for

# Code with these names may ask for a type, or hand work to a thread, where it is not recorded.
SUSPECT = {"isinstance", "type", "hasattr", "getattr", "isscalar", "__class__"}
SUSPECT |= {"Thread", "submit", "map", "delayed"}


def compare_with_eager(call: Call, recording: Recording, variant: Variant, names: set[str]) -> None:
    """Raise if they differ. `names` are those in the function's code."""
    eager = _compare(call, recording, variant)
    places = zip(eager, leaves(variant.template))
    variant.finishers = [finisher_for(y) for y, place in places if place is ARRAY]
    if names & SUSPECT:  # it could agree at these arguments alone
        moved = Call(call.function, *tree_map(_moved, (call.args, call.kwargs)))
        with suppress(ArithmeticError, LookupError, ValueError), np.errstate(all="ignore"):
            _compare(moved, recording, variant)


def _moved(x: Any) -> Any:
    is_float = isinstance(x, (float, np.floating, np.ndarray)) and np.asarray(x).dtype.kind == "f"
    return x * 0.75 + 0.125 if is_float else x


def _compare(call: Call, recording: Recording, variant: Variant) -> list[Any]:
    program, template = variant.program, leaves(variant.template)
    eager, new_state = _run_and_undo(call, recording, variant)
    values = _interpret(program, call.inputs() + variant.hidden_arguments() + variant.state)
    pairs = list(zip([y for y, place in zip(eager, template) if place is ARRAY], program.results))
    # A rule such as Adam's magnifies rounding errors, so the state counts only if nothing else can.
    pairs = pairs or list(zip(new_state, program.updates.values()))
    gap = max([_gap(y, values.get(x, x.value)) for y, x in pairs], default=0)
    same_rest = all(y is ARRAY or hashable(x) == hashable(y) for x, y in zip(eager, template))
    if len(eager) != len(template) or not same_rest or (gap and gap > _rounding_error(values)):
        raise RecordingError(
            "the function gives another result under jit than it does eagerly. It may draw random "
            "numbers, read a clock, use threads, or ask for the type of a value, which is a Tensor "
            "while it is recorded: do that outside the function"
        )
    return eager


def _run_and_undo(call: Call, recording: Recording, variant: Variant) -> tuple[list[Any], Any]:
    """The leaves of the eager result, and the state that it would leave behind."""
    state = dict(zip(variant.program.state, variant.tensors))
    assigned = [state[variable] for variable in recording.program.updates]
    before = [(x, x.value, x.value.copy()) for x in assigned]
    grads = {x: x._grad for x in recording.grads}
    try:
        for x, g in grads.items():
            x._grad = None if g is None else np.array(g)
        result = leaves(call.run())
        return result, [np.array(state[v].value) for v in variant.program.updates]
    finally:
        for x, array, values in before:
            x.value = array
            x.assign(values)
        for x, g in grads.items():
            x._grad = g


@np.errstate(all="ignore")
def _interpret(program: Program, inputs: list[np.ndarray]) -> dict[Variable, Any]:
    values = dict(zip(program.arguments + program.state, inputs))
    for op, given, settings, out in program.instructions:
        values[out] = op.forward(*[values.get(x, x.value) for x in given], **settings)
    return values


def _gap(eager: Any, recorded: Any) -> float:
    a, b = np.asarray(value_of(eager)), np.asarray(recorded)
    if a.shape != b.shape or a.dtype.kind not in "biuf":
        return np.inf
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    gaps = np.abs(a[differs].astype(float) - b[differs])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def _rounding_error(values: dict[Variable, Any]) -> float:
    """How far apart two orders of adding may come: it grows with every value on the way."""
    floats = [x for x in map(np.asarray, values.values()) if x.dtype.kind == "f"] or [np.zeros(1)]
    largest = max(float(np.abs(x).max(initial=0, where=np.isfinite(x))) for x in floats)
    terms = len(values) + max(max(x.shape, default=1) for x in floats)
    return 10 * terms * largest * max(float(np.finfo(x.dtype).eps) for x in floats)
