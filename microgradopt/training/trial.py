"""Do the model, the data and the loss fit together? A trial on a few rows tells, before a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from ..engine.backprop import ancestors, backprop
from ..engine.modes import next_serial, using
from ..engine.nans import are_equal
from ..engine.random import rewound
from ..engine.tensor import Tensor, as_tensor
from ..nn import Module
from ..nn.module import inside, is_leaf, members, not_a_leaf
from ..nn.state import walk
from .checkpoint import checkpoint
from .data import on_few_rows
from .task import ROWS_AT_ONCE, Task


def try_a_step(task: Task, held_out: Task | None, also_trained: list[Tensor]) -> None:
    """Refuse what would train wrongly, or not at all."""
    model, start = task.model, next_serial()
    for part in filter(None, [task, held_out] if task.has_library_loss else []):
        # A bad label, in whichever row, is to show now and not in training.
        for first in range(0, len(part), ROWS_AT_ONCE):
            y = part.y.value[first : first + ROWS_AT_ONCE]
            part.loss(np.zeros((len(y), *part.output_shape)), y)
    if task.is_library_code and not any(getattr(x, "op", None) for x in members(model).values()):
        return  # our own layers can go wrong only if they are given a weight that is no leaf
    trained = {*also_trained, *model.named_parameters().values()}
    untrained = _tracked_attributes(model, trained)
    with trying(model):
        if held_out:
            checked_graph(held_out)
        used = checked_graph(task)
        still_held = _tracked_attributes(model, trained)  # an activation is replaced at each call
    for x in used:
        is_held = x in untrained and x in still_held
        if is_held and x.op:
            raise not_a_leaf(untrained[x], x)
        if is_held or (x.serial > start and x.op is None and str(x.name).endswith("weight")):
            raise ValueError(
                f"{untrained.get(x, 'a layer made in forward')} is used as a weight but would "
                "never train: make it in __init__, as an attribute or in a list or a dict"
            )


def changes_its_own_loss(task: Task) -> bool:
    """Does a second forward pass give another loss, as when the user's Module keeps a mean?"""
    losses = []
    with trying(task.model):
        for _ in range(2):
            with rewound():  # the library's own layers are no trouble
                losses.append(on_few_rows(partial(_forward, task), 5, len(task))[-1].value)
    return not are_equal(*losses)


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


@using(grad_enabled=True)
@np.errstate(all="ignore")
def _forward(task: Task, n: int) -> tuple[int, Tensor, Tensor]:
    """n, and the outputs and the loss on n rows, with their graph."""
    X, y, w = task.batch(np.arange(n) % len(task))
    outputs = as_tensor(task.model(X))
    if (loss := task.loss_of(outputs, y, w)) is None:
        raise TypeError("the loss function returned None: it must return the mean loss")
    return n, outputs, as_tensor(loss)


def checked_graph(task: Task) -> list[Tensor]:
    """The nodes of the loss, unless it sets each row against every row by mistake."""
    for few in (5, 7):  # some other axis may happen to be as long as one of these
        n, outputs, loss = on_few_rows(partial(_forward, task), few, len(task))
        nodes = ancestors([loss])
        if n == 1 or not (mistake := _spreading(nodes, outputs, n)):
            return nodes
    raise ValueError(mistake)


def _spreading(nodes: list[Tensor], outputs: Tensor, n: int) -> str | None:
    """How a node came to have the shape (n, n), if that looks like a slip."""
    made_from: dict[int, frozenset[object]] = {}  # the model's weights and the data behind a node
    for node in nodes:
        in_model = node.serial <= outputs.serial
        by_row = [x for x in node.inputs if np.shape(x)[:1] == (n,)]
        data = frozenset(["inputs" if in_model else "targets"])  # whatever is no node
        sources = {made_from.get(id(x), data) for x in by_row}
        weights = [id(x) for x in node.inputs if in_model and is_leaf(x)]
        made_from[id(node)] = frozenset[object](weights).union(*sources)
        if in_model and outputs.shape != (n, n):  # its inner layers may well compare the rows
            continue
        if node.shape[:2] != (n, n) or any(np.shape(x).count(n) > 1 for x in node.inputs):
            continue
        # A pairwise loss sets like against like, as in s[:, None] − s, and that is no mistake.
        if {*map(np.shape, by_row)} >= {(n, 1), (n,)} and len(sources) > 1:
            return (
                "a column of shape (n, 1) meets a vector of shape (n,) in the loss or the model. "
                "NumPy spreads them to (n, n), so that each row is set against every row. Use "
                ".ravel() on the column or, if all pairs are meant, vector[None, :]"
            )
        if node.op and node.op.name == "index" and node.size == n * n:
            # Nor is np.diag(p[:, labels]), which leaves no gradient off the diagonal.
            g = dict(backprop(nodes, {nodes[-1]: np.ones_like(nodes[-1].value)}))[node]
            if g.reshape(n, n)[~np.eye(n, dtype=bool)].any():
                return (
                    "indexing as in p[:, labels] gives shape (n, n): every row's label, in each "
                    "row. For each row's own label, write p[np.arange(len(labels)), labels] or, "
                    "if all pairs are meant, p[:, labels[None, :]][:, 0]"
                )
    return None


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
