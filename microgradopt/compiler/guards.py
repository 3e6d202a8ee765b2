"""Noticing when a recorded function would no longer do what it did.

A recording freezes every Python value that the function read: a layer in a list, a Module's
`training` flag, a number in its closure. Before each call, a guard checks that each such place
still holds the very same object. It is one generated expression, since it runs so often:

    len(k0) == 3 and k0[0] is k1 and k2.cell_contents is k3 and ...
"""

from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import Any

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor
from .aliases import owner_id
from .reach import Reach

LONGEST_SPELLED_OUT = 64  # items of a container; a longer one is checked by a loop
LARGEST_COMPARED = 1024  # bytes of an array


def make_guard(reach: Reach, state: list[Tensor], live: list[Array]) -> Callable[[], bool]:
    """A function that is true while all is as it is now. It raises if something was deleted.

    The program itself reads the `state` and the `live` arrays, so their values are free to change.
    """
    known: dict[str, Any] = {}

    def name(item: Any) -> str:
        known[f"k{len(known)}"] = item
        return f"k{len(known) - 1}"

    def conditions() -> Iterator[str]:
        for container in reach.containers:
            here, is_dict = name(container), isinstance(container, Mapping)
            yield f"len({here}) == {len(container)}"
            if len(container) > LONGEST_SPELLED_OUT or type(container) not in (list, dict):
                for items in (container, container.values()) if is_dict else [container]:
                    yield f"all(map({name(is_)}, {name(items)}, {name(list(items))}))"
                continue
            for key, item in container.items() if is_dict else enumerate(container):
                yield f"{here}[{name(key)}] is {name(item)}"
        free = {owner_id(array) for array in live + [x.value for x in state]}
        for array in reach.found_of(np.ndarray):  # NumPy may have read it unseen: `scales[0]`
            if array.nbytes <= LARGEST_COMPARED and owner_id(array) not in free:
                yield f"{name(array)}.tobytes() == {name(array.tobytes())}"
        for namespace in reach.closed:
            yield f"len({name(namespace)}) == {len(namespace)}"
        for namespace, key in reach.entries:
            yield f"{name(namespace)}.get({name(key)}) is {name(namespace.get(key))}"
        for owner, attribute in [*reach.attributes, *((x, "requires_grad") for x in state)]:
            if hasattr(owner, attribute):
                yield f"{name(owner)}.{attribute} is {name(getattr(owner, attribute))}"

    guard: Callable[[], bool] = eval(f"lambda: {' and '.join(conditions()) or True}", known)
    return guard
