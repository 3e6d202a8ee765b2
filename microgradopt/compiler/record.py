"""Recording a user's function, with the checks that one program can stand for it."""

import inspect
import math
from collections.abc import Callable
from enum import Enum
from functools import partial
from itertools import product
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np

from ..engine.tracing.recording import RecordingError
from ..engine.trees import leaves
from .arguments import Call, is_input
from .comparison import agrees_with_eager, outcome
from .guards import MOST_COMPARED, Guard
from .names import CONTAINERS, is_namespace, is_ours
from .reach import PLAIN, Place, Reach
from .simplify import fingerprint, hashable
from .stand_ins import JitRecording, WriteError
from .swapping import swapped
from .variant import NUMERIC, Variant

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
    places = [x for key, x in reach.places.items() if key in moving and _all(is_input, x.value)]
    places = [x for x in places if not isinstance(x.owner, type)]  # others may be using the class
    variant = _first_to_succeed(call, backend, reach, places)
    if not _is_repeat(variant, latest):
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
    if variant.obstacle and latest.obstacle:  # from now on it runs eagerly, whatever may change
        variant = variant.on(variant.tensors, lambda: True, [])
    elif not (variant.obstacle or latest.obstacle):
        variant = latest  # which is compiled already
    variant.is_confirmed = not variant.obstacle or bool(latest.obstacle)
    return variant


def _is_repeat(variant: Variant, latest: Variant) -> bool:
    """Has nothing changed between the two, but what the function itself changes at each call?"""
    if latest.is_confirmed or latest.guard is None:
        return False
    if variant.side_effects and latest.side_effects:
        return latest.has_run_eagerly and latest.guard.changes() <= latest.side_effects
    return not variant.side_effects and not latest.side_effects and latest.is_current()


def _first_to_succeed(call: Call, backend: str, reach: Reach, places: list[Place]) -> Variant:
    """Only a stand-in can show that an array is used in no way that the recording would miss.

    So each array that the function closes over gets one. If that fails, as when SciPy is given it,
    fewer do. The others are constants of the program, and the guard compares them at each call.
    """
    arrays = [x for x in reach.data if type(x) in (np.ndarray, np.memmap) and is_input(x)]
    arrays = [x for x in arrays if id(x) not in reach.pinned]
    choices = [[x for x in arrays if x.nbytes > size] for size in ATTEMPTS]
    choices = list({len(live): live for live in choices}.values())  # each only once
    errors = []
    for live, moving in product(choices, [places, []] if places else [[]]):
        try:
            variant = _attempt(call, backend, Guard(reach, live, moving))
            if not (moving and variant.obstacle):
                return variant
        except Exception as error:
            errors.append(error)
    # Where a stand-in could name an array that is written to, the array itself cannot.
    raise next((x for x in errors if isinstance(x, WriteError)), errors[-1])


def _attempt(call: Call, backend: str, guard: Guard) -> Variant:
    """Record the function, and leave no trace of having run it."""
    recording = JitRecording(backend)
    try:
        with recording.open():
            _, args, kwargs = call.with_stand_ins(recording)
            with swapped(call.function, recording, guard) as (function, live):
                result = Call(function, args, kwargs).run()
            recorded = outcome(result, recording.state)
        for place in guard.changed_places():  # `self.shape = x.shape` changes nothing
            is_plain = _all(lambda x: isinstance(x, PLAIN), place.get())
            if is_plain and hashable(place.get()) == hashable(place.value):
                place.set(place.value)
        side_effects = frozenset(guard.changes())
    finally:
        guard.undo()
    _check_recording(guard, result, side_effects)

    variant = Variant(recording, result, live)
    variant = variant.on(recording.state, guard.as_function(), guard.reach.tensors)
    variant.guard, variant.side_effects, variant.is_confirmed = guard, side_effects, False
    causes = [f"changes `{x}` at each call: return the value instead" for x in side_effects]
    causes += guard.reach.doubts + recording.doubts
    if not causes and not variant.writes_to(call.inputs() + variant.hidden_arguments()):
        if not agrees_with_eager(call, recording, recorded, variant):
            causes.append("gives another result when its arrays are Tensors")
        guard.undo()
    variant.obstacle = min(causes, default=None)
    return variant


def _all(test: Callable[[Any], bool], x: Any) -> bool:
    """Does x pass the test or, if it is a tuple, all that is in it?"""
    return all(_all(test, part) for part in x) if type(x) is tuple else test(x)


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
