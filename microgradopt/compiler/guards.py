"""Noticing when a recorded function would no longer do what it did.

A recording freezes every Python value that the function read: a layer in a list, a Module's
`training` flag, a number in its closure. Before each call, a guard checks that each such place
still holds the very same object. It is one generated expression, since it runs so often:

    len(k0) == 3 and k0[0] is k1 and k2.cell_contents is k3 and ...
"""

import pickle
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from operator import is_
from typing import Any

import numpy as np

from .arguments import signature_of
from .reach import ABSENT, GENERATORS, Place, Reach

LONGEST_SPELLED_OUT = 32  # items of a list; a longer one is checked by a loop
MOST_COMPARED = 2**20  # bytes of data, at each call
DELETED = (LookupError, AttributeError, ValueError, RuntimeError)
_compile = lru_cache(16)(compile)  # a function's second recording has the same guard


class Guard:
    """A snapshot of all that a function can read."""

    def __init__(self, reach: Reach, arrays: list[np.ndarray], places: list[Place]) -> None:
        """The program itself reads these arrays and places, so their values may change."""
        self.reach, self.live_arrays, self.live_places = reach, arrays, places
        self._namespaces = [(x, [*vars(x)]) for x in reach.namespaces]
        self._containers = [(x, _items(x)) for x in reach.containers]
        self._data: list[tuple[Any, tuple[Any, bytes]]] = []
        self.too_large: list[str] = []  # the names of the data that it cannot afford to compare
        room, live = MOST_COMPARED, set(map(id, arrays))
        for item in (x for x in reach.data if id(x) not in live):
            if getattr(item, "nbytes", 0) > room or len((now := _contents(item))[1]) > room:
                self.too_large.append(reach.names[id(item)])
            else:
                self._data.append((item, now))
                room -= len(now[1])

    def as_function(self) -> Callable[[], bool]:
        """Is all as it was? It raises one of DELETED if a place has been deleted."""
        known: dict[str, Any] = {}

        def name(item: Any) -> str:
            if item is None or type(item) is bool:
                return repr(item)
            known[f"k{len(known)}"] = item
            return f"k{len(known) - 1}"

        source = f"lambda: {' and '.join(self._conditions(name)) or True}"
        holds: Callable[[], bool] = eval(_compile(source, "<guard>", "eval"), known)
        return holds

    def _conditions(self, name: Callable[[Any], str]) -> Iterator[str]:
        live = {place.address for place in self.live_places}
        for address, (owner, key, items, _, value) in self.reach.places.items():
            here = f"{name(owner)}.{key}" if items is None else f"{name(items)}[{name(key)}]"
            if value is ABSENT and items is None:
                yield f"not hasattr({name(owner)}, {key!r})"
            elif value is ABSENT:
                yield f"{key!r} not in {name(items)}"
            elif address in live:
                yield f"{name(signature_of)}({here}, []) == {name(signature_of(value, []))}"
            else:
                yield f"{here} is {name(value)}"
        for owner, keys in self._namespaces:
            here = name(vars(owner))
            yield f"len({here}) == {len(keys)}"  # and no name may go, to make room for another
            yield from (f"{k!r} in {here}" for k in keys if (id(owner), k) not in self.reach.places)
        for container, items in self._containers:
            here = name(container)
            yield f"len({here}) == {len(container)}"
            if type(container) is list and len(items) <= LONGEST_SPELLED_OUT:
                yield from (f"{here}[{k}] is {name(x)}" for k, x in enumerate(items))
            elif items:
                yield f"all(map({name(is_)}, {name(_items)}({here}), {name(items)}))"
        yield from (f"{name(x)}.shape == {x.shape}" for x in self.live_arrays)
        yield from (f"{name(x)}.dtype is {name(x.dtype)}" for x in self.live_arrays)
        yield from (f"{name(_contents)}({name(x)}) == {name(was)}" for x, was in self._data)

    def changed_places(self) -> list[Place]:
        found = [x for x in self.reach.places.values() if x.get() is not x.value]
        for owner, keys in self._namespaces:
            found += [Place(owner, key, vars(owner), key) for key in vars(owner).keys() - keys]
        return found

    def _changed_contents(self) -> list[tuple[Any, Any]]:
        found = [(x, was) for x, was in self._containers if not _are_same(_items(x), was)]
        return [*found, *[(x, was) for x, was in self._data if _contents(x) != was]]

    def changes(self) -> set[str]:
        """The names of what is no longer as it was."""
        names = {self.reach.names[id(x)] for x, _ in self._changed_contents()}
        return names | {place.name for place in self.changed_places()}

    def undo(self) -> None:
        """Put back all that has changed, but for another library's table or matrix."""
        for item, was in self._changed_contents():
            if isinstance(item, GENERATORS):
                item.__setstate__(pickle.loads(was[1]).__getstate__())
            elif type(item) is np.ndarray and item.dtype != object and item.nbytes == len(was[1]):
                item[...] = np.frombuffer(was[1], item.dtype).reshape(item.shape)
            elif isinstance(was, list) and hasattr(item, "clear"):
                item.clear()
                if isinstance(item, Mapping):
                    was = dict(zip(was, was[len(was) // 2 :]))
                (item.extend if hasattr(item, "extend") else item.update)(was)
        for place in self.changed_places():
            if place.get() is not place.value:  # it may be listed twice
                place.set(place.value)


def _items(container: Any) -> list[Any]:
    return [*container, *container.values()] if hasattr(container, "values") else [*container]


def _are_same(a: list[Any], b: list[Any]) -> bool:
    return len(a) == len(b) and all(map(is_, a, b))


def _contents(data: Any) -> tuple[Any, bytes]:
    if type(data) in (np.ndarray, np.memmap, memoryview):
        return (data.shape, np.asarray(data).dtype), data.tobytes()
    return None, pickle.dumps(data)
