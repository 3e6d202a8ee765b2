"""Going back to how a model and its optimizer were."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from ..nn import Module
from ..nn.module import inside, is_leaf, members


def checkpoint(model: Module, *others: Tensor) -> Callable[[], None]:
    """A function that gives the model, and these other Tensors, the state that they have now."""
    saved: list[tuple[Any, Any]] = []
    for item in {id(x): x for x in [*members(model).values(), *others]}.values():
        if is_leaf(item):
            saved.append((item, np.array(item.value)))
        elif isinstance(item, np.random.Generator):
            saved.append((item, item.bit_generator.state))
        elif isinstance(item, np.ndarray) and item.flags.writeable:
            saved.append((item, item.copy()))
        elif isinstance(held := inside(item), (dict, list, deque)):
            saved.append((held, held.copy()))

    def go_back() -> None:
        for item, old in saved:
            if isinstance(item, Tensor) and item.shape != old.shape:
                item.data = old
            elif isinstance(item, Tensor):
                item.assign(old)
            elif isinstance(item, np.random.Generator):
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
