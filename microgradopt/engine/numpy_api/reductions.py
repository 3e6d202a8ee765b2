"""Functions that combine the elements along some axes, and a ufunc's methods that do."""

import functools
import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op
from . import primitives, ufuncs
from .arguments import Function, axes_of, by_name, cast, one_axis, reduced_shape, truth


def total(x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
    if dtype is not None:
        return cast(total(cast(x, dtype), axis, None, keepdims), dtype)
    return ops.total(x, axis=axes_of(x, axis), keepdims=keepdims)


def _extreme(op: Op, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return op(x, axis=axes_of(x, axis), keepdims=keepdims)


amax, amin = partial(_extreme, ops.amax), partial(_extreme, ops.amin)


def _position(op: Op, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    flat, k = one_axis(x, axis)
    return op(flat, axis=k).reshape(reduced_shape(x, axis, True)) if keepdims else op(flat, axis=k)


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    x, axis = one_axis(x, axis)
    return cast(primitives.cumsum(cast(x, dtype), axis=axis), dtype)


def _cumprod_rule(g: Array, out: Array, x: Array) -> Array:
    if isinstance(out, np.ndarray) and np.all(abs(out) > np.finfo(out.dtype).tiny):
        return np.cumsum((g * out)[..., ::-1], -1)[..., ::-1] / x
    # That division fails at a zero. Without it, xᵢ gets sᵢ = gᵢ + xᵢ₊₁sᵢ₊₁ times the product before
    # it. Each round doubles how many terms each sum has taken in (Hillis and Steele, 1986).
    factor, reach = x[..., 1:], 1
    while reach < x.shape[-1]:
        g = np.concatenate([g[..., :-reach] + factor * g[..., reach:], g[..., -reach:]], -1)
        factor, reach = factor[..., :-reach] * factor[..., reach:], 2 * reach
    return np.concatenate([g[..., :1], g[..., 1:] * out[..., :-1]], -1)


_cumprod = Op("cumprod", partial(np.cumprod, axis=-1), _cumprod_rule)


def cumprod(x: Array, axis: int | None = None) -> Array:
    x, axis = one_axis(x, axis)
    return _cumprod(x.swapaxes(axis, -1)).swapaxes(axis, -1)


def axes_first(x: Array, axis: Any) -> Array:
    """x, with the axes to be reduced joined into one, in front."""
    axes = axes_of(x, axis)
    count = math.prod(x.shape[k] for k in axes)
    return np.moveaxis(x, axes, range(len(axes))).reshape(count, *reduced_shape(x, axis, False))


def reduce(
    f: np.ufunc, x: Array, axis: Any = 0, dtype: Any = None, keepdims: bool = False
) -> Array:
    """Combines half with half until one is left. So a product needs no division by a zero."""
    # On a sample, NumPy checks the axes and chooses the dtype.
    x = cast(x, f.reduce(np.ones([min(n, 1) for n in x.shape], x.dtype), axis, dtype).dtype)
    primitive: dict[Any, Function] = {np.add: total, np.maximum: amax, np.minimum: amin}
    if f in primitive:
        return cast(primitive[f](x, axis, keepdims=keepdims), x.dtype)
    rows = axes_first(x, axis)
    while len(rows) > 1 and f.identity is not None:  # otherwise the order may matter
        half = len(rows) // 2
        pairs = f(rows[:half], rows[half : 2 * half])
        rows = np.concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    result = functools.reduce(f, rows) if len(rows) else cast(rows.sum(0) + f.identity, x.dtype)
    return result.reshape(reduced_shape(x, axis, keepdims))


def outer(f: np.ufunc, x: Array, y: Array, /) -> Array:
    return f(x.reshape(x.shape + (1,) * y.ndim), y)


def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    return total(np.diagonal(x, offset, axis1, axis2), -1, dtype)


prod = partial(reduce, np.multiply, axis=None)

BINARY = [f for f in ufuncs.FUNCTIONS if isinstance(f, np.ufunc) and f.nin == 2 and not f.signature]
FUNCTIONS: dict[Any, Function] = {
    **{ufunc.reduce: partial(reduce, ufunc) for ufunc in BINARY},
    **{ufunc.outer: partial(outer, ufunc) for ufunc in BINARY},
    **by_name(np, cumsum, cumprod, trace),
    **{np.sum: total, np.prod: prod, np.max: amax, np.amax: amax, np.min: amin, np.amin: amin},
    np.ptp: lambda x, axis=None, keepdims=False: amax(x, axis, keepdims) - amin(x, axis, keepdims),
    np.any: lambda x, axis=None, keepdims=False: total(truth(x), axis, None, keepdims) > 0,
    np.all: lambda x, axis=None, keepdims=False: total(~truth(x), axis, None, keepdims) == 0,
    np.argmax: partial(_position, primitives.argmax),
    np.argmin: partial(_position, primitives.argmin),
}
