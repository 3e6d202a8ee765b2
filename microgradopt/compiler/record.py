"""Recording a user's function, with the checks that one program can stand for it."""

import copy
import inspect
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from itertools import product
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tensor import Tensor
from ..engine.tracing.recording import RecordingError
from ..engine.trees import leaves
from .arguments import Call, is_input
from .guards import MOST_COMPARED, Guard
from .names import CONTAINERS, is_namespace, is_ours
from .reach import PLAIN, Place, Reach
from .simplify import fingerprint, hashable
from .stand_ins import JitRecording, WriteError
from .swapping import swapped
from .variant import ARRAY, NUMERIC, Variant, finisher_for

UNCHANGING = (*PLAIN, slice, type, Enum, EllipsisType)
TRANSPARENT = (*UNCHANGING, *CONTAINERS, frozenset, np.ndarray, ModuleType, partial)
# Each attempt has the program read the arrays above this many bytes, and compares the others.
ATTEMPTS = (-1, 2**12, MOST_COMPARED // 2, math.inf)


def record(call: Call, backend: str, latest: Variant | None) -> Variant:
    """The recording for this call. The `latest` one is out of date, or is yet to be confirmed."""
    reach = Reach(call.function, *call.fixed())
    _check_arguments(call, reach)
    if latest is None or latest.guard is None:
        return _first_to_succeed(call, backend, reach, [])

    # A number or an array that is rebound between calls is better read by the program.
    rebound = [x for x in latest.guard.changed_places() if x.name not in latest.side_effects]
    moving = {x.address for x in rebound + latest.guard.live_places}
    places = [x for x in reach.places.values() if x.address in moving and is_input(x.value)]
    places = [x for x in places if not isinstance(x.owner, type)]  # others may be using the class
    only_its_own = latest.side_effects and latest.guard.changes() <= latest.side_effects
    is_repeat = not latest.is_confirmed and (only_its_own or latest.is_current())
    variant = _first_to_succeed(call, backend, reach, places)
    if not is_repeat or bool(variant.side_effects) != bool(latest.side_effects):
        return variant

    if _summary(variant) != _summary(latest) and not variant.side_effects:
        latest = _first_to_succeed(call, backend, reach, places)  # a NaN in the data can do that
    if _summary(variant) != _summary(latest):
        changes = "".join(f" It changes `{name}`." for name in sorted(variant.side_effects)[:1])
        raise RecordingError(
            "the function did something else on its second call, so jit cannot use one recording "
            f"for it.{changes} Pass random numbers, counters and times as arguments, and keep "
            "state in a Tensor whose `data` you set"
        )
    if variant.obstacle and latest.obstacle:
        warn_eager(variant.obstacle)
        variant = variant.on(variant.tensors, lambda: True, [])
    elif variant.obstacle:
        return variant
    elif not latest.obstacle:
        variant = latest  # it may have been compiled already
    variant.is_confirmed = True
    return variant


def warn_eager(cause: str) -> None:
    warnings.warn(f"jit runs this function uncompiled, since it {cause}", stacklevel=2)


def _first_to_succeed(call: Call, backend: str, reach: Reach, places: list[Place]) -> Variant:
    """Only a stand-in can show that an array is used in no way that the recording would miss.

    So each array that the function closes over gets one. If that fails, as when SciPy is given it,
    fewer do. The others are constants of the program, and the guard compares them at each call.
    """
    arrays = [x for x in reach.data if type(x) in (np.ndarray, np.memmap) and is_input(x)]
    arrays = [x for x in arrays if id(x) not in reach.pinned]
    choices = {len(live): live for n in ATTEMPTS for live in [[x for x in arrays if x.nbytes > n]]}
    errors = []
    for live, moving in product(choices.values(), [places, []] if places else [[]]):
        try:
            return _attempt(call, backend, Guard(reach, live, moving))
        except Exception as error:
            errors.append(error)
    raise next((x for x in errors if isinstance(x, WriteError)), errors[-1])


def _attempt(call: Call, backend: str, guard: Guard) -> Variant:
    """Record the function, and leave no trace of having run it."""
    recording = JitRecording(backend)
    try:
        with recording.open():
            _, args, kwargs = call.with_stand_ins(recording)
            with swapped(call.function, recording, guard) as (function, live):
                result = Call(function, args, kwargs).run()
            recorded = _outcome(result, recording.state)
        for place in guard.changed_places():  # `self.shape = x.shape` changes nothing
            if _is_plain(place.get()) and hashable(place.get()) == hashable(place.value):
                place.set(place.value)
        side_effects = frozenset(guard.changes())
    finally:
        guard.undo()
    _check_recording(guard, result, side_effects)

    variant = Variant(recording, result, live)
    variant = variant.on(recording.state, guard.as_function(), guard.reach.tensors)
    variant.guard, variant.side_effects, variant.is_confirmed = guard, side_effects, False
    causes = [f"changes `{x}` at each call: return the value instead" for x in side_effects]
    variant.obstacle = min(causes + guard.reach.doubts, default=None)
    if not variant.obstacle and not variant.writes_to(call.inputs() + variant.hidden_arguments()):
        with _undone(recording, guard):
            result = call.run()
            eager = _outcome(result, recording.state)
        longest = max([n for x in recording.variables.values() for n in x.shape], default=1)
        if len(eager) == len(recorded) and all(map(partial(_agree, longest), eager, recorded)):
            pairs = zip(leaves(result), leaves(variant.template))
            variant.finishers = [finisher_for(y) for y, place in pairs if place is ARRAY]
        else:
            variant.obstacle = "gives another result when its arrays are Tensors"
    return variant


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if type(value) is tuple else isinstance(value, PLAIN)


def _outcome(result: Any, state: list[Tensor]) -> list[Any]:
    """A rule such as Adam's magnifies rounding errors, so the state counts only if nothing else."""
    found = leaves(result)
    found += [] if any(isinstance(y, NUMERIC) for y in found) else state
    return [np.array(value_of(y)) if isinstance(y, (*NUMERIC, int, float)) else y for y in found]


@contextmanager
def _undone(recording: JitRecording, guard: Guard) -> Iterator[None]:
    """Within this block the function can be run eagerly, to no effect."""
    pairs = zip(recording.state, recording.program.state)
    before = [(x, x.value, x.value.copy()) for x, old in pairs if old in recording.program.updates]
    grads = {x: x._grad for x in recording.grads}
    try:
        for x, g in grads.items():
            x._grad = copy.copy(g)
        yield
    finally:
        for x, array, values in before:
            x.value = array
            x.assign(values)
        for x, g in grads.items():
            x._grad = g
        guard.undo()


@np.errstate(all="ignore")
def _agree(longest: int, a: Any, b: Any) -> bool:
    """Are they equal, but for rounding? Its error can grow with the `longest` sum."""
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return hashable(a) == hashable(b)
    if (a.shape, a.dtype) != (b.shape, b.dtype) or a.dtype.kind != "f":
        return a.dtype == b.dtype and np.array_equal(a, b)
    eps, size = float(np.finfo(a.dtype).eps), np.abs(a).max(initial=0, where=np.isfinite(a))
    return np.allclose(a, b, 0, max(eps**0.5, longest * eps) * float(size), equal_nan=True)


def _summary(variant: Variant) -> list[Any]:
    return [*fingerprint(variant.program), *map(id, variant.tensors), hashable(variant.template)]


def _check_arguments(call: Call, reach: Reach) -> None:
    for x in call.fixed():
        kind = type(x)
        is_code = inspect.isroutine(x) or hasattr(x, "__wrapped__")
        is_followed = is_ours(kind) or reach.is_users(kind) or is_namespace(kind)
        if not (is_code or is_followed or isinstance(x, TRANSPARENT)):
            raise RecordingError(
                f"jit cannot see into a {kind.__name__}, so it would not notice a change in it: "
                "pass the arrays and numbers that the function needs, as with `.to_numpy()`"
            )


def _check_recording(guard: Guard, result: Any, side_effects: frozenset[str]) -> None:
    if side_effects and (lasting := guard.changes()):
        raise RecordingError(f"the function changes `{min(lasting)}`: do that outside jit")
    if guard.too_large:
        raise RecordingError(
            f"the function can use `{guard.too_large[0]}` in a way that jit cannot record, and "
            f"more than {MOST_COMPARED >> 20} MiB of such data is too much to compare at each "
            "call: pass it as an argument, as a NumPy array"
        )
    for y in leaves(result):  # a new object would be returned again and again, as it is now
        if not isinstance(y, NUMERIC + UNCHANGING) and id(y) not in guard.reach.found:
            raise RecordingError(
                f"a jitted function cannot return a new {type(y).__name__}: return arrays and "
                "Tensors in tuples, named tuples, lists or dicts"
            )
