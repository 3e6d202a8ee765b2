"""Functions that rearrange, join and pick elements."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import ops
from ..backprop import Node
from ..boundary import plain
from ..ops import Array, Shape
from .dispatch import NUMPY_FUNCTIONS, arraylike, axes_of, implements


def _as_shape(shape: Any) -> Shape:
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


@implements(np.full_like)
def full_like(x: Array, fill_value: Array, dtype: Any = None, shape: Any = None) -> Array:
    shape, dtype = x.shape if shape is None else shape, x.dtype if dtype is None else dtype
    if isinstance(fill_value, Node):
        return broadcast_to(arraylike(fill_value).astype(dtype), shape)
    return np.full(shape, fill_value, dtype)


@implements(np.reshape)
def reshape(x: Array, shape: Any, order: str = "C") -> Array:
    if order == "F":
        return reshape(x.T, _as_shape(shape)[::-1]).T
    if order != "C":
        raise ValueError(f"a Tensor is reshaped in order 'C' or 'F', not {order!r}")
    return ops.reshape(x, shape=_as_shape(shape))


NUMPY_FUNCTIONS.update(
    {
        np.shape: lambda x: x.shape,
        np.ndim: lambda x: x.ndim,
        np.size: lambda x, axis=None: np.size(x.value, axis),
        np.result_type: lambda *xs: np.result_type(*(getattr(x, "value", x) for x in xs)),
        np.ravel: lambda x, order="C": reshape(x, -1, order),
        np.matrix_transpose: lambda x: x.mT,
        # For these, NumPy itself works out the new shape.
        np.squeeze: lambda x, axis=None: reshape(x, np.squeeze(x.value, axis).shape),
        np.expand_dims: lambda x, axis: reshape(x, np.expand_dims(x.value, axis).shape),
        np.atleast_1d: lambda x: reshape(x, np.atleast_1d(x.value).shape),
        np.atleast_2d: lambda x: reshape(x, np.atleast_2d(x.value).shape),
        np.zeros_like: lambda x, dtype=None, shape=None: full_like(x, 0, dtype, shape),
        np.empty_like: lambda x, dtype=None, shape=None: full_like(x, 0, dtype, shape),
        np.ones_like: lambda x, dtype=None, shape=None: full_like(x, 1, dtype, shape),
    }
)


@implements(np.broadcast_to)
def broadcast_to(x: Array, shape: Any) -> Array:
    return ops.broadcast_to(x, shape=_as_shape(shape))


@implements(np.transpose)
def transpose(x: Array, axes: Any = None) -> Array:
    return ops.transpose(x, axes=axes_of(x, None)[::-1] if axes is None else axes_of(x, axes))


@implements(np.swapaxes)
def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    a, b = normalize_axis_tuple((axis1, axis2), x.ndim, allow_duplicate=True)
    return transpose(x, [b if k == a else a if k == b else k for k in range(x.ndim)])


@implements(np.moveaxis)
def moveaxis(x: Array, source: Any, destination: Any) -> Array:
    moved = dict(zip(axes_of(x, destination), axes_of(x, source), strict=True))
    others = (k for k in range(x.ndim) if k not in moved.values())
    return transpose(x, [moved[k] if k in moved else next(others) for k in range(x.ndim)])


def getitem(x: Array, key: Any) -> Array:
    """`x[key]`. The key's fixed parts become a setting of the op, and its arrays become inputs."""
    parts: list[Any] = []
    arrays = []
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is ... or type(part) is int or isinstance(part, np.integer):
            parts.append(part)
        elif isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            parts.append(slice(*[k if k is None else k.__index__() for k in bounds]))
        else:
            parts.append(ops.HOLE)
            arrays.append(_index_array(part))
    return ops.index(x, *arrays, key=tuple(parts))


def _index_array(part: Any) -> Array:
    if not hasattr(part, "apply_op"):
        array = plain(part)
        return array.astype(int) if array.size == 0 and array.dtype != bool else array
    if part.dtype == bool:  # the shape of the result depends on a mask's values
        return part.known_value("indexing by a mask (use np.where)")
    return part.detach()


def along(x: Array, axis: int, key: Any) -> Array:
    """`x[key]`, with the key applied to one axis."""
    return x[(slice(None),) * normalize_axis_index(axis, x.ndim) + (key,)]


@implements(np.flip)
def flip(x: Array, axis: Any = None) -> Array:
    flipped = axes_of(x, axis)
    return x[tuple(slice(None, None, -1 if k in flipped else None) for k in range(x.ndim))]


@implements(np.take)
def take(x: Array, indices: Array, axis: int | None = None) -> Array:
    if arraylike(indices).dtype == bool:  # to np.take these are positions 0 and 1, not a mask
        indices = arraylike(indices).astype(int)
    return x.ravel()[indices] if axis is None else along(x, axis, indices)


@implements(np.take_along_axis)
def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    if axis is None:
        x, axis = x.ravel(), 0
    key = list(np.indices(x.shape, sparse=True))
    key[axis] = indices
    return getitem(x, tuple(key))


@implements(np.sort)
def sort(x: Array, axis: int | None = -1) -> Array:
    return take_along_axis(x, np.argsort(x, axis, stable=True), axis)


def _pick_as(function: Any, x: Array, *args: Any, **kwargs: Any) -> Array:
    """Move x's elements as `function` would, by seeing what it does with their positions."""
    return x.ravel()[function(np.arange(x.size).reshape(x.shape), *args, **kwargs)]


for mover in (np.repeat, np.tile, np.roll):
    NUMPY_FUNCTIONS[mover] = partial(_pick_as, mover)


@implements(np.concatenate)
def concatenate(pieces: Sequence[Array], axis: int | None = 0, *, dtype: Any = None) -> Array:
    pieces = [arraylike(p) if dtype is None else arraylike(p).astype(dtype) for p in pieces]
    if axis is None:
        pieces, axis = [piece.ravel() for piece in pieces], 0
    if len(pieces) > ops.MAX_PIECES:
        group = math.ceil(len(pieces) / ops.MAX_PIECES)
        pieces = [concatenate(pieces[k : k + group], axis) for k in range(0, len(pieces), group)]
    return ops.concatenate(*pieces, axis=normalize_axis_index(axis, pieces[0].ndim))


@implements(np.stack)
def stack(pieces: Sequence[Array], axis: int = 0, *, dtype: Any = None) -> Array:
    return concatenate([np.expand_dims(arraylike(p), axis) for p in pieces], axis, dtype=dtype)


@implements(np.vstack)
def vstack(pieces: Sequence[Array]) -> Array:
    return concatenate([np.atleast_2d(piece) for piece in pieces])


@implements(np.hstack)
def hstack(pieces: Sequence[Array]) -> Array:
    pieces = [np.atleast_1d(piece) for piece in pieces]
    return concatenate(pieces, 0 if pieces[0].ndim == 1 else 1)


@implements(np.column_stack)
def column_stack(pieces: Sequence[Array]) -> Array:
    return concatenate([p if np.ndim(p) > 1 else np.reshape(p, (-1, 1)) for p in pieces], 1)


@implements(np.append)
def append(x: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([x, values], axis)


def _split_as(function: Any, x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    parts = function(np.arange(x.shape[axis]), indices_or_sections)
    return [along(x, axis, slice(p[0], p[-1] + 1) if len(p) else slice(0)) for p in parts]


for splitter in (np.split, np.array_split):
    NUMPY_FUNCTIONS[splitter] = partial(_split_as, splitter)


@implements(np.diagonal)
def diagonal(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    row, column = max(-offset, 0), max(offset, 0)
    steps = np.arange(min(x.shape[-2] - row, x.shape[-1] - column))
    return x[..., row + steps, column + steps]


@implements(np.diag)
def diag(x: Array, k: int = 0) -> Array:
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"np.diag takes a vector or a matrix, not shape {x.shape}")
    steps, side = np.arange(len(x)), len(x) + abs(k)
    rows, columns = steps + max(-k, 0), steps + max(k, 0)
    return ops.scatter_add(x, rows, columns, key=(ops.HOLE, ops.HOLE), shape=(side, side))


@implements(np.tril)
def tril(x: Array, k: int = 0) -> Array:
    return ops.where(np.tril(np.ones(x.shape[-2:], bool), k), x, 0)


@implements(np.triu)
def triu(x: Array, k: int = 0) -> Array:
    return ops.where(np.triu(np.ones(x.shape[-2:], bool), k), x, 0)
