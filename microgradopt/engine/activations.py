"""Functions that networks need and NumPy lacks. Each takes arrays or Tensors."""

import math
from typing import Any

import numpy as np

from . import ops
from .numpy_api.dispatch import arraylike, axes_of
from .ops import Array


def _real(x: Array) -> Array:
    """Whole numbers as floats: negated or cubed as they are, they could wrap around."""
    x = arraylike(x)
    return x.astype(float) if x.dtype.kind in "biu" else x


def relu(x: Array) -> Array:
    """max(x, 0). The derivative at 0 is 0."""
    return ops.relu(arraylike(x))


def leaky_relu(x: Array, slope: float = 0.01) -> Array:
    """x where it is positive, slope·x elsewhere."""
    x = arraylike(x)
    return ops.where(x > 0, x, slope * x)


def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ)."""
    return ops.sigmoid(_real(x))


def softplus(x: Array) -> Array:
    """ln(1 + eˣ)."""
    return ops.softplus(_real(x))


def gelu(x: Array) -> Array:
    """½x(1 + tanh(√(2/π)(x + 0.044715x³))), the tanh form of Hendrycks and Gimpel (2016)."""
    x = _real(x)
    return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


def log_softmax(x: Array, axis: Any = -1) -> Array:
    """x − ln Σ eˣ along the axis."""
    x = _real(x)
    return ops.log_softmax(x, axis=axes_of(x, axis))


def softmax(x: Array, axis: Any = -1) -> Array:
    """eˣ / Σ eˣ along the axis."""
    return ops.exp(log_softmax(x, axis))


def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """ln Σ eˣ along the axis, or over everything."""
    x = _real(x)
    # Any shift gives the same answer, so it needs no derivative. This one keeps exp in range.
    largest = np.max(ops.detach(x), axis, keepdims=True)
    shift = np.where(np.isfinite(largest), largest, 0)
    with np.errstate(divide="ignore"):
        result = np.log(np.sum(np.exp(x - shift), axis, keepdims=True)) + shift
    return result if keepdims else np.squeeze(result, axes_of(x, axis))[()]
