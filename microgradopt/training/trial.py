"""Do the model, the data and the loss fit together? A trial on a few rows tells, before a step."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ..engine.backprop import ancestors
from ..engine.modes import next_serial, using
from ..engine.nans import are_equal
from ..engine.random import rewound
from ..engine.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn.module import inside, not_a_leaf
from ..nn.state import walk
from .checkpoint import checkpoint


def try_a_step(task: Any, also_trained: list[Tensor]) -> None:
    """Refuse what would train wrongly, or not at all. The model is left as it was."""
    model, trained = task.model, {*also_trained, *task.model.named_parameters().values()}
    suspects = _tracked_attributes(model, trained)
    if task.is_library_code and not suspects:
        return
    go_back = checkpoint(model)
    try:
        model.train()
        used = set(checked_graph(task))
        still_held = _tracked_attributes(model, trained)  # an activation is replaced at each call
    finally:
        go_back()
    for x in filter(lambda x: x in used and x in still_held, suspects):
        if x.op:
            raise not_a_leaf(suspects[x], x)
        raise ValueError(
            f"{suspects[x]} is used as a weight but would never train: parameters are found only "
            "in a Module's own attributes, and in their lists, tuples and dicts"
        )


def changes_its_own_loss(task: Any) -> bool:
    """Does a second forward pass give another loss, as when the user's Module keeps a mean?"""
    go_back, losses = checkpoint(task.model), []
    try:
        task.model.train()
        for _ in range(2):
            with rewound():  # the library's own layers are no trouble
                losses.append(on_few_rows(partial(_graph_on, task), 5, len(task))[0][-1:])
    finally:
        go_back()
    return any(not are_equal(first.value, second.value) for first, second in zip(*losses))


def checked_graph(task: Any) -> list[Tensor]:
    """The nodes of the loss on a few rows, unless it sets each row against every row."""
    for few in (5, 7):  # some other axis may happen to be as long as one of these
        nodes, spreads = on_few_rows(partial(_graph_on, task), few, len(task))
        if not spreads:
            return list(nodes)
    raise ValueError(
        "a column of shape (n, 1) meets a vector of shape (n,) in the loss or the model. NumPy "
        "spreads them to (n, n), so that each row is set against every row. Use .ravel() on the "
        "column or, if all pairs are meant, vector[None, :]"
    )


def _graph_on(task: Any, n: int) -> tuple[list[Tensor], bool]:
    """The nodes of the loss on n rows. And does one of them spread a column against a vector?"""
    X, y, w = task.batch(np.arange(n) % len(task))
    with using(grad_enabled=True), np.errstate(all="ignore"):
        outputs = task.model(X)
        start = 0 if outputs.shape == (n, n) else next_serial()  # the model itself may spread
        nodes = ancestors([as_tensor(task.loss_of(outputs, y, w))])
    origin = dict.fromkeys(nodes, "predictions")  # what is no node comes from the data
    for node in nodes:
        by_row = [x for x in node.inputs if np.shape(x)[:1] == (n,) and node.serial > start]
        origins = {origin.get(x) if isinstance(x, Tensor) else None for x in by_row}
        if origins - {"predictions"}:
            origin[node] = "both"
        # A pairwise loss sets like against like, as in s[:, None] − s, and that is no mistake.
        if node.shape == (n, n) and len(origins) > 1 and {*map(np.shape, by_row)} >= {(n, 1), (n,)}:
            return nodes, n > 1
    return nodes, False


def on_few_rows(run: Callable[[int], Any], few: int, every: int) -> Any:
    """run(few). But a user's loss may work on nothing but the whole data set."""
    try:
        return run(few)
    except (ValueError, IndexError, ArithmeticError):
        pass
    return run(every)


def _tracked_attributes(model: Module, trained: set[Tensor]) -> dict[Tensor, str]:
    """The Tensors that carry a gradient but are not trained, wherever the model keeps them."""
    found = walk(model, _anything_inside).items()
    tracked = {x: path for path, x in found if isinstance(x, Tensor) and x.requires_grad}
    return {x: path for x, path in tracked.items() if x not in trained}


def _anything_inside(item: Any) -> Any:
    if isinstance(item, Module):
        shared = {k: x for k, x in vars(type(item)).items() if isinstance(x, (Tensor, Module))}
        return shared | vars(item)
    if isinstance(item, (Tensor, ModuleType)) or callable(item):
        return None
    return list(item) if isinstance(item, set) else inside(item) or getattr(item, "__dict__", None)
