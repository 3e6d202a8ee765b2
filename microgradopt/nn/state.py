"""Walking through what a model holds, and putting an array back at the path where it was found."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

PLAIN = frozenset([str, bool, int, float, type(None)])
CONTAINERS = (dict, list, tuple, deque)


class State(dict[str, np.ndarray]):
    """Arrays by path. The `optional` ones are those that a model may make only when it runs."""

    optional: frozenset[str] = frozenset()


def walk(root: Any, inside: Callable[[Any], Any]) -> dict[str, Any]:
    """All that `root` holds but plain values, once each, by paths such as 'layers.0.bias'.

    `inside(item)` is the dict or the sequence of what an item holds.
    """
    found, seen = {}, set()
    unvisited = [("", root)]
    while unvisited:
        path, item = unvisited.pop()
        if id(item) not in seen or is_array(item):  # two names may start from one array, and part
            seen.add(id(item))
            found[path] = item
            if held := inside(item):
                prefix = f"{path}." if path else ""
                parts = reversed(pairs(held))
                unvisited += [(f"{prefix}{k}", x) for k, x in parts if type(x) not in PLAIN]
    return found


def pairs(held: Any) -> list[tuple[Any, Any]]:
    return list(held.items() if isinstance(held, dict) else enumerate(held))


def is_array(item: Any) -> bool:
    """Is it an array of real numbers, NumPy's or pandas'?"""
    is_numpy = isinstance(item, (np.ndarray, np.generic))
    return (is_numpy or hasattr(type(item), "iloc")) and np.asarray(item).dtype.kind in "biuf"


def put(item: Any, path: str, array: np.ndarray) -> Any:
    """`item`, with a copy of the array at this path. Lists and dicts are made as needed."""
    if not path:
        if is_array(item) and np.array_equal(item, array):  # it may be a view, or shared
            return item
        if hasattr(item, "iloc") and item.shape == array.shape:  # it keeps its labels
            return type(item)(array.copy(), *item.axes)
        if array.ndim or isinstance(item, np.ndarray):
            return array.copy()
        return array.item() if type(item) in PLAIN else array[()]
    first = path.partition(".")[0]
    held = item if isinstance(item, CONTAINERS) else getattr(item, "__dict__", None)
    if held is None:
        item = held = [] if first.isdigit() else {}
    if isinstance(held, dict):
        keys = [k for k in held if f"{path}.".startswith(f"{k}.")]  # a key may have dots in it
        key = max(keys, key=lambda k: len(str(k)), default=int(first) if first.isdigit() else first)
        held[key] = put(held.get(key), path[len(str(key)) + 1 :], array)
        return item
    items = list(held) if isinstance(held, tuple) else held
    items.extend([None] * (int(first) + 1 - len(items)))
    items[int(first)] = put(items[int(first)], path[len(first) + 1 :], array)
    return getattr(item, "_make", tuple)(items) if isinstance(item, tuple) else item
