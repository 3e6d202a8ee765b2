"""Do the model, the data and the loss fit together? One trial step tells, and changes nothing."""

from types import ModuleType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from ..nn import Module
from ..nn.module import inside, not_a_leaf
from ..nn.state import walk
from .checkpoint import checkpoint
from .spreading import refuse_spreading
from .task import ROWS_AT_ONCE, Task, outputs_of


def try_a_step(task: Task, trained: list[Tensor]) -> None:
    """Refuse what would train wrongly, or not at all."""
    model, known = task.model, {*trained, *task.model.named_parameters().values()}
    untrained = _tracked_attributes(model, known)
    if task.is_library_code and not untrained:
        return
    go_back = checkpoint(model)
    try:
        model.train()
        used = set(refuse_spreading(task.loss_of, model, *task.batch(None)))
        still_held = _tracked_attributes(model, known)  # an activation is replaced at each call
    finally:
        go_back()
    for x, path in untrained.items():
        if x in used and x in still_held and x.op:
            raise not_a_leaf(path, x)
        if x in used and x in still_held:
            raise ValueError(
                f"{path} is used as a weight but would never train: parameters are found only in "
                "a Module's own attributes, and in their lists, tuples and dicts"
            )


def check_targets(task: Task) -> None:
    """A bad label, in whichever row, shows now and not in the middle of training."""
    shape = np.shape(outputs_of(task.model, task.X[:2]))[1:]
    for start in range(0, len(task) if task.has_library_loss else 0, ROWS_AT_ONCE):
        targets = task.y.value[start : start + ROWS_AT_ONCE]
        task.loss(np.zeros((len(targets), *shape)), targets)


def _tracked_attributes(model: Module, known: set[Tensor]) -> dict[Tensor, str]:
    """The Tensors that carry a gradient but are no parameters, wherever the model keeps them."""
    found = walk(model, _anything_inside).items()
    return {
        x: at for at, x in found if isinstance(x, Tensor) and x.requires_grad and x not in known
    }


def _anything_inside(item: Any) -> Any:
    if isinstance(item, Module):
        return {k: x for k, x in vars(type(item)).items() if k[:2] != "__"} | vars(item)
    if isinstance(item, (Tensor, ModuleType)) or callable(item):
        return None
    return list(item) if isinstance(item, set) else inside(item) or getattr(item, "__dict__", None)
