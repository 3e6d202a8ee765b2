"""Three slow corners of NumPy that training runs into. Nothing here changes a result's meaning."""

from typing import Any

import numpy as np

TALL, NARROW = 48, 16

# glibc hands freed memory back to the system, so each step would take page faults on all of its
# temporaries, and could take three times as long. It stops once it has seen a larger block freed
# (see M_MMAP_THRESHOLD in mallopt(3)): so free one, untouched. Elsewhere this does nothing.
np.empty(2**24, np.uint8)


def reduce(ufunc: np.ufunc, x: Any, axis: tuple[int, ...], keepdims: bool) -> Any:
    """`ufunc.reduce`. NumPy pays to start each row of a matrix, and a batch has many short ones."""
    if len(axis) == 1 and type(x) is np.ndarray and x.ndim == 2 and len(x) >= TALL:
        if x.shape[1] <= NARROW:
            x = np.asfortranarray(x)  # now it goes a column at a time
        elif axis == (0,) and ufunc is np.add and x.dtype.kind == "f" and x.flags.c_contiguous:
            sums = np.ones(len(x), x.dtype).dot(x)
            return sums[None] if keepdims else sums
    return ufunc.reduce(x, axis, keepdims=keepdims)


def select(condition: Any, x: Any, y: Any) -> Any:
    """`np.where`. On single numbers it is slow, and so is the 0-d array that it returns."""
    if type(condition) is np.bool_ and type(x) is np.float64 and type(y) is int:
        return x if condition else np.float64(y)
    return np.where(condition, x, y)
