"""Giving a function stand-ins for the arrays that it closes over, for the length of a recording.

Only a stand-in can show that NumPy does no work on an array that the recording would miss.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..engine.trees import tree_map
from .guards import Guard
from .reach import ABSENT, Place, can_rebuild
from .stand_ins import JitRecording, stood_for


def _isinstance(x: Any, kinds: Any) -> bool:
    kinds = tree_map(lambda kind: type if kind is QUESTIONS["type"] else kind, kinds)
    return isinstance(stood_for(x), kinds)


# The function finds these in place of the built-in ones, and so gets the eager answers.
QUESTIONS: dict[str, Any] = {
    "isinstance": _isinstance,
    "type": lambda x, *rest: type(stood_for(x), *rest),
    "hasattr": lambda x, name: hasattr(stood_for(x), name),
}


@contextmanager
def swapped(function: Any, recording: JitRecording, guard: Guard) -> Iterator[Any]:
    """Yields the function to call, which is a new one if it is a `partial` of such an array."""
    arrays, swaps, names = {}, {}, guard.reach.names
    for x in guard.live.values():
        if isinstance(x, Place):
            swaps[x] = recording.read_live(x.get, x.name)
        else:
            arrays[id(x)] = recording.read_live(partial(np.asarray, x), names[id(x)])
    for place in guard.reach.places.values():
        new = QUESTIONS.get(place.key, ABSENT) if place.value is ABSENT else place.value
        if (new := _substitute(new, arrays)) is not place.value:
            swaps.setdefault(place, new)
    try:
        for place, new in swaps.items():
            place.set(new)
        yield _substitute(function, arrays)
    finally:
        for place, new in swaps.items():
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
