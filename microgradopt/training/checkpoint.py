"""Going back to how a model and its optimizer were."""

from collections import deque
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from ..nn import Module
from ..nn.module import inside, members


def checkpoint(*things: Module | Tensor) -> Callable[[], None]:
    """A function that gives these Modules and Tensors the state that they have now."""
    parts = [members(x).values() if isinstance(x, Module) else [x] for x in things]
    values: dict[Tensor, np.ndarray] = {}
    others: list[tuple[Any, Any]] = []
    for item in chain.from_iterable(parts):
        if isinstance(item, Tensor):
            if item.op is None and item not in values:
                values[item] = np.array(item.value)
        elif isinstance(item, np.random.Generator):
            others.append((item, item.bit_generator.state))
        elif isinstance(item, np.ndarray) and item.flags.writeable:
            others.append((item, item.copy()))
        elif isinstance(contents := inside(item), (dict, list, deque)):
            others.append((contents, contents.copy()))

    def go_back() -> None:
        for tensor, value in values.items():
            if tensor.shape == value.shape:
                tensor.assign(value)
            else:
                tensor.data = value
        for item, old in others:
            if isinstance(item, np.random.Generator):
                item.bit_generator.state = old
            elif isinstance(item, np.ndarray):
                item[...] = old
            elif isinstance(item, dict):
                item.update(old)
                for key in item.keys() - old.keys():
                    del item[key]
            elif list(map(id, item)) != list(map(id, old)) and not _is_log(item, old):
                item.clear()
                item.extend(old)

    return go_back


def _is_log(items: Any, old: Any) -> bool:
    """A list that has grown, and holds no array, is a log, and no part of the state."""
    return len(items) > len(old) and not any(isinstance(x, (Tensor, np.ndarray)) for x in items)
