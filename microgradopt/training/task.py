"""What `fit` minimises: a model's loss on checked data. And how a model is scored."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .. import nn
from ..engine import no_grad
from ..engine.ops import Array
from ..engine.tensor import Tensor, value_of, wrap
from ..nn.losses import LOSSES, residuals

Loss = Callable[[Array, Array], Array]
ROWS_AT_ONCE = 8192  # predictions are made in pieces, so that memory does not grow with the data


class Score(NamedTuple):
    loss: float
    score: float  # accuracy for a classifier, and otherwise R²


class Task:
    """A model, a data set and a loss."""

    def __init__(
        self, model: nn.Module, X: Array, y: Array, loss: str | Loss | None, l2: float = 0.0
    ) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"the model must be an nn.Module, not {type(model).__name__}")
        dtype = _dtype(model)
        X, y = _checked("X", X, dtype), _checked("y", y, dtype)
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} rows but y has {len(y)}")
        self.model, self.l2 = model, l2
        self.X, self.y = wrap(_as_inputs(model, X, dtype)), wrap(y)
        outputs = predict(model, self.X.value[:2]).shape[1:]
        self.loss = _choose_loss(loss, y, outputs)
        kind = self.loss.func if isinstance(self.loss, partial) else self.loss
        self.has_library_loss = kind in LOSSES.values()
        self.is_library_code = self.has_library_loss and is_library_model(model)
        if self.has_library_loss:  # a bad label shows now, before any weight has changed
            for start in range(0, len(y), ROWS_AT_ONCE):
                rows = y[start : start + ROWS_AT_ONCE]
                self.loss(np.zeros((len(rows), *outputs), dtype), rows)
        has_labels = kind in (nn.cross_entropy, nn.binary_cross_entropy) or (
            not self.has_library_loss and _looks_like_labels(y, outputs)
        )
        self.metric = "accuracy" if has_labels else "r2"

    def __len__(self) -> int:
        return len(self.y)

    def on_rows(self, rows: Array) -> "Task":
        part = copy.copy(self)
        part.X, part.y = self.X[rows], self.y[rows]
        return part

    def penalised(self) -> list[Tensor]:
        """The parameters that L2 applies to: all but the biases."""
        named = self.model.named_parameters()
        return [p for name, p in named.items() if not name.endswith("bias")] if self.l2 else []

    def objective(self, rows: Array = None) -> Array:
        """The loss on these rows, or on all of them, plus ½·l2·Σ weight²."""
        X, y = (self.X, self.y) if rows is None else (self.X[rows], self.y[rows])
        loss = self.loss(self.model(X), y)
        if self.l2:
            loss = loss + self.l2 / 2 * sum((w * w).sum() for w in self.penalised())
        return loss

    def measure(self) -> tuple[Array, Array]:
        """The loss, without dropout or L2, and the score."""
        with no_grad():
            predictions = _in_pieces(self.model, self.X)
            score = _accuracy if self.metric == "accuracy" else _r_squared
            return self.loss(predictions, self.y), score(predictions, self.y)


def predict(model: nn.Module, X: Array) -> Array:
    """The model's outputs as an array, without dropout and without a graph."""
    dtype = _dtype(model)
    with no_grad():
        return np.array(_in_pieces(model, wrap(_as_inputs(model, _checked("X", X, dtype), dtype))))


def evaluate(model: nn.Module, X: Array, y: Array, loss: str | Loss | None = None) -> Score:
    """The model's loss on this data, and its accuracy or, for a regression, R²."""
    return Score(*map(float, Task(model, X, y, loss).measure()))


def is_library_model(model: nn.Module) -> bool:
    """Is it made of our own layers alone? Only those are known to be safe to compile unasked."""
    return all(
        type(module).__module__ == nn.Linear.__module__
        and "forward" not in vars(module)
        and all(isinstance(layer, nn.Module) for layer in getattr(module, "layers", ()))
        for module in model.named_modules().values()
    )


def is_library_code(task: Task, optimizer: object) -> bool:
    """Are the model, the loss and the optimizer all our own?"""
    is_ours = type(optimizer).__module__.startswith("microgradopt.")
    return is_ours and task.is_library_code


def _in_pieces(model: nn.Module, X: Tensor) -> Array:
    with model.in_mode(training=False):
        if len(X) <= ROWS_AT_ONCE:
            return model(X)
        starts = range(0, len(X), ROWS_AT_ONCE)
        return np.concatenate([model(X[start : start + ROWS_AT_ONCE]) for start in starts])


def _dtype(model: nn.Module) -> np.dtype[Any]:
    return next((p.dtype for p in model.parameters()), np.dtype(np.float64))


def _checked(name: str, data: Array, dtype: np.dtype[Any]) -> Array:
    """The data as one block of finite numbers. Floats take the model's dtype; integers stay."""
    array = np.asarray(value_of(data))
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has no rows of data: its shape is {array.shape}")
    if isinstance(data, np.ndarray) and np.any(getattr(data, "mask", False)):
        raise ValueError(f"{name} has masked values: fill or drop them")
    if array.dtype.kind in "biu":
        return np.ascontiguousarray(array, np.int64)
    if array.dtype.kind not in "fO" or isinstance(array.flat[0], str):
        raise ValueError(
            f"{name} must hold real numbers, not values such as {array.flat[0]!r}: "
            f"number categories with np.unique({name}, return_inverse=True)"
        )
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, dtype)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(
            f"{name} has a NaN or an infinity (as {dtype}) in row {row}: fill or drop it"
        )
    return array


def _as_inputs(model: nn.Module, X: Array, dtype: np.dtype[Any]) -> Array:
    """Our layers take rows of floats. A user's own Module may want integers, or a vector."""
    if not is_library_model(model):
        return X
    return (X[:, None] if X.ndim == 1 else X).astype(dtype, copy=False)


def _looks_like_labels(y: Array, outputs: tuple[int, ...]) -> bool:
    if outputs not in ((), (1,)):
        return bool(y.size == len(y) and (y.dtype.kind == "i" or np.all(y == np.floor(y))))
    return bool(y.dtype.kind == "i" and y.min() >= 0 and y.max() <= 1)


def _choose_loss(loss: str | Loss | None, y: Array, outputs: tuple[int, ...]) -> Loss:
    if callable(loss):
        return loss
    if loss is None:
        if not _looks_like_labels(y, outputs):
            return nn.mse
        return nn.binary_cross_entropy if outputs in ((), (1,)) else nn.cross_entropy
    name = str(loss).lower().replace("-", "_")
    if name not in LOSSES:
        raise ValueError(f"unknown loss {loss!r}: pass a function or one of {', '.join(LOSSES)}")
    return LOSSES[name]


def _accuracy(logits: Array, y: Array) -> Array:
    if logits.size == y.size:  # one logit for each yes-or-no answer
        return np.mean((logits.ravel() > 0) == (y.ravel() > 0.5))
    return np.mean(np.argmax(logits, -1).ravel() == y.ravel())


def _r_squared(predictions: Array, y: Array) -> Array:
    """1 − (squared error)/(squared error of the mean). Undefined, so NaN, for a constant target."""
    if predictions.size != y.size:  # a loss of the user's own, with another idea of a target
        return np.nan
    error = np.sum(residuals(predictions, y.reshape(predictions.shape)) ** 2)
    spread = np.sum((y - np.mean(y, 0)) ** 2)
    return 1 - error / np.where(spread > 0, spread, np.nan)
