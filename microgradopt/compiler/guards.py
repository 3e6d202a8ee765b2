"""Noticing when a recorded function would no longer do what it did.

A recording freezes every Python value that the function read: a layer in a list, a Module's
`training` flag, a number in its closure. So before each call, a guard checks that each such place
still holds the very same object.
"""

import pickle
from collections.abc import Mapping, Sequence
from operator import is_
from typing import Any

import numpy as np

from ..engine.boundary import value_of
from .arguments import is_input
from .reach import ABSENT, GENERATORS, PLAIN, Place, Reach
from .simplify import hashable

MOST_COMPARED = 2**20  # bytes of data, at each call


class Guard:
    """A snapshot of all that a function can read."""

    def __init__(self, reach: Reach, live: Sequence[np.ndarray | Place] = ()) -> None:
        """The program itself reads the `live` arrays and places: only their layouts must last."""
        self.reach, self.live = reach, {id(x): x for x in live}
        self.namespaces = [(x, [*vars(x)]) for x in reach.namespaces.values()]
        self.containers = [(x, items_of(x)) for x in reach.containers]
        # Each is a thing, a function that measures it, and the measure that it must keep.
        self.measures: list[tuple[Any, Any, Any]] = [(x, layout, layout(x)) for x in live]
        self.too_large: list[str] = []  # the names of the data that it cannot afford to compare
        room = MOST_COMPARED
        for item in (x for x in reach.data if id(x) not in self.live):
            if getattr(item, "nbytes", 0) > room or len((now := _contents(item))[1]) > room:
                self.too_large.append(reach.names[id(item)])
            else:
                self.measures.append((item, _contents, now))
                room -= len(now[1])

    def holds(self) -> bool:
        return all(id(x) in self.live for x in self.changed_places()) and not self._changed()

    def changes(self) -> set[str]:
        """The names of what is no longer as it was."""
        changed = self.changed_places() + [x for x, _ in self._changed()]
        return {x.name if type(x) is Place else self.reach.names[id(x)] for x in changed}

    def changed_places(self) -> list[Place]:
        found = [x for x in self.reach.places.values() if x.get() is not x.value]
        for owner, keys in self.namespaces:
            for key in vars(owner).keys() - keys:
                found.append(Place(owner, key, key, vars(owner)))
                found[-1].value = ABSENT
        return found

    def _changed(self) -> list[tuple[Any, Any]]:
        found = [(x, was) for x, was in self.containers if not are_same(items_of(x), was)]
        return found + [(x, was) for x, measure, was in self.measures if measure(x) != was]

    def undo(self) -> set[str]:
        """Put back what has changed, but for another library's table. Returns the `changes`."""
        for place in self.changed_places():  # `self.shape = x.shape` changes nothing
            if _is_plain(place.get()) and hashable(place.get()) == hashable(place.value):
                place.set(place.value)
        names = self.changes()
        for item, was in self._changed():
            if isinstance(item, GENERATORS):
                item.__setstate__(pickle.loads(was[1]).__getstate__())
            elif type(item) is np.ndarray and item.dtype != object and layout(item) == was[0]:
                item[...] = np.frombuffer(was[1], item.dtype).reshape(item.shape)
            elif isinstance(was, list) and hasattr(item, "clear"):
                item.clear()
                if isinstance(item, Mapping):
                    was = dict(zip(was, was[len(was) // 2 :]))
                (item.extend if hasattr(item, "extend") else item.update)(was)
        for place in self.changed_places():
            if place.get() is not place.value:  # it may be listed twice
                place.set(place.value)
        return names


def layout(x: Any) -> Any:
    """All that a program assumes about an array, a Tensor or a number that it reads."""
    x = x.get() if type(x) is Place else x
    if type(x) is np.ndarray:
        return x.shape, x.dtype
    return type(x), is_input(x) and layout(np.asarray(value_of(x)))


def items_of(container: Any) -> list[Any]:
    return [*container, *container.values()] if hasattr(container, "values") else [*container]


def are_same(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b))


def _is_plain(x: Any) -> bool:
    return all(map(_is_plain, x)) if type(x) is tuple else isinstance(x, PLAIN)


def _contents(data: Any) -> tuple[Any, bytes]:
    if type(data) in (np.ndarray, np.memmap, memoryview):
        return layout(np.asarray(data)), data.tobytes()
    return None, pickle.dumps(data)
