"""Which loss suits a model and its targets, and the score beside it: accuracy or R²."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..engine.boundary import value_of
from ..engine.modes import no_grad
from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..nn.losses import LOSSES
from .data import on_few_rows

Loss = Callable[..., Array]  # of (prediction, target)


def accuracy(outputs: Array, y: Array, sample_weight: Array = None, cut: float = 0.0) -> Array:
    """The share of right answers: the largest of a row's outputs, or a lone one above the cut."""
    if outputs.size == y.size:
        is_right = (outputs.reshape(y.shape) > cut) == (y > 0.5)
    else:
        is_right = np.argmax(outputs, -1).reshape(y.shape) == y
    return _mean(is_right, sample_weight)


def r_squared(predictions: Array, y: Array, sample_weight: Array = None) -> Array:
    """1 − (squared error)/(squared error of the mean). Undefined, so NaN, for a constant target."""
    if predictions.size != y.size:  # a loss of the user's own, with another idea of a target
        return np.nan
    error = _mean((predictions.reshape(y.shape) - y) ** 2, sample_weight)
    shifted = y.astype(np.float64) - y[0]  # exactly 0 if y is constant, however a mean rounds
    spread = _mean((shifted - _mean(shifted, sample_weight, axis=0)) ** 2, sample_weight)
    return 1 - error / np.where(spread > 0, spread, np.nan)


def _mean(values: Array, weights: Array, axis: int | None = None) -> Array:
    if weights is None:
        return values.mean(axis)
    w = weights.astype(np.float64).reshape(-1, *[1] * (values.ndim - 1))
    return (w * values).mean(axis) / w.mean()


def log_loss(probabilities: Array, labels: Array, **weights: Array) -> Array:
    """The cross-entropy of a model that ends in its own sigmoid or softmax."""
    limits = np.finfo(probabilities.dtype)
    p = np.clip(probabilities, limits.tiny, 1 - limits.epsneg)
    if p.size == labels.size:
        return nn.binary_cross_entropy(np.log(p) - np.log1p(-p), labels, **weights)
    return nn.cross_entropy(np.log(p), labels, **weights)


CROSS_ENTROPIES = (nn.cross_entropy, nn.binary_cross_entropy, log_loss)
LIBRARY_LOSSES = (*LOSSES.values(), log_loss)


def kind_of(loss: Loss) -> Loss:
    """The loss without any settings that `functools.partial` gave it."""
    return getattr(loss, "func", loss)


def choose_loss(
    loss: str | Loss | None, sample: Array, y: np.ndarray, is_weighted: bool
) -> tuple[Loss, str, float | None]:
    """The loss; "accuracy" or "r2"; and the output above which the greater label is meant.

    `sample` is the model's outputs for some rows, with their graph.
    """
    is_single, is_squashed = sample.shape[1:] in ((), (1,)), _are_probabilities(sample)
    low, high = y.min(), y.max()
    if is_single:
        has_labels = y.dtype.kind == "i" and low >= 0 and high <= 1
    else:
        has_labels = y.size == len(y) and bool(np.all(y == np.floor(y)))
    if loss is None:
        of_logits = nn.binary_cross_entropy if is_single else nn.cross_entropy
        loss = nn.mse if not has_labels else log_loss if is_squashed else of_logits
    elif not callable(loss):
        name = str(loss).lower().replace("-", "_")
        if name not in LOSSES:
            raise ValueError(f"unknown loss {loss!r}: pass a function or one of {list(LOSSES)}")
        loss = LOSSES[name]

    kind = kind_of(loss)
    if is_weighted and not _takes_weights(loss):
        raise TypeError(
            "sample_weight is passed on to the loss, so yours must take it: write "
            "loss(prediction, target, sample_weight), which returns the weighted mean"
        )
    if kind in CROSS_ENTROPIES:
        if is_squashed and kind is not log_loss:
            raise ValueError(
                f"the model ends in a sigmoid or a softmax, and {kind.__name__} would apply "
                "another: end the model with a Linear, or leave the choice of loss to fit"
            )
        return loss, "accuracy", (0.5 if is_squashed else 0.0) if is_single else None
    is_own = kind not in LIBRARY_LOSSES
    if is_single and low < high and np.all((y == low) | (y == high)):
        cut = 0.5 if is_squashed else float(low + high) / 2
        if is_own and not is_squashed:
            cut = _cut_of(loss, sample, y, is_weighted)
        return loss, "accuracy" if (low, high) in ((0, 1), (-1, 1)) else "r2", cut
    are_classes = is_own and has_labels and not is_single and low >= 0 and high < sample.shape[-1]
    return loss, "accuracy" if are_classes else "r2", None


def _takes_weights(loss: Loss) -> bool:
    parameters = inspect.signature(loss).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


def _are_probabilities(outputs: Any) -> bool:
    """Were they made by a sigmoid, perhaps written out as 1 / (1 + …), or by a softmax?"""
    if not isinstance(outputs, Tensor) or outputs.op is None:
        return False
    if outputs.op.name in ("reshape", "index", "transpose", "astype", "clip"):
        return _are_probabilities(outputs.inputs[0])
    p, first = outputs.value, value_of(outputs.inputs[0])
    if outputs.op.name == "divide" and np.ndim(first) == 0:
        return bool(first == 1 and np.all((p >= 0) & (p <= 1)))
    is_normalised = outputs.op.name in ("exp", "divide") and np.shape(p)[-1:] > (1,)
    return outputs.op.name in ("sigmoid", "expit") or (is_normalised and np.allclose(p.sum(-1), 1))


@no_grad()
@np.errstate(all="ignore")
def _cut_of(loss: Loss, sample: Array, y: np.ndarray, is_weighted: bool) -> float:
    """Halfway between the outputs that the loss likes best for each of y's two labels.

    That is 0 for a hinge or a logit, and ½ for a probability or a squared error from 0 and 1.
    """
    low, high = y.min(), y.max()
    far = 4 * max(-low, high)
    outputs = np.array(sorted({0, 1 / 64, 63 / 64, 1, -1, low, high, far, -far}, key=abs))

    def losses_on(rows: int) -> np.ndarray:
        w = {"sample_weight": wrap(np.ones(rows))} if is_weighted else {}
        labels = [wrap(np.full_like(y[:rows], label)) for label in (low, high)]
        predictions = [wrap(np.full((rows, *sample.shape[1:]), z)) for z in outputs]
        return np.array([[np.sum(loss(p, t, **w)).item() for t in labels] for p in predictions])

    try:
        losses = on_few_rows(losses_on, 2, len(y))
        allowed = np.isfinite(losses).all(1)
        halfway = outputs[allowed][losses[allowed].argmin(0)].mean()
    except (ValueError, IndexError, ArithmeticError):  # it needs both labels at once, to rank them
        return 0.0
    return float(min([0, 0.5, (low + high) / 2], key=lambda cut: abs(cut - halfway)))
