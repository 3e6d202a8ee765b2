"""What the files of this package share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..ops import Array, Axes
from ..tensor import NUMPY_FUNCTIONS, Tensor

F = TypeVar("F", bound=Callable[..., Any])


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[F], F]:
    """Use the decorated function whenever one of these NumPy functions is given a Tensor."""

    def register(function: F) -> F:
        NUMPY_FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def arraylike(x: Any) -> Array:
    """A Tensor or an array, from either of them, a number or a list."""
    if isinstance(x, Tensor):
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(item, Tensor) for item in x):
        return np.stack(x)
    return np.asarray(x)


def axes_of(x: Array, axis: Any) -> Axes:
    """An `axis` argument as a tuple of non-negative axes; None means all of them."""
    return tuple(range(x.ndim)) if axis is None else tuple(normalize_axis_tuple(axis, x.ndim))
