"""Accuracy and R², for arrays and Tensors alike."""

import numpy as np

from ..engine.ops import Array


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
