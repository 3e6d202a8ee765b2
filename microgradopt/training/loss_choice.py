"""Which loss suits a model and its targets, how it is scored, and where it cuts a lone output."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..engine.boundary import value_of
from ..engine.modes import using
from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..nn.losses import LOSSES
from .spreading import on_few_rows

Loss = Callable[..., Array]  # of (prediction, target)
OF_LOGITS = (nn.cross_entropy, nn.binary_cross_entropy)


def choose_loss(
    loss: str | Loss | None, sample: Array, y: Tensor, is_weighted: bool
) -> tuple[Loss, str, float | None]:
    """The loss; "accuracy" or "r2"; and the output above which the greater label is meant.

    `sample` is the model's outputs for some rows, with their graph.
    """
    shape, targets, is_squashed = np.shape(sample)[1:], y.value, _are_probabilities(sample)
    is_single, low, high = shape in ((), (1,)), targets.min(), targets.max()
    if is_single:
        has_labels = targets.dtype.kind == "i" and low >= 0 and high <= 1
    else:
        has_labels = targets.size == len(y) and bool(np.all(targets == np.floor(targets)))
    if loss is None:
        loss = nn.mse if not has_labels else log_loss if is_squashed else OF_LOGITS[is_single]
    elif not callable(loss):
        name = str(loss).lower().replace("-", "_")
        if name not in LOSSES:
            raise ValueError(f"unknown loss {loss!r}: pass a function or one of {list(LOSSES)}")
        loss = LOSSES[name]
    kind, is_own = getattr(loss, "func", loss), not is_library_loss(loss)
    if is_squashed and kind in OF_LOGITS:
        raise ValueError(
            f"the model ends in a sigmoid or a softmax, and {kind.__name__} would apply another: "
            "end the model with a Linear, or leave the choice of loss to fit"
        )
    if is_weighted and is_own:
        _require_weights(loss)

    if kind in (*OF_LOGITS, log_loss):
        return loss, "accuracy", (0.5 if is_squashed else 0.0) if is_single else None
    if is_single and low < high and np.all((targets == low) | (targets == high)):
        cut = 0.5 if is_squashed else float(low + high) / 2
        if is_own and not is_squashed:
            cut = _cut_of(loss, sample, y, is_weighted)
        return loss, "accuracy" if (low, high) in ((0, 1), (-1, 1)) else "r2", cut
    are_classes = is_own and has_labels and not is_single and low >= 0 and high < shape[-1]
    return loss, "accuracy" if are_classes else "r2", None


def log_loss(probabilities: Array, labels: Array, **weights: Array) -> Array:
    """The cross-entropy of a model that ends in its own sigmoid or softmax."""
    limits = np.finfo(probabilities.dtype)
    p = np.clip(probabilities, limits.tiny, 1 - limits.epsneg)
    if p.size == labels.size:
        return nn.binary_cross_entropy(np.log(p) - np.log1p(-p), labels, **weights)
    return nn.cross_entropy(np.log(p), labels, **weights)


def is_library_loss(loss: Loss) -> bool:
    return getattr(loss, "func", loss) in (*LOSSES.values(), log_loss)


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


def _require_weights(loss: Loss) -> None:
    try:
        inspect.signature(loss).bind(None, None, sample_weight=None)
    except TypeError:
        raise TypeError(
            "sample_weight is passed on to the loss, so yours must take it: write "
            "loss(prediction, target, sample_weight), which returns the weighted mean"
        ) from None


def _cut_of(loss: Loss, sample: Array, y: Tensor, is_weighted: bool) -> float:
    """Halfway between the outputs that the loss likes best for each of y's two labels.

    That is 0 for a hinge or a logit, and ½ for a probability or a squared error from 0 and 1.
    """
    low, high = y.value.min(), y.value.max()
    far = 4 * max(-low, high)
    outputs = np.array(sorted({0, 1 / 64, 63 / 64, 1, -1, low, high, far, -far}, key=abs))

    def losses_on(rows: int) -> np.ndarray:
        w = {"sample_weight": wrap(np.ones(rows))} if is_weighted else {}
        labels = [wrap(np.full_like(y.value[:rows], label)) for label in (low, high)]
        predictions = [wrap(np.full((rows, *sample.shape[1:]), z)) for z in outputs]
        with np.errstate(all="ignore"), using(grad_enabled=False):
            return np.array([[np.sum(loss(p, t, **w)).item() for t in labels] for p in predictions])

    try:
        _, losses = on_few_rows(losses_on, 2, len(y))
        allowed = np.isfinite(losses).all(1)
        halfway = outputs[allowed][losses[allowed].argmin(0)].mean()
    except (ValueError, IndexError, ArithmeticError):  # it needs both labels at once, to rank them
        return 0.0
    return float(min([0, 0.5, (low + high) / 2], key=lambda cut: abs(cut - halfway)))
