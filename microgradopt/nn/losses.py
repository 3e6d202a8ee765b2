"""Losses. Each compares a prediction with its target and returns the mean over the rows.

With `sample_weight`, one number w for each row, the mean is Σ w·loss / Σ w. The annotations are
for a model's outputs, which give a Tensor; plain arrays give a NumPy number.
"""

from collections.abc import Callable

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.marks import marked
from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..engine.tracing.recording import lift


def _matched(prediction: Array, target: Array) -> tuple[Array, Array]:
    """The two in one shape and dtype. A column and a vector pair row for row: never n × n."""
    prediction, target = lift(prediction), lift(target)
    if target.shape != prediction.shape:
        if prediction.shape != (*target.shape, 1) and target.shape != (*prediction.shape, 1):
            raise ValueError(
                f"the prediction has shape {prediction.shape} but the target {target.shape}: "
                "the model needs one output for each column of the target"
            )
        target = target.reshape(prediction.shape)
    if prediction.size == 0:
        raise ValueError("a loss needs at least one row")
    dtype = np.result_type(prediction, 1.0)
    return prediction, target if target.dtype == dtype else target.astype(dtype)


def _sum_over(x: Array, count: Array) -> Tensor:
    """Σx / count."""
    mean: Tensor = ops.total(x, axis=tuple(range(x.ndim)), keepdims=False) / count
    return mean


def _mean(losses: Array, sample_weight: Array) -> Tensor:
    if sample_weight is None:
        return _sum_over(losses, losses.size)
    w = _row_weights(sample_weight, losses)
    return _sum_over(w * losses, _total_weight(w) * (losses.size // w.size))


def _total_weight(w: Array) -> Array:
    return ops.where(w.sum() == 0, 1, w.sum())  # so rows that all weigh nothing have the loss 0


def _weights(name: str, given: Array, count: int, dtype: np.dtype) -> Array:
    weights = lift(given).astype(dtype)
    if weights.shape != (count,):
        raise ValueError(f"{name} needs {count} weights here, not shape {weights.shape}")
    message = f"{name} must be finite and not negative"
    bookkeeping.forbid(~((weights >= 0) & (weights < np.inf)), error=ValueError, message=message)
    return weights


def _row_weights(sample_weight: Array, like: Array) -> Array:
    w = _weights("sample_weight", sample_weight, len(like), like.dtype)
    return w.reshape(len(like), *[1] * (like.ndim - 1))


def residuals(prediction: Array, target: Array) -> Array:
    """prediction − target, row for row."""
    prediction, target = _matched(prediction, target)
    return prediction - target


@marked
def mse(prediction: Array, target: Array, *, sample_weight: Array = None) -> Tensor:
    """Mean squared error: mean (prediction − target)²."""
    return _mean(residuals(prediction, target) ** 2, sample_weight)


@marked
def mae(prediction: Array, target: Array, *, sample_weight: Array = None) -> Tensor:
    """Mean absolute error: mean |prediction − target|."""
    return _mean(abs(residuals(prediction, target)), sample_weight)


@marked
def huber(
    prediction: Array, target: Array, delta: float = 1.0, *, sample_weight: Array = None
) -> Tensor:
    """The mean of ½r² where the residual r is within ±δ, and of δ(|r| − ½δ) beyond."""
    if not delta > 0:
        raise ValueError(f"huber's delta must be positive, not {delta}")
    r = residuals(prediction, target)
    clipped = np.clip(r, -float(delta), float(delta))
    return _mean(clipped * (r - clipped / 2), sample_weight)


@marked
def binary_cross_entropy(logits: Array, target: Array, *, sample_weight: Array = None) -> Tensor:
    """−mean [t·ln p + (1 − t)·ln(1 − p)], with p = sigmoid(z), as softplus(z) − t·z."""
    z, t = _matched(logits, target)
    message = "binary cross-entropy needs targets from 0 to 1"
    bookkeeping.forbid(~((t >= 0) & (t <= 1)), error=ValueError, message=message)
    return _mean(ops.softplus(z) - t * z, sample_weight)


@marked
def cross_entropy(
    logits: Array, labels: Array, class_weights: Array = None, *, sample_weight: Array = None
) -> Tensor:
    """−mean ln softmax(logits)[label], for logits of shape (rows, classes) and labels 0, 1, 2, ...

    With `class_weights`, one for each class, the mean weighs each row by its label's weight.
    """
    logits, labels = lift(logits), lift(labels)
    if logits.ndim == 0 or labels.shape not in (logits.shape[:-1], (*logits.shape[:-1], 1)):
        raise ValueError(
            f"logits of shape {logits.shape} need one label a row, but got shape {labels.shape} "
            "(for one-hot rows, take argmax first)"
        )
    if labels.size == 0:
        raise ValueError("a loss needs at least one row")
    classes = logits.shape[-1]
    labels = labels.reshape(*logits.shape[:-1], 1)
    message = f"with {classes} outputs, labels must be whole numbers from 0 to {classes - 1}"
    require_codes(labels, classes, message)
    is_label = labels == np.arange(classes)
    log_p = ops.log_softmax(logits, axis=(logits.ndim - 1,))
    picked = ops.where(is_label, log_p, 0)  # a product would make 0·(−∞) of an impossible class
    if class_weights is None and sample_weight is None:
        return _sum_over(picked, -labels.size)

    w = is_label.astype(log_p.dtype)
    if class_weights is not None:
        w = w * _weights("class_weights", class_weights, classes, log_p.dtype)
    if sample_weight is not None:
        w = w * _row_weights(sample_weight, log_p)
    return _sum_over(w * picked, -_total_weight(w))


def require_codes(labels: Array, classes: int, message: str) -> None:
    """Each must be one of 0, 1, ..., classes − 1."""
    if labels.dtype.kind not in "biuf":
        raise ValueError(f"{message}: number them with np.unique(y, return_inverse=True)")
    wrong = (labels < 0) | (labels >= classes)
    if labels.dtype.kind == "f":
        wrong = wrong | (labels != np.floor(labels))
    bookkeeping.forbid(wrong, error=ValueError, message=message)


LOSSES: dict[str, Callable[..., Array]] = {
    loss.__name__: loss for loss in (mse, mae, huber, cross_entropy, binary_cross_entropy)
}
