"""Functions that combine the elements along some axes, and a ufunc's methods that do."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op
from . import primitives
from .arguments import Function, arraylike, axes_of, cast, one_axis, reduced_shape, truth
from .shapes import concatenate, stack


def only(x: Array, where: Array, neutral: Array) -> Array:
    """x, with a neutral value for the elements that the option `where` leaves out."""
    x = arraylike(x)
    if where is True:
        return x
    return ops.where(np.broadcast_to(truth(where), x.shape), x, cast(arraylike(neutral), x.dtype))


def axes_first(x: Array, axis: Any) -> Array:
    """x, with the axes to be reduced joined into one, in front."""
    axes = axes_of(x, axis)
    count = math.prod(x.shape[k] for k in axes)
    return np.moveaxis(x, axes, range(len(axes))).reshape(count, *reduced_shape(x, axis, False))


def total(
    x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Array = True
) -> Array:
    x = cast(only(x, where, 0), dtype)
    return cast(ops.total(x, axis=axes_of(x, axis), keepdims=keepdims), dtype)


def _extreme(
    ufunc: np.ufunc,
    x: Array,
    axis: Any = None,
    keepdims: bool = False,
    initial: Array = None,
    where: Array = True,
) -> Array:
    if initial is None and where is not True:
        raise ValueError(f"a {ufunc.__name__} with where= needs initial=, for when nothing is left")
    x, op = only(x, where, initial), ops.amax if ufunc is np.maximum else ops.amin
    if initial is None:
        return op(x, axis=axes_of(x, axis), keepdims=keepdims)
    shape = reduced_shape(x, axis, keepdims)
    first = np.broadcast_to(cast(arraylike(initial), x.dtype), (1, *reduced_shape(x, axis, False)))
    return op(concatenate([first, axes_first(x, axis)]), axis=(0,), keepdims=False).reshape(shape)


amax, amin = partial(_extreme, np.maximum), partial(_extreme, np.minimum)


def _position(op: Op, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    flat, k = one_axis(x, axis)
    found = op(flat, axis=k)
    return found.reshape(reduced_shape(x, axis, True)) if keepdims else found


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    x, axis = one_axis(x, axis)
    return cast(primitives.cumsum(cast(x, dtype), axis=axis), dtype)


# ---- Any ufunc. The usual rule of a product, out/x, would fail at a zero, so it is here too. -----


def _is_associative(ufunc: np.ufunc) -> bool:
    return ufunc.identity is not None or ufunc in (np.maximum, np.minimum, np.fmax, np.fmin)


def reduce(
    ufunc: np.ufunc, x: Array, axis: Any = 0, dtype: Any = None, keepdims: bool = False
) -> Array:
    """Combines half with half until one is left."""
    if ufunc is np.add:
        return total(x, axis, dtype, keepdims)
    # On a sample, NumPy checks the axes and chooses the dtype.
    sample = ufunc.reduce(np.ones([min(n, 1) for n in x.shape], x.dtype), axis, dtype)
    x, shape = cast(x, sample.dtype), reduced_shape(x, axis, keepdims)
    if ufunc in (np.maximum, np.minimum):
        return _extreme(ufunc, x, axis, keepdims)
    rows = axes_first(x, axis)
    if len(rows) == 0:
        return cast(rows.sum(0) + ufunc.identity, x.dtype).reshape(shape)
    while len(rows) > 1 and _is_associative(ufunc):
        half = len(rows) // 2
        pairs = ufunc(rows[:half], rows[half : 2 * half])
        rows = concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    return list(itertools.accumulate(rows, ufunc))[-1].reshape(shape)


def accumulate(ufunc: np.ufunc, x: Array, axis: int = 0, dtype: Any = None) -> Array:
    """Each round doubles how many elements each place has taken in (Hillis and Steele, 1986)."""
    x = cast(x, ufunc.accumulate(np.ones((1,) * x.ndim, x.dtype), axis, dtype).dtype)
    if ufunc is np.add:
        return cumsum(x, axis, x.dtype)
    rows = x.swapaxes(0, axis)
    if len(rows) and not _is_associative(ufunc):
        return stack(itertools.accumulate(rows, ufunc)).swapaxes(0, axis)
    for k in range(max(len(rows) - 1, 0).bit_length()):
        rows = concatenate([rows[: 2**k], ufunc(rows[: -(2**k)], rows[2**k :])])
    return rows.swapaxes(0, axis)


def outer(ufunc: np.ufunc, x: Array, y: Array) -> Array:
    x, y = arraylike(x), arraylike(y)
    return ufunc(x.reshape(x.shape + (1,) * y.ndim), y)


def prod(
    x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False, where: Array = True
) -> Array:
    return reduce(np.multiply, only(x, where, 1), axis, dtype, keepdims)


def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return accumulate(np.multiply, *one_axis(x, axis), dtype)


def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return total(np.diagonal(x, offset, axis1, axis2), -1, dtype)


UFUNC_METHODS: dict[str, Function] = {
    "__call__": lambda ufunc, *inputs: ufunc(*inputs),
    "reduce": reduce,
    "accumulate": accumulate,
    "outer": outer,
}
FUNCTIONS: dict[Any, Function] = {
    np.sum: total,
    np.prod: prod,
    **dict.fromkeys([np.max, np.amax], amax),
    **dict.fromkeys([np.min, np.amin], amin),
    np.ptp: lambda x, axis=None, keepdims=False: amax(x, axis, keepdims) - amin(x, axis, keepdims),
    np.any: lambda x, axis=None, keepdims=False: total(truth(x), axis, None, keepdims) > 0,
    np.all: lambda x, axis=None, keepdims=False: total(~truth(x), axis, None, keepdims) == 0,
    np.argmax: partial(_position, primitives.argmax),
    np.argmin: partial(_position, primitives.argmin),
    np.cumsum: cumsum,
    np.cumprod: cumprod,
    np.trace: trace,
}
