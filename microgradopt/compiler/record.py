"""Recording a user's function, with the checks that one program can stand for it."""

import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum
from functools import partial
from types import EllipsisType, ModuleType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from ..engine.tracing.recording import Recording
from ..engine.tracing.stand_ins import RecordingError, SideEffectError
from ..engine.trees import leaves
from .arguments import Call, is_input
from .comparison import compare_with_eager
from .guards import MOST_COMPARED, Guard
from .names import CONTAINERS, is_namespace, is_ours
from .reach import ABSENT, PLAIN, Reach, can_rebuild
from .simplify import fingerprint, hashable
from .variant import NUMERIC, Variant

UNCHANGING = (*PLAIN, slice, type, Enum, EllipsisType)
TRANSPARENT = (*UNCHANGING, *CONTAINERS, frozenset, np.ndarray, ModuleType, partial)
# Each attempt has the program read the arrays above this many bytes, and compares the others.
ATTEMPTS = (-1, 2**12, MOST_COMPARED // 2, math.inf)


def record(call: Call, backend: str, earlier: Variant | None = None) -> Variant:
    """The recording for this call. It must agree with an `earlier` one that would have served."""
    reach = Reach(call.function, *call.fixed())
    _check_arguments(call, reach)
    variant = _record_reading_arrays(call, backend, reach, is_repeat=earlier is not None)
    if earlier is None or earlier.had_side_effects:
        return variant
    if _summary(variant) != _summary(earlier):
        raise RecordingError(
            "the function did something else on its second call, so jit cannot use one recording "
            "for it. If it reads a clock or draws random numbers, pass those values as arguments"
        )
    earlier.is_confirmed = True
    return earlier


def _record_reading_arrays(call: Call, backend: str, reach: Reach, is_repeat: bool) -> Variant:
    """Only a stand-in can show that an array is used in no way that the recording would miss.

    So each array that the function closes over gets one. If that fails, as when SciPy is given it,
    fewer do. The others are constants of the program, and the guard compares them at each call.
    """
    arrays = [x for x in reach.data if type(x) in (np.ndarray, np.memmap) and is_input(x)]
    arrays = [x for x in arrays if id(x) not in reach.pinned]
    *attempts, last = dict.fromkeys(
        tuple(id(x) for x in arrays if x.nbytes > size) for size in ATTEMPTS
    )
    for live in attempts:
        try:
            return _attempt(call, backend, reach, live, is_repeat)
        except SideEffectError:
            raise
        except Exception:
            continue
    return _attempt(call, backend, reach, last, is_repeat)


def _attempt(
    call: Call, backend: str, reach: Reach, live: tuple[int, ...], is_repeat: bool
) -> Variant:
    guard, recording = Guard(reach, live), Recording("jit", fuses=backend == "native")
    try:
        with recording.open():
            recorded = call.with_stand_ins(recording)
            stand_ins = {k: recording.argument(reach.found[k], reach.names[k]) for k in live}
            with _swapped(reach, stand_ins):
                result = recorded._replace(function=_substitute(call.function, stand_ins)).run()
        if recording.failure:
            raise recording.failure
    except Exception as error:
        if live and guard.changes():  # another attempt would make those changes twice
            raise _undone(reach, guard.changes()) from error
        raise
    if guard.too_large:
        raise RecordingError(
            f"the function can use `{guard.too_large[0]}` in a way that jit cannot record, and "
            f"more than {MOST_COMPARED >> 20} MiB of such data is too much to compare at each "
            "call: pass it as an argument, as a NumPy array"
        )
    _check_result(result, reach)
    arrays = {recording.variable(x): reach.found[k] for k, x in stand_ins.items()}
    variant = Variant(recording, result, arrays, backend)

    _keep_equal_values(reach)
    # A change that is made only once, such as filling a cache, does no harm.
    if changes := guard.changes():
        after = Reach(call.function, *call.fixed())
        kept = [after.names[id(x)] for x in after.tensors if recording.has_made(x)]
        if kept or is_repeat:
            raise _undone(reach, kept or changes)
        reach, guard = after, Guard(after, live)
    variant = variant.on(recording.state, guard.holds, reach.tensors)
    if not changes and not variant.writes_to(call.inputs() + variant.live):
        compare_with_eager(call, recording, variant, reach.named)
        _keep_equal_values(reach)
    variant.is_confirmed, variant.had_side_effects = False, bool(changes)
    return variant


@contextmanager
def _swapped(reach: Reach, stand_ins: dict[int, Tensor]) -> Iterator[None]:
    """For the length of a recording, put each stand-in wherever its array is."""
    swaps = [(place, _substitute(place.value, stand_ins)) for place in reach.places]
    swaps = [(place, new) for place, new in swaps if new is not place.value]
    try:
        for place, new in swaps:
            place.set(new)
        yield
    finally:
        for place, new in swaps:
            if place.get() is new:
                place.set(place.value)


def _substitute(item: Any, stand_ins: dict[int, Tensor]) -> Any:
    if not stand_ins or not can_rebuild(item):
        return stand_ins.get(id(item), item)
    parts = (item.func, *item.args) if isinstance(item, partial) else item
    new: Any = [_substitute(part, stand_ins) for part in parts]
    if all(a is b for a, b in zip(new, parts)):
        return item
    if isinstance(item, partial):
        return partial(*new, **{k: _substitute(x, stand_ins) for k, x in item.keywords.items()})
    return getattr(item, "_make", tuple)(new)


def _undone(reach: Reach, changes: list[str]) -> SideEffectError:
    """Put back the variables and attributes that the function set, and name the first."""
    for place in reach.places:
        if place.value is not ABSENT and place.get() is not place.value:
            place.set(place.value)
    return SideEffectError(f"`{changes[0]}`")


def _keep_equal_values(reach: Reach) -> None:
    """`self.shape = x.shape` makes a new tuple at each call, but it changes nothing."""
    for place in reach.places:
        new = place.get()
        is_plain = new is not place.value and all(isinstance(x, PLAIN) for x in leaves(new))
        if (
            is_plain
            and not isinstance(new, (list, dict))
            and hashable(new) == hashable(place.value)
        ):
            place.set(place.value)


def _summary(variant: Variant) -> list[Any]:
    identities = map(id, variant.tensors + variant.live)
    return [*fingerprint(variant.program), *identities, hashable(variant.template)]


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


def _check_result(result: Any, reach: Reach) -> None:
    """An object made by the function would be returned again and again, with its first values."""
    for y in leaves(result):
        if not isinstance(y, NUMERIC + UNCHANGING) and id(y) not in reach.found:
            raise RecordingError(
                f"a jitted function cannot return a new {type(y).__name__}: return arrays and "
                "Tensors in tuples, named tuples, lists or dicts"
            )
