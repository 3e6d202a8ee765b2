"""Slow corners of NumPy that training runs into. Nothing here changes a result's meaning."""

from functools import lru_cache
from typing import Any

import numpy as np

TALL, NARROW = 48, 16
LONG = 4096  # terms; a longer sum of float32 needs NumPy's pairwise order, or it loses digits
LONG_MASK = 1000  # elements


def quicker_way(is_sum: bool, x: Any, axis: tuple[int, ...]) -> str | None:
    """NumPy pays to start each row of a matrix that it reduces, and a batch has many short ones."""
    if len(axis) != 1 or len(x.shape) != 2 or x.shape[0] < TALL:
        return None
    is_narrow, is_long = x.shape[1] <= NARROW, x.dtype.itemsize < 8 and x.shape[axis[0]] > LONG
    if is_sum and x.dtype.kind == "f" and (not is_long if is_narrow else axis == (0,)):
        return "times ones"
    return "by columns" if is_narrow else None


_ones = lru_cache(maxsize=4)(np.ones)


def reduce(ufunc: np.ufunc, x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    way = type(x) is np.ndarray and x.size >= TALL and quicker_way(ufunc is np.add, x, axis)
    if way == "times ones":
        sums = x.dot(_ones(x.shape[1], x.dtype)) if axis[0] else _ones(len(x), x.dtype).dot(x)
        return (sums[:, None] if axis[0] else sums[None]) if keepdims else sums
    return ufunc.reduce(np.asfortranarray(x) if way else x, axis, keepdims=keepdims)


def stretch(x: Any, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to`. One number needs none of its checks: every stride is 0."""
    if isinstance(x, np.floating):
        return np.ndarray(shape, x.dtype, x.data, strides=(0,) * len(shape))
    return np.broadcast_to(x, shape)


def select(condition: Any, x: Any, y: Any) -> Any:
    """`np.where`. It is slow on single numbers, and on a long mask that a branch cannot predict."""
    if type(y) is int and type(condition) is np.bool_ and type(x) is np.float64:
        return x if condition else np.float64(y)
    is_long = type(x) is type(condition) is np.ndarray and x.size > LONG_MASK
    if is_long and type(y) is int and y == 0 and condition.dtype == bool and x.dtype.char in "fd":
        bits = x.view(f"i{x.itemsize}")  # times 0 they are those of 0.0, even for a NaN
        return (bits * condition).view(x.dtype)
    return np.where(condition, x, y)
