"""Functions that networks need and NumPy lacks. Each takes arrays or Tensors."""

import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

import numpy as np

from . import ops
from .boundary import Exits
from .habits import explains_keywords
from .marks import marked
from .numpy_api.arguments import arraylike, axes_of, floats, reduced_shape
from .ops import Array

P = ParamSpec("P")
T = TypeVar("T", bound=Exits)


class Activation(Protocol[P]):
    """To a type checker: a function that returns a Tensor for a Tensor."""

    @overload
    def __call__(self, x: T, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, x: Array, *args: P.args, **kwargs: P.kwargs) -> Array: ...


def _activation(function: Callable[Concatenate[Array, P], Array]) -> Activation[P]:
    return cast(Activation[P], explains_keywords(function))


@_activation
def relu(x: Array) -> Array:
    """max(x, 0). The derivative at 0 is 0."""
    return ops.relu(arraylike(x))


@_activation
@marked
def leaky_relu(x: Array, slope: float = 0.01) -> Array:
    """x where it is positive, slope·x elsewhere."""
    x = arraylike(x)
    return ops.where(x > 0, x, slope * x)


@_activation
def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ)."""
    return ops.sigmoid(floats(x))


@_activation
def softplus(x: Array) -> Array:
    """ln(1 + eˣ)."""
    return ops.softplus(floats(x))


@_activation
@marked
def gelu(x: Array) -> Array:
    """½x(1 + tanh(√(2/π)(x + 0.044715x³))), the tanh form of Hendrycks and Gimpel (2016)."""
    x = floats(x)
    return 0.5 * x * (1 + ops.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))))


@_activation
def log_softmax(x: Array, axis: Any = -1) -> Array:
    """x − ln Σ eˣ along the axis."""
    x = floats(x)
    return ops.log_softmax(x, axis=axes_of(x, axis))


@_activation
@marked
def softmax(x: Array, axis: Any = -1) -> Array:
    """eˣ / Σ eˣ along the axis."""
    return ops.exp(log_softmax(x, axis))


@_activation
@marked
def logsumexp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    """ln Σ eˣ along the axis, or over everything."""
    x = floats(x)
    # Any shift gives the same answer, so it needs no derivative. This one keeps exp in range.
    largest = np.max(ops.detach(x), axis, keepdims=True)
    total = np.sum(np.exp(x - np.where(np.isfinite(largest), largest, 0)), axis, keepdims=True)
    # Where every x is −∞, so is the largest. The slope of ln 0 must not turn their 0 into NaN.
    result = np.log(np.where(total == 0, 1, total)) + largest
    return result.reshape(reduced_shape(x, axis, keepdims))[()]
