"""Indexing, and the functions that reshape, join and split arrays."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import ops
from ..boundary import Exits, value_of
from ..ops import Array, Shape
from .arguments import Function, arraylike, axes_of, by_name, cast, constants, require

FIXED = {int, type(None), type(...)}  # what a key may hold as it is


def getitem(x: Array, key: Any) -> Array:
    """`x[key]`. The key's fixed parts become a setting of the op, and its arrays become inputs."""
    parts, arrays = [], []
    for part in key if isinstance(key, tuple) else (key,):
        if type(part) is slice:
            bounds = (part.start, part.stop, part.step)
            if not FIXED.issuperset(map(type, bounds)):
                part = slice(*[k if k is None else k.__index__() for k in bounds])
        elif type(part) not in FIXED and not isinstance(part, np.integer):
            arrays.append(_index_array(arraylike(part)))
            part = ops.HOLE
        parts.append(part)
    if arrays:  # then the Tensor may be one of them, and not x
        return ops.index(x, *arrays, key=tuple(parts))
    return x.apply_op(ops.index, (x,), {"key": tuple(parts)})


def _index_array(part: Array) -> Array:
    if not isinstance(part, Exits):
        return part.astype(int) if part.size == 0 and part.dtype != bool else part
    if np.asarray(part.value).dtype == bool:  # the shape of the result depends on a mask's values
        return part.known_value("indexing by a mask (use np.where)")
    return ops.detach(part)


def along(x: Array, axis: int, key: Any) -> Array:
    """`x[key]`, with the key applied to one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


def _as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def reshape(x: Array, shape: Any, order: str = "C") -> Array:
    if order == "F":
        return reshape(x.T, _as_shape(shape)[::-1]).T
    require(order == "C", "an order other than 'C' or 'F'")
    return ops.reshape(x, shape=_as_shape(shape))


def broadcast_to(x: Array, shape: Any) -> Array:
    return ops.broadcast_to(x, shape=_as_shape(shape))


def broadcast_arrays(*xs: Array) -> tuple[Array, ...]:
    xs = tuple(map(arraylike, xs))
    return tuple(broadcast_to(x, np.broadcast_shapes(*(x.shape for x in xs))) for x in xs)


def transpose(x: Array, axes: Any = None) -> Array:
    return ops.transpose(x, axes=axes_of(x, None)[::-1] if axes is None else axes_of(x, axes))


def _about(function: Function, *args: Any, **options: Any) -> Any:
    """These read only shapes and dtypes."""
    return function(*map(value_of, args), **options)


def _reshaped(function: Function, x: Array, *args: Any, **options: Any) -> Array:
    """NumPy itself works out the new shape."""
    return ops.reshape(x, shape=function(np.asarray(value_of(x)), *args, **options).shape)


def _at_least(function: Function, *xs: Array) -> Array:
    results = tuple(_reshaped(function, arraylike(x)) for x in xs)
    return results[0] if len(xs) == 1 else results


def _transposed(function: Function, x: Array, *args: Any, **options: Any) -> Array:
    """Axis k of this empty array has length k, so its new shape says where each axis went."""
    return ops.transpose(x, axes=function(np.empty(range(x.ndim)), *args, **options).shape)


def flip(x: Array, axis: Any = None) -> Array:
    flipped = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return x[tuple(slice(None, None, -1 if k in flipped else None) for k in range(x.ndim))]


def full_like(x: Array, fill_value: Array, /, **options: Any) -> Array:
    blank = np.empty_like(value_of(x), **options)
    return np.broadcast_to(cast(fill_value, blank.dtype), blank.shape).copy()


def concatenate(pieces: Any, axis: int | None = 0, dtype: Any = None) -> Array:
    pieces = list(map(arraylike, pieces))
    if dtype is not None:
        require(all(np.can_cast(x.dtype, dtype, "same_kind") for x in pieces), "this dtype")
        pieces = [cast(x, dtype) for x in pieces]
    if axis is None:
        pieces, axis = [x.ravel() for x in pieces], 0
    if len(pieces) > ops.MAX_PIECES:
        group = math.ceil(len(pieces) / ops.MAX_PIECES)
        pieces = [concatenate(pieces[k : k + group], axis) for k in range(0, len(pieces), group)]
    return ops.concatenate(*pieces, axis=normalize_axis_index(axis, pieces[0].ndim))


def stack(pieces: Any, axis: int = 0, dtype: Any = None) -> Array:
    pieces = list(map(arraylike, pieces))
    shape, *others = {x.shape for x in pieces}
    require(not others, "pieces of different shapes")
    axis = normalize_axis_index(axis, len(shape) + 1)
    if axis < len(shape):  # joined along that axis, the pieces are already in order
        stacked = (*shape[:axis], len(pieces), *shape[axis:])
        return ops.reshape(concatenate(pieces, axis, dtype), shape=stacked)
    return concatenate([ops.reshape(x, shape=(*shape, 1)) for x in pieces], axis, dtype)


def _stack_as(at_least: Function, axis: int, pieces: Any, dtype: Any = None) -> Array:
    pieces = [at_least(arraylike(piece)) for piece in pieces]
    return concatenate(pieces, min(axis, pieces[0].ndim - 1), dtype)


def _split(function: Function, x: Array, where: Any, axis: int = 0) -> list[Array]:
    parts = function(np.arange(x.shape[axis]), constants(where, f"np.{function.__name__}"))
    return [along(x, axis, slice(p[0], p[-1] + 1) if len(p) else slice(0)) for p in parts]


ABOUT: list[Any] = [np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj]
AXIS_MOVERS: list[Any] = [np.swapaxes, np.moveaxis, np.rollaxis, np.matrix_transpose]

FUNCTIONS: dict[Any, Function] = {
    **by_name(np, reshape, broadcast_to, broadcast_arrays, transpose, flip, full_like),
    **by_name(np, concatenate, stack),
    **{f: partial(_about, f) for f in (*ABOUT, np.zeros_like, np.ones_like)},
    np.empty_like: partial(_about, np.zeros_like),
    **{f: partial(_reshaped, f) for f in (np.squeeze, np.expand_dims)},
    **{f: partial(_at_least, f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    **{f: partial(_transposed, f) for f in AXIS_MOVERS},
    **{f: partial(_split, f) for f in (np.split, np.array_split)},
    np.vsplit: lambda x, where: _split(np.split, x, where, axes_of(x, (0, 1))[0]),
    np.hsplit: lambda x, where: _split(np.split, x, where, min(x.ndim - 1, 1)),
    np.dsplit: lambda x, where: _split(np.split, x, where, 2),
    np.fliplr: lambda x: flip(x, 1),
    np.flipud: lambda x: flip(x, 0),
    np.unstack: lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)),
    np.ravel: lambda x, order="C": reshape(x, -1, order),
    np.append: lambda x, values, axis=None: concatenate([x, values], axis),
    np.vstack: partial(_stack_as, np.atleast_2d, 0),
    np.hstack: partial(_stack_as, np.atleast_1d, 1),
    np.dstack: partial(_stack_as, np.atleast_3d, 2),
    np.column_stack: partial(_stack_as, lambda x: x if x.ndim > 1 else x.reshape(-1, 1), 1),
}
