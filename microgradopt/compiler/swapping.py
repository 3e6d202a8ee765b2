"""Giving a function stand-ins for what it closes over, for the length of a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..engine.tracing.program import Variable
from .guards import Guard
from .reach import ABSENT, can_rebuild
from .stand_ins import JitRecording, stood_for

# The function finds these in place of the built-in ones, and so gets the eager answers.
QUESTIONS = {
    "isinstance": lambda x, kind: isinstance(stood_for(x), kind),
    "hasattr": lambda x, name: hasattr(stood_for(x), name),
}


@contextmanager
def swapped(
    function: Any, recording: JitRecording, guard: Guard
) -> Iterator[tuple[Any, dict[Variable, Any]]]:
    """Yields the function to call, and the array or the Place behind each new argument."""
    first = len(recording.program.arguments)
    arrays = {id(x): recording.argument(x, guard.reach.names[id(x)]) for x in guard.live_arrays}
    places = {x.address: recording.argument(x.value, x.name) for x in guard.live_places}
    sources = zip(recording.program.arguments[first:], [*guard.live_arrays, *guard.live_places])
    swaps = []
    for place in guard.reach.places.values():
        new = QUESTIONS.get(place.key, ABSENT) if place.value is ABSENT else place.value
        new = places.get(place.address, _substitute(new, arrays))
        if new is not place.value:
            swaps.append((place, new))
    try:
        for place, new in swaps:
            place.set(new)
        yield _substitute(function, arrays), dict(sources)
    finally:
        for place, new in swaps:
            if place.get() is new:  # or else the function has set it, which the guard will see
                place.set(place.value)


def _substitute(item: Any, stand_ins: dict[int, Any]) -> Any:
    if not stand_ins or not can_rebuild(item):
        return stand_ins.get(id(item), item)
    parts = (item.func, *item.args) if isinstance(item, partial) else item
    new: Any = [_substitute(part, stand_ins) for part in parts]
    if all(a is b for a, b in zip(new, parts)):
        return item
    if isinstance(item, partial):
        return partial(*new, **{k: _substitute(x, stand_ins) for k, x in item.keywords.items()})
    return getattr(item, "_make", tuple)(new)
