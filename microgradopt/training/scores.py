"""Accuracy and R², for arrays and Tensors alike."""

import numpy as np

from ..engine.ops import Array


def accuracy(outputs: Array, y: Array, sample_weight: Array = None, cut: float = 0.0) -> Array:
    """The share of right answers: the largest of a row's outputs, or a lone one above the cut."""
    if outputs.size == y.size:
        is_right = (outputs.reshape(y.shape) > cut) == (y > 0.5)
    else:
        is_right = np.argmax(outputs, -1).reshape(y.shape) == y
    return np.mean(_mean_row(is_right, sample_weight))


def r_squared(predictions: Array, y: Array, sample_weight: Array = None) -> Array:
    """1 − (squared error)/(squared error of the mean). Undefined, so NaN, for a constant target."""
    if predictions.size != y.size:  # a loss of the user's own, with another idea of a target
        return np.nan
    error = np.sum(_mean_row((predictions.reshape(y.shape) - y) ** 2, sample_weight))
    shifted = y.astype(np.float64) - y[0]  # exactly 0 if y is constant, however a mean rounds
    spread = np.sum(_mean_row((shifted - _mean_row(shifted, sample_weight)) ** 2, sample_weight))
    return 1 - error / np.where(spread > 0, spread, np.nan)


def _mean_row(values: Array, weights: Array) -> Array:
    rows = values.reshape(len(values), -1)
    mean = np.mean(rows, 0) if weights is None else weights @ (1.0 * rows) / np.sum(weights)
    return mean.reshape(values.shape[1:])
