"""Finding where a loss broadcasts a column against a vector, so that each row meets every row."""

from collections.abc import Callable

import numpy as np

from ..engine.backprop import ancestors
from ..engine.modes import next_serial, using
from ..engine.ops import Array
from ..engine.tensor import Tensor, as_tensor
from ..nn import Module


def refuse_spreading(
    loss_of: Callable[..., Array], model: Module, X: Tensor, y: Tensor, w: Tensor | None
) -> list[Tensor]:
    """Run the model and the loss on a few rows, look through their graph, and return its nodes."""
    lengths = {*X.shape[1:], *(k for p in model.named_parameters().values() for k in p.shape)}
    few = next(k for k in range(5, len(lengths) + 6) if k not in lengths)  # so it means "rows"
    start = next_serial()
    for n in (min(few, len(y)), len(y)):
        try:
            with using(grad_enabled=True), np.errstate(all="ignore"):
                outputs = model(X[:n])
                loss = loss_of(outputs, y[:n], None if w is None else w[:n])
            break
        except (ValueError, IndexError, ArithmeticError):  # it may take only the whole data set
            if n == len(y):
                raise
    nodes = ancestors([as_tensor(loss)])
    with_targets: set[Tensor] = set()  # the nodes that the targets or the weights have entered

    def origin(x: Array) -> str:
        if not getattr(x, "requires_grad", False):
            return "targets"
        return "both" if x in with_targets else "predictions"

    for node in nodes if n > 1 and n not in lengths else ():
        by_row = [x for x in node.inputs if np.shape(x)[:1] == (n,) and node.serial > start]
        origins = set(map(origin, by_row))
        if node.serial > getattr(outputs, "serial", 0) and origins - {"predictions"}:
            with_targets.add(node)
        # A pairwise loss sets like against like, as in s[:, None] − s.
        shapes = {np.shape(x) for x in by_row}
        if node.shape == (n, n) and shapes >= {(n, 1), (n,)} and len(origins) > 1:
            raise ValueError(
                "the loss sets a column of shape (n, 1) against a vector of shape (n,), which "
                "NumPy spreads to (n, n), so that each prediction meets every row's target. Use "
                ".ravel() on the column or, if all pairs are meant, vector[None, :]"
            )
    return nodes
