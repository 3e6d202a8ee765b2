"""Do the model, the data and the loss fit together? A trial on a few rows tells, before a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from ..engine.modes import next_serial
from ..engine.nans import are_equal
from ..engine.random import rewound
from ..engine.tensor import Tensor
from ..nn import Module
from ..nn.module import inside, not_a_leaf
from ..nn.state import walk
from .checkpoint import checkpoint
from .spreading import checked_graph, on_few_rows
from .task import Task


@contextmanager
def trying(model: Module) -> Iterator[None]:
    """The model is in training mode for the block, and is then put back as it was."""
    go_back = checkpoint(model)
    try:
        model.train()
        with np.errstate(all="ignore"):
            yield
    finally:
        go_back()


def try_a_step(task: Task, also_trained: list[Tensor]) -> None:
    """Refuse what would train wrongly, or not at all."""
    if task.has_library_loss:
        task.check_targets()
    model, start = task.model, next_serial()
    trained = {*also_trained, *model.named_parameters().values()}
    suspects = _tracked_attributes(model, trained)
    if task.is_library_code and not suspects:
        return
    with trying(model):
        used = checked_graph(task.trial, len(task))
        still_held = _tracked_attributes(model, trained)  # an activation is replaced at each call
    for x in used:
        if x in suspects and x in still_held and x.op:
            raise not_a_leaf(suspects[x], x)
        is_new_layer = x.serial > start and x.op is None and str(x.name).endswith("weight")
        if is_new_layer or (x in suspects and x in still_held):
            raise ValueError(
                f"{suspects.get(x, 'a layer made in forward')} is used as a weight but would never "
                "train: make it in __init__, as an attribute of the Module or in a list or a dict"
            )


def changes_its_own_loss(task: Task) -> bool:
    """Does a second forward pass give another loss, as when the user's Module keeps a mean?"""
    losses = []
    with trying(task.model):
        for _ in range(2):
            with rewound():  # the library's own layers are no trouble
                _, (_, loss) = on_few_rows(task.trial, 5, len(task))
                losses.append(loss.value)
    return not are_equal(*losses)


def _tracked_attributes(model: Module, trained: set[Tensor]) -> dict[Tensor, str]:
    """The Tensors that carry a gradient but are not trained, wherever the model keeps them."""
    found = walk(model, _anything_inside).items()
    tracked = {x: path for path, x in found if isinstance(x, Tensor) and x.requires_grad}
    return {x: path for x, path in tracked.items() if x not in trained}


def _anything_inside(item: Any) -> Any:
    if isinstance(item, Module):
        shared = {k: x for k, x in vars(type(item)).items() if isinstance(x, (Tensor, Module))}
        return shared | vars(item)
    if isinstance(item, set) or (isinstance(item, np.ndarray) and item.dtype == object):
        return list(item)
    if isinstance(item, (Tensor, ModuleType, type)):
        return None
    return inside(item) or (None if callable(item) else getattr(item, "__dict__", None))
