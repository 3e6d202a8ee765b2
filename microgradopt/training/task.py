"""What `fit` minimises: a model's loss on checked data."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import nn
from ..datasets.splitting import hold_out
from ..engine.boundary import value_of
from ..engine.modes import no_grad, using
from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..nn.columns import in_order, names_of
from ..nn.losses import residuals
from ..nn.module import is_layer, is_leaf, members
from .data import checked, checked_weights
from .scoring import LIBRARY_LOSSES, Loss, accuracy, choose_loss, kind_of, r_squared

ROWS_AT_ONCE = 8192  # predictions are made in pieces, so that memory does not grow with the data
COMPILED_ROWS = 4 * ROWS_AT_ONCE  # fewer would not repay compiling


class Task:
    """A model, a data set and a loss."""

    def __init__(
        self,
        model: nn.Module,
        X: ArrayLike,
        y: ArrayLike,
        loss: str | Loss | None,
        l2: float = 0.0,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        self.model, self.dtype = model, _dtype(model)
        self.l2 = wrap(np.asarray(l2, self.dtype))  # a Tensor: one compiled step serves any value
        self.has_l2 = l2 > 0
        self.columns, self.targets = model.columns_ or names_of(X), model.targets_ or names_of(y)
        self.set_data(X, y, sample_weight)
        with using(grad_enabled=True, evaluating=True):
            sample = model(self.X[:2])
        if not isinstance(sample, (Tensor, np.ndarray)):
            raise TypeError("the model must return one array: join its parts with np.concatenate")
        self.output_shape, is_weighted = sample.shape[1:], sample_weight is not None
        self.loss, self.metric, self.cut = choose_loss(loss, sample, self.y.value, is_weighted)
        self.has_library_loss = kind_of(self.loss) in LIBRARY_LOSSES
        self.is_library_code = self.has_library_loss and is_library_model(model)

    def objective(self, rows: Array = None) -> Array:
        """The loss on these rows, or on all of them, plus the L2 penalty."""
        X, y, w = self.batch(rows)
        loss = self.loss_of(self.model(X), y, w)
        if w is not None:  # a batch of heavy rows must count for more than one of light rows
            loss = loss * w.mean()
        return loss + self.penalty() if self.has_l2 else loss

    def penalty(self) -> Array:
        """½·l2·Σ weight²"""
        return self.l2 / 2 * sum((p * p).sum() for p in self.penalised())

    def residuals(self, rows: Array = None) -> list[Array]:
        """Blocks r such that ½‖r‖² is the objective, if the loss is the mean squared error."""
        X, y, w = self.batch(rows)
        errors = residuals(self.model(X), y)
        if w is not None:
            errors = errors * np.sqrt(w).reshape(-1, *[1] * (errors.ndim - 1))
        penalties = [p * np.sqrt(self.l2) for p in self.penalised()]
        return [errors * math.sqrt(2 / errors.size), *penalties]

    def batch(self, rows: Array) -> tuple[Tensor, Tensor, Tensor | None]:
        X, y, w = self.X, self.y, self.sample_weight
        return (X, y, w) if rows is None else (X[rows], y[rows], None if w is None else w[rows])

    def loss_of(self, outputs: Array, y: Array, w: Array) -> Array:
        return self.loss(outputs, y) if w is None else self.loss(outputs, y, sample_weight=w)

    def penalised(self) -> list[Tensor]:
        """The parameters that L2 applies to: all but the biases and a normalisation's scales."""
        found = members(self.model) if self.has_l2 else {}
        scales = {m.weight for m in found.values() if isinstance(m, nn.LayerNorm)}
        weights = [x for name, x in found.items() if is_leaf(x) and not name.endswith("bias")]
        return [x for x in weights if x.requires_grad and x not in scales]

    def measure(self) -> tuple[Array, Array]:
        """The loss, without dropout or L2, and the score."""
        outputs, y, w = outputs_of(self.model, self.X), self.y, self.sample_weight
        with no_grad():
            return self.loss_of(outputs, y, w), self.score(outputs, y, w)

    def score(self, outputs: Array, y: Array, w: Array) -> Array:
        if self.metric == "accuracy":
            return accuracy(outputs, y, w, self.cut or 0.0)
        return r_squared(outputs, y, w)

    def __len__(self) -> int:
        return len(self.y)

    def set_data(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> None:
        X = _as_inputs(self.model, in_order(X, self.columns), self.dtype)
        y = checked("y", in_order(y, self.targets if len(self.targets) > 1 else ()), self.dtype)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
        self.sample_weight: Tensor | None = None
        if sample_weight is not None:
            w = checked_weights(sample_weight, len(y))
            X, y, w = (X, y, w) if w.all() else (X[w > 0], y[w > 0], w[w > 0])
            self.sample_weight = wrap((w / w.mean()).astype(self.dtype))
        self.X, self.y = wrap(X), wrap(y)

    def on_rows(self, rows: np.ndarray) -> "Task":
        part = copy.copy(self)
        part.X, part.y, w = self.batch(rows)
        part.sample_weight = None if w is None else w / w.mean()
        return part


def split(task: Task, validation: Any, seed: int | None) -> tuple[Task, Task | None]:
    """The task to train on, and the one that is held out."""
    if isinstance(validation, (tuple, list)) and len(validation) in (2, 3):
        held_out = copy.copy(task)
        held_out.set_data(*validation)
        return task, held_out
    if validation is None or np.array_equal(validation, 0):
        return task, None
    if not isinstance(validation, (float, np.floating)) or not 0 < validation < 1 or len(task) < 2:
        raise ValueError(
            "validation is (X, y), (X, y, sample_weight), or a fraction between 0 and 1 of at "
            f"least two rows, not {validation!r} of {len(task)}"
        )
    training, held = hold_out(len(task), float(validation), seed)
    return task.on_rows(training), task.on_rows(held)


def predict(model: nn.Module, X: ArrayLike) -> np.ndarray:
    """The model's outputs as an array, without dropout and without a graph."""
    dtype = _dtype(model)
    inputs = wrap(_as_inputs(model, model.in_fitted_order(X), dtype))
    # The outputs of one piece could be a view of X, or of a weight.
    return np.array(outputs_of(model, inputs), copy=len(inputs) <= ROWS_AT_ONCE)


@using(grad_enabled=False, evaluating=True)
def outputs_of(model: nn.Module, X: Tensor, jit: bool | None = None) -> Array:
    jit = (len(X) >= COMPILED_ROWS if jit is None else jit) and is_library_model(model)
    forward = jitted(model) if jit else model
    if len(X) <= ROWS_AT_ONCE:
        return forward(X)
    pieces = []
    for start in range(0, len(X), ROWS_AT_ONCE):
        # So that one program serves any number of rows, its last piece overlaps the one before.
        overlap = max(start + ROWS_AT_ONCE - len(X), 0) if jit else 0
        pieces.append(value_of(forward(X[start - overlap : start + ROWS_AT_ONCE]))[overlap:])
    return np.concatenate(pieces)


def jitted(function: Callable[..., Any], backend: str | None = None) -> Callable[..., Any]:
    from ..compiler import Jitted  # only now: the compiler is slow to import

    return Jitted(function, backend)


def is_library_model(model: nn.Module) -> bool:
    """Is it made of our own layers alone? Only those are known to be safe to compile unasked."""
    return is_layer(model) and all(map(is_library_model, getattr(model, "layers", ())))


def _as_inputs(model: nn.Module, X: ArrayLike, dtype: np.dtype) -> np.ndarray:
    """Our layers take rows of floats, but for an Embedding. A user's Module may want anything."""
    X, first = checked("X", X, dtype), model
    while isinstance(first, nn.Sequential) and len(first):
        first = first[0]
    if isinstance(first, nn.Embedding):
        first(np.array([X.min(), X.max()]))  # it refuses a code that it has no row for
    elif is_library_model(model):
        X = (X[:, None] if X.ndim == 1 else X).astype(dtype, copy=False)
    return X


def _dtype(model: nn.Module) -> np.dtype:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model must be an nn.Module, not {type(model).__name__}")
    weights = model.named_parameters() or model.named_tensors()  # they may all be frozen
    return next((w.dtype for w in weights.values() if w.dtype.kind == "f"), np.dtype(np.float64))
