"""Functions that combine the elements along some axes."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op
from . import primitives
from .dispatch import NUMPY_FUNCTIONS, arraylike, axes_of, implements
from .shapes import along, concatenate, diagonal, moveaxis
from .ufuncs import truth


def _count(x: Array, axis: Any) -> int:
    return math.prod(x.shape[k] for k in axes_of(x, axis))


def _cast(x: Array, dtype: Any) -> Array:
    return x if dtype is None else x.astype(dtype)


def _reduced_shape(x: Array, axis: Any, keepdims: bool) -> list[int]:
    axes = axes_of(x, axis)
    return [1 if k in axes else n for k, n in enumerate(x.shape) if keepdims or k not in axes]


@implements(np.sum)
def total(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return ops.total(_cast(x, dtype), axis=axes_of(x, axis), keepdims=keepdims)


@implements(np.mean)
def mean(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return total(x, axis, dtype, keepdims=keepdims) / _count(x, axis)


@implements(np.max, np.amax)
def amax(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return ops.amax(x, axis=axes_of(x, axis), keepdims=keepdims)


@implements(np.min, np.amin)
def amin(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return ops.amin(x, axis=axes_of(x, axis), keepdims=keepdims)


@implements(np.any)
def any_true(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return total(truth(x), axis, keepdims=keepdims) > 0


@implements(np.all)
def all_true(x: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    return total(~truth(x), axis, keepdims=keepdims) == 0


def _position(op: Op, x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    found = op(x.ravel(), axis=0) if axis is None else op(x, axis=axes_of(x, axis)[0])
    return found.reshape(_reduced_shape(x, axis, True)) if keepdims else found


NUMPY_FUNCTIONS[np.argmax] = partial(_position, primitives.argmax)
NUMPY_FUNCTIONS[np.argmin] = partial(_position, primitives.argmin)


@implements(np.prod)
def prod(x: Array, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Multiplies half by half until one is left. The usual rule, out/x, would fail at a zero."""
    axes, shape = axes_of(x, axis), _reduced_shape(x, axis, keepdims)
    x = _cast(x, dtype or (None if x.dtype.kind == "f" else np.prod(np.ones(1, x.dtype)).dtype))
    factors = moveaxis(x, axes, range(len(axes))).reshape(_count(x, axis), *shape)
    if len(factors) == 0:
        return factors.sum(0) + 1
    while len(factors) > 1:
        half = len(factors) // 2
        pairs = factors[:half] * factors[half : 2 * half]
        factors = concatenate([pairs, factors[-1:]]) if len(factors) % 2 else pairs
    return factors[0]


@implements(np.var)
def var(
    x: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    deviation = x - mean(x, axis, dtype, keepdims=True)
    squares = total(deviation * deviation, axis, dtype, keepdims=keepdims)
    return squares / max(_count(x, axis) - ddof, 0)


@implements(np.std)
def std(
    x: Array, axis: Any = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Array:
    return root(var(x, axis, dtype, ddof=ddof, keepdims=keepdims))


def root(x: Array, degree: float = 2) -> Array:
    """The root of a sum of powers. At 0 that is the tip of a cone, and takes the subgradient 0."""
    at_tip = x == 0
    away = ops.where(at_tip, 1, x)
    return ops.where(at_tip, 0, ops.sqrt(away) if degree == 2 else away ** (1 / degree))


@implements(np.cumsum)
def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    if axis is None:
        x, axis = x.ravel(), 0
    return primitives.cumsum(_cast(x, dtype), axis=axes_of(x, axis)[0])


@implements(np.diff)
def diff(
    x: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"np.diff takes an order of 0 or more, not {n}")
    x = arraylike(x)
    if n and (prepend is not None or append is not None):
        edge = _reduced_shape(x, axis, True)
        pieces = [piece for piece in (prepend, x, append) if piece is not None]
        x = concatenate([p if np.ndim(p) else np.broadcast_to(p, edge) for p in pieces], axis)
    for _ in range(n):
        x = along(x, axis, slice(1, None)) - along(x, axis, slice(None, -1))
    return x


@implements(np.trace)
def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    return total(diagonal(x, offset, axis1, axis2), -1)
