"""Recording a user's function, and making sure that the program can stand for it.

The function is recorded twice and run eagerly once, and all three must agree. The guard then puts
back whatever they changed, so that a side effect happens only in a real call.
"""

import copy
import inspect
import math
from collections.abc import Iterable
from enum import Enum
from functools import partial
from itertools import product
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tracing.recording import RecordingError
from ..engine.trees import leaves
from .arguments import Call, is_input
from .guards import MOST_COMPARED, Guard, layout
from .reach import CONTAINERS, PLAIN, Place, Reach
from .simplify import hashable
from .stand_ins import JitRecording, WriteError
from .swapping import swapped
from .variant import ARRAY, NUMERIC, Variant, finisher_for

UNCHANGING = (*PLAIN, slice, type, Enum, EllipsisType)
TRANSPARENT = (*UNCHANGING, *CONTAINERS, frozenset, np.ndarray, ModuleType, partial)
# Each attempt has the program read the arrays above this many bytes, and compares the others.
ATTEMPTS = (-1, 2**12, MOST_COMPARED // 2, math.inf)


def record(call: Call, backend: str, reach: Reach, previous: Variant | None) -> Variant:
    """A new recording, since the `previous` one for such arguments is out of date."""
    for x in call.fixed:
        is_code = inspect.isroutine(x) or hasattr(x, "__wrapped__")
        if not (is_code or isinstance(x, TRANSPARENT) or reach.sees_into(x)):
            raise RecordingError(
                f"jit cannot see into a {type(x).__name__}, so it would not notice a change in it: "
                "pass the arrays and numbers that the function needs, as with `.to_numpy()`"
            )
    variant = _first_to_succeed(call, backend, reach, _rebound(reach, previous) if previous else [])
    if not (previous and previous.calls and previous.side_effects and variant.side_effects):
        return variant  # a change that is made only once, as to a cache, is no obstacle later
    if previous.guard.changes() <= previous.side_effects:
        _require_same(previous.steps, variant.steps, variant.side_effects)
    return variant.on([], Guard(Reach()))  # from now on it runs eagerly, whatever may change


def _rebound(reach: Reach, previous: Variant) -> list[Place]:
    """The program had better read a number or an array that is rebound between calls."""
    changed = [x for x in previous.guard.changed_places() if x.name not in previous.side_effects]
    places = [reach.places.get((id(x.owner), x.key)) for x in changed]
    return [x for x in places if x and is_input(x.value) and not isinstance(x.owner, type)]


def _first_to_succeed(call: Call, backend: str, reach: Reach, places: list[Place]) -> Variant:
    """Each closed-over array gets a stand-in. If that fails, as when SciPy is given it, fewer do.

    The others are constants of the program, and the guard compares them at each call.
    """
    arrays = [x for x in reach.data if type(x) in (np.ndarray, np.memmap) and is_input(x)]
    arrays = [x for x in arrays if id(x) not in reach.pinned]
    choices = [[x for x in arrays if x.nbytes > size] for size in ATTEMPTS]
    choices = list({len(live): live for live in choices}.values())  # each only once
    errors = []
    for live, moving in product(choices, [places, []] if places else [[]]):
        try:
            variant = _attempt(call, backend, Guard(reach, [*live, *moving]))
            if not (moving and variant.obstacle):
                return variant
        except Exception as error:
            errors.append(error)
    # Where a stand-in could name an array that is written to, the array itself cannot.
    raise next((x for x in errors if isinstance(x, WriteError)), errors[-1])


def _attempt(call: Call, backend: str, guard: Guard) -> Variant:
    recording, result, outcome, side_effects = _trace(call, backend, guard)
    steps = _steps(recording)
    _check(guard, result, side_effects)
    grads = [Place(x, "_grad", "grad") for x in recording.grads_read]
    guard.measures += [(place, layout, layout(place)) for place in grads]
    variant = Variant(recording, result).on(recording.state, guard)
    causes = [f"changes `{x}` at each call: return the value instead" for x in side_effects]
    causes += guard.reach.doubts + recording.doubts
    if side_effects:
        variant.side_effects, variant.steps = side_effects, steps
    elif not causes:
        _require_same(steps, _steps(_trace(call, backend, guard)[0]))
        is_aliased = variant.writes_to(call.inputs + variant.hidden_arguments())
        if not is_aliased and not _agrees_with_eager(call, recording, variant, outcome):
            causes.append("gives another result when its arrays are Tensors")
    variant.obstacle = min(causes, default=None)
    return variant


def _trace(call: Call, backend: str, guard: Guard) -> tuple[JitRecording, Any, list[Any], set[str]]:
    """The recording, the function's result, its `_outcome`, and the names of what it changed."""
    recording = JitRecording(backend)
    try:
        with recording.open(), swapped(call.function, recording, guard) as function:
            result = call.record(function, recording)
            outcome = _outcome(result, recording)
    finally:
        side_effects = guard.undo()
    return recording, result, outcome, side_effects


def _check(guard: Guard, result: Any, side_effects: set[str]) -> None:
    if side_effects and (lasting := guard.changes()):
        raise RecordingError(f"the function changes `{min(lasting)}`: do that outside jit")
    if guard.too_large:
        raise RecordingError(
            f"the function can use `{guard.too_large[0]}` in a way that jit cannot record, and "
            f"more than {MOST_COMPARED >> 20} MiB of such data is too much to compare at each "
            "call: pass it as an argument, as a NumPy array"
        )
    for y in leaves(result):  # a new object would be returned again and again, as it is now
        if not isinstance(y, NUMERIC + UNCHANGING) and id(y) not in guard.reach.positions:
            raise RecordingError(
                f"a jitted function cannot return a new {type(y).__name__}: return arrays and "
                "Tensors in tuples, named tuples, lists or dicts"
            )


def _steps(recording: JitRecording) -> list[Any]:
    """Equal for two recordings that run the same ops on the same constants and Tensors."""
    steps, updates = recording.program.instructions, recording.program.updates
    inputs = [x for step in steps for x in step.inputs] + list(updates.values())
    constants = [hashable(x.value) for x in inputs if x.value is not None]
    ops = [(op.name, settings and hashable(settings)) for op, _, settings, _ in steps]
    return [ops, constants, list(map(id, recording.state))]


def _require_same(first: list[Any], second: list[Any], changed: Iterable[str] = ()) -> None:
    if first != second:
        changes = "".join(f" It changes `{name}`." for name in sorted(changed)[:1])
        raise RecordingError(
            "the function did something else on a second call, so jit cannot use one recording "
            f"for it.{changes} Pass random numbers, counters and times as arguments, and keep "
            "state in a Tensor whose `data` you set"
        )


def _agrees_with_eager(
    call: Call, recording: JitRecording, variant: Variant, recorded: list[Any]
) -> bool:
    """A function that can tell a stand-in from an array shows it here."""
    before = [(x, x.value, x.value.copy()) for x in variant.written]
    grads = {x: x._grad for x in recording.grads}
    try:
        for x, g in grads.items():
            x._grad = copy.copy(g)
        result = call.run_eagerly()
        eager = _outcome(result, recording)
    finally:
        for x, array, values in before:
            x.value = array
            x.assign(values)
        for x, g in grads.items():
            x._grad = g
        variant.guard.undo()
    pairs = zip(leaves(result), leaves(variant.template))  # only this tells a 0-d array's kind
    variant.finishers = [finisher_for(y) for y, place in pairs if place is ARRAY]
    longest = max([n for x in recording.variables.values() for n in x.shape], default=1)
    return len(eager) == len(recorded) and all(map(partial(_agree, longest), eager, recorded))


def _outcome(result: Any, recording: JitRecording) -> list[Any]:
    """A rule such as Adam's magnifies rounding errors, so the state counts only if nothing else."""
    found = leaves(result)
    found += [] if any(isinstance(y, NUMERIC) for y in found) else recording.state
    return [np.array(value_of(y)) if isinstance(y, (*NUMERIC, int, float)) else y for y in found]


@np.errstate(all="ignore")
def _agree(longest: int, a: Any, b: Any) -> bool:
    """Are they equal, but for rounding? Its error can grow with the `longest` sum."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return hashable(a) == hashable(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    if (is_same := a.tobytes() == b.tobytes()) or a.dtype.kind != "f":
        return is_same
    eps, size = float(np.finfo(a.dtype).eps), np.abs(a).max(initial=0, where=np.isfinite(a))
    return np.allclose(a, b, 0, max(eps**0.5, longest * eps) * float(size), equal_nan=True)
