"""Noticing when a recorded function would no longer do what it did.

A recording freezes every Python value that the function read: a layer in a list, a Module's
`training` flag, a number in its closure. Before each call, a guard checks that each such place
still holds the very same object. It is one generated expression, since it runs so often:

    len(k0) == 3 and k0[0] is k1 and k2.cell_contents is k3 and ...
"""

import pickle
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from operator import is_
from typing import Any

import numpy as np

from .reach import ABSENT, Reach

LONGEST_SPELLED_OUT = 32  # items of a list; a longer one is checked by a loop
MOST_COMPARED = 2**20  # bytes of data, at each call


class Guard:
    def __init__(self, reach: Reach, live: Collection[int] = ()) -> None:
        """The program itself reads the arrays whose ids are in `live`, so those may change."""
        self.too_large: list[str] = []  # the names of the data that it cannot afford to compare
        self._known: dict[str, Any] = {"is_": is_, "contents": contents}
        self._names: dict[int, str] = {}
        self._conditions = dict(self._list_conditions(reach, live))  # each with what it is about
        expression = " and ".join(self._conditions) or "True"
        # It raises one of DELETED, and does not return False, if a place has been deleted.
        self.holds: Callable[[], bool] = eval(f"lambda: {expression}", self._known)

    def changes(self) -> list[str]:
        """The names of what is no longer as it was."""
        if _is_true(self.holds):
            return []
        conditions = self._conditions.items()
        return [name for x, name in conditions if not _is_true(eval(f"lambda: {x}", self._known))]

    def _name(self, item: Any) -> str:
        if type(item) is bool or item is None:
            return repr(item)
        name = self._names.setdefault(id(item), f"k{len(self._names)}")
        self._known[name] = item
        return name

    def _list_conditions(self, reach: Reach, live: Collection[int]) -> Iterator[tuple[str, str]]:
        name = self._name
        for owner, key, value, is_attribute, about in reach.places:
            if value is ABSENT:
                has = "hasattr({}, {})" if is_attribute else "{1} in {0}"
                yield "not " + has.format(name(owner), name(key)), about
            else:
                index = repr(key) if type(key) is str else name(key)
                yield (
                    f"{name(owner)}{f'.{key}' if is_attribute else f'[{index}]'} is {name(value)}",
                    about,
                )
        watched = Counter(id(place.owner) for place in reach.places)
        for namespace in reach.namespaces:
            if watched[id(namespace)] == len(namespace):  # then no name can go and another come
                yield f"len({name(namespace)}) == {len(namespace)}", "a new attribute"
            else:
                yield f"[*{name(namespace)}] == {name([*namespace])}", "a new attribute"
        for container in reach.containers:
            here, about = name(container), reach.names[id(container)]
            yield f"len({here}) == {len(container)}", about
            if type(container) is list and len(container) <= LONGEST_SPELLED_OUT:
                yield from ((f"{here}[{k}] is {name(x)}", about) for k, x in enumerate(container))
                continue
            views = (
                [container, container.values()] if isinstance(container, Mapping) else [container]
            )
            yield from ((f"all(map(is_, {name(x)}, {name(list(x))}))", about) for x in views)
        room = MOST_COMPARED
        for item in reach.data:
            about = reach.names[id(item)]
            if id(item) in live:
                yield f"{name(item)}.shape == {item.shape}", about
            elif getattr(item, "nbytes", 0) > room or len((now := contents(item))[1]) > room:
                self.too_large.append(about)
            else:
                room -= len(now[1])
                yield f"contents({name(item)}) == {name(now)}", about


DELETED = (LookupError, AttributeError, ValueError, RuntimeError)


def contents(data: Any) -> tuple[Any, bytes]:
    if type(data) in (np.ndarray, np.memmap, memoryview):
        return data.shape, data.tobytes()
    return None, pickle.dumps(data)


def _is_true(condition: Callable[[], bool]) -> bool:
    try:
        return condition()
    except DELETED:
        return False
