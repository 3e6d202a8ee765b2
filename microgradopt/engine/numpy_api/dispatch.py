"""How a call of a NumPy function finds its version for Tensors, and what those versions share."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..boundary import Exits, is_tracked, plain
from ..ops import Array, Axes
from ..trees import tree_map

F = TypeVar("F", bound=Callable[..., Any])

# What `np.something(tensor)` does. The files of this package fill it in.
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Array]] = {}


def array_ufunc(_: Array, ufunc: np.ufunc, method: str, *inputs: Array, **options: Any) -> Any:
    if method == "__call__" and not options:
        return (NUMPY_FUNCTIONS.get(ufunc) or on_constants(ufunc))(*inputs)
    if any(map(is_tracked, inputs)):
        raise TypeError(
            f"np.{ufunc.__name__} is differentiated only in a plain call: no out=, "
            "where= or .reduce. For `array += tensor`, write `array = array + tensor`"
        )
    return on_constants(getattr(ufunc, method))(*inputs, **options)


def array_function(_: Array, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    return (NUMPY_FUNCTIONS.get(function) or on_constants(function))(*args, **kwargs)


def on_constants(function: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy function with no derivative here is still good for Tensors that need none."""

    def unwrap(x: Any) -> Any:
        if is_tracked(x):
            raise TypeError(
                f"np.{function.__name__} has no derivative here: write it with other functions, "
                "give it one with mg.Op, or pass t.data if a constant is meant"
            )
        if not isinstance(x, Exits):
            return x
        value = x.known_value(f"np.{function.__name__}")
        return value if x.op is None else np.broadcast_to(value, value.shape)  # as in `data`

    return lambda *args, **kwargs: function(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))


def implements(*numpy_functions: Callable[..., Any]) -> Callable[[F], F]:
    """Use the decorated function whenever one of these NumPy functions is given a Tensor."""

    def register(function: F) -> F:
        NUMPY_FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def arraylike(x: Any) -> Array:
    """A Tensor or an array, from either of them, a number or a list."""
    if isinstance(x, Exits) or type(x) is np.ndarray:
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(item, Exits) for item in x):
        return np.stack(x)
    return plain(x)


def axes_of(x: Array, axis: Any) -> Axes:
    """An `axis` argument as a tuple of non-negative axes; None means all of them."""
    return tuple(range(x.ndim)) if axis is None else tuple(normalize_axis_tuple(axis, x.ndim))
