"""Giving a function stand-ins for what it closes over, for the length of a recording."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from ..engine.tracing.program import Variable
from ..engine.trees import leaves, tree_map
from .guards import Guard
from .reach import ABSENT, Place, can_rebuild
from .stand_ins import JitRecording, stood_for


def _type(x: Any, *rest: Any) -> Any:
    return type(stood_for(x), *rest)


def _isinstance(x: Any, kinds: Any) -> bool:
    return isinstance(stood_for(x), tree_map(lambda kind: type if kind is _type else kind, kinds))


def _hasattr(x: Any, name: str) -> bool:
    return hasattr(stood_for(x), name)


# The function finds these in place of the built-in ones, and so gets the eager answers.
QUESTIONS = {"type": _type, "isinstance": _isinstance, "hasattr": _hasattr}


@contextmanager
def swapped(
    function: Any, recording: JitRecording, guard: Guard
) -> Iterator[tuple[Any, dict[Variable, Any]]]:
    """Yields the function to call, and for each new argument of the program a way to read it."""
    first = len(recording.program.arguments)
    arrays = {id(x): recording.argument(x, guard.reach.names[id(x)]) for x in guard.live_arrays}
    places, readers = {}, [partial(np.asarray, x) for x in guard.live_arrays]
    for x in guard.live_places:
        places[x.address] = tree_map(partial(recording.argument, name=x.name), x.value)
        readers += [partial(_leaf_at, x, k) for k in range(len(leaves(x.value)))]
    swaps = []
    for place in guard.reach.places.values():
        new = QUESTIONS.get(place.key, ABSENT) if place.value is ABSENT else place.value
        new = places.get(place.address, _substitute(new, arrays))
        if new is not place.value:
            swaps.append((place, new))
    try:
        for place, new in swaps:
            place.set(new)
        yield _substitute(function, arrays), dict(zip(recording.program.arguments[first:], readers))
    finally:
        for place, new in swaps:
            if place.get() is new:  # or else the function has set it, which the guard will see
                place.set(place.value)


def _leaf_at(place: Place, k: int) -> np.ndarray:
    return np.asarray(value_of(leaves(place.get())[k]))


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
