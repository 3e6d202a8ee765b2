"""Reading the arguments of NumPy's functions."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..boundary import Exits, is_tracked, plain
from ..ops import Array, Axes
from ..trees import leaves, tree_map

Function: TypeAlias = Callable[..., Any]


def by_name(module: Any, *versions: Function) -> dict[Any, Function]:
    """A table in which each version stands for the module's function of the same name."""
    return {getattr(module, version.__name__): version for version in versions}


def require(is_handled: Any, otherwise: str) -> None:
    """Any other call is NumPy's: to run on constants, to find wrong, or else to be refused."""
    if not is_handled:
        raise NotImplementedError(otherwise)


def arraylike(x: Any) -> Array:
    """A Tensor or an array, from either of them, a number or nested lists."""
    if isinstance(x, Exits) or type(x) is np.ndarray:
        return x
    if isinstance(x, (list, tuple)) and any(isinstance(item, Exits) for item in leaves(x)):
        return np.stack([arraylike(item) for item in x])
    return plain(x)


def operand(x: Any) -> Array:
    """The same, but a Python number stays one, to take on the dtype of what it meets."""
    return x if type(x) in (int, float) else arraylike(x)


def floats(x: Any) -> Array:
    """Whole numbers as float64: negated or squared as they are, they could wrap around."""
    x = arraylike(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def truth(x: Any) -> Array:
    x = arraylike(x)
    return x if x.dtype == bool else x != 0


def cast(x: Array, dtype: Any) -> Array:
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def constants(tree: Any, purpose: str) -> Any:
    """The values of the Tensors among these arguments, none of which may need a gradient."""

    def constant(x: Any) -> Any:
        require(not is_tracked(x), "an option that requires grad")
        if isinstance(x, Exits):
            value = x.known_value(purpose)
            return np.broadcast_to(value, value.shape) if x.op else value  # a node's is read-only
        return plain(x) if isinstance(x, np.ndarray) else x

    return tree_map(constant, tree)


def axes_of(x: Array, axis: Any) -> Axes:
    """An `axis` argument as a tuple of non-negative axes; None means all of them."""
    ndim = x.ndim
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim or 1),)[:ndim]  # a number may have axis=0
    return tuple(range(ndim) if axis is None else normalize_axis_tuple(axis, ndim))


def one_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    """For the functions to which an axis of None means the flattened array."""
    x = x.ravel() if axis is None or x.ndim == 0 else x
    return x, normalize_axis_index(axis or 0, x.ndim)


def reduced_shape(x: Array, axis: Any, keepdims: bool) -> list[int]:
    axes = axes_of(x, axis)
    return [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]
