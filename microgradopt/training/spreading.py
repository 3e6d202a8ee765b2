"""Finding the slip that sets each row against every row, where a loss means row for row."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from ..engine.backprop import ancestors, backprop
from ..engine.tensor import Tensor
from ..nn.module import is_leaf

T = TypeVar("T")

BY_BROADCASTING = (
    "a column of shape (n, 1) meets a vector of shape (n,) in the loss or the model. NumPy spreads "
    "them to (n, n), so that each row is set against every row. Use .ravel() on the column or, if "
    "all pairs are meant, vector[None, :]"
)
BY_INDEXING = (
    "indexing as in p[:, labels] gives shape (n, n): every row's label, in each row. For each "
    "row's own label, write p[np.arange(len(labels)), labels] or, if all pairs are meant, "
    "p[:, labels[None, :]][:, 0]"
)


def on_few_rows(run: Callable[[int], T], few: int, every: int) -> tuple[int, T]:
    """n and run(n), for a small n. But a user's loss may work on nothing but the whole data set."""
    try:
        return few, run(few)
    except (ValueError, IndexError, ArithmeticError):
        pass
    return every, run(every)


def checked_graph(run: Callable[[int], tuple[Tensor, Tensor]], rows: int) -> list[Tensor]:
    """The nodes of the loss, unless it spreads. `run(n)` gives the outputs and loss on n rows."""
    for few in (5, 7):  # some other axis may happen to be as long as one of these
        n, (outputs, loss) = on_few_rows(run, few, rows)
        nodes = ancestors([loss])
        slip = _slip(nodes, outputs, n) if n > 1 else None
        if slip is None:
            return nodes
    raise ValueError(slip)


def _slip(nodes: list[Tensor], outputs: Tensor, n: int) -> str | None:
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
            return BY_BROADCASTING
        if node.op and node.op.name == "index" and node.size == n * n:
            # Nor is np.diag(p[:, labels]), which leaves no gradient off the diagonal.
            g = dict(backprop(nodes, {nodes[-1]: np.ones_like(nodes[-1].value)}))[node]
            if g.reshape(n, n)[~np.eye(n, dtype=bool)].any():
                return BY_INDEXING
    return None
