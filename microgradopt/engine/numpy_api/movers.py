"""Functions that only move elements. One rule serves: run it on their positions, then gather."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .. import ops
from ..boundary import value_of
from ..ops import Array, Op
from ..trees import leaves, rebuild, tree_map
from . import primitives
from .arguments import Function, arraylike, axes_of, by_name, cast, constants, one_axis, require
from .shapes import along, concatenate, flip, getitem


def moved(move: Function, *arrays: Array) -> Any:
    """`move(*arrays)`, for a function that copies elements whatever their values are."""
    pool = concatenate(arrays, None) if len(arrays) > 1 else arrays[0].ravel()
    positions, start = [], 0
    for x in arrays:
        positions.append(np.arange(start, start + x.size).reshape(x.shape))
        start += x.size
    return tree_map(lambda chosen: pool[np.asarray(chosen)], move(*positions))


def _mover(function: Function, x: Array, /, *args: Any, **options: Any) -> Any:
    require(x.size or function is not np.resize, "an empty array")
    args, options = constants((args, options), f"np.{function.__name__}")
    return moved(lambda x: function(x, *args, **options), x)


def insert(x: Array, /, places: Any, values: Array, axis: int | None = None) -> Array:
    places, values = constants(places, "np.insert"), cast(arraylike(values), x.dtype)
    return moved(lambda x, new: np.insert(x, places, new, axis), x, values)


def block(nested: Any) -> Array:
    return moved(lambda *xs: np.block(rebuild(nested, xs)), *map(arraylike, leaves(nested)))


def meshgrid(*xs: Array, **options: Any) -> tuple[Array, ...]:
    grids = np.meshgrid(*(np.arange(np.size(x)) for x in xs), **options)
    return tuple(take(arraylike(x), grid) for x, grid in zip(xs, grids))  # each keeps its dtype


# ---- The commonest are written with slices and broadcasts, which are quicker than a gather. ------


def pad(x: Array, pad_width: Any, mode: Any = "constant", constant_values: Array = None) -> Array:
    require(mode in ("constant", "edge", "reflect", "symmetric", "wrap"), f"mode={mode!r}")
    if constant_values is not None or (mode == "constant" and isinstance(pad_width, dict)):
        fill = cast(arraylike(0 if constant_values is None else constant_values), x.dtype)
        return moved(lambda x, k: np.pad(x, pad_width, mode, constant_values=k), x, fill)
    if mode != "constant":
        return _mover(np.pad, x, pad_width, mode)
    margins = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    key = tuple(slice(before, before + n) for (before, _), n in zip(margins, x.shape))
    return ops.scatter_add(x, key=key, shape=np.pad(value_of(x), pad_width, "empty").shape)


def _triangle(function: Function, x: Array, k: int = 0) -> Array:
    return ops.where(function(np.ones(x.shape[-2:], bool), k), x, x.dtype.type(0))


def diag(x: Array, k: int = 0) -> Array:
    if x.ndim != 1:
        return _mover(np.diag, x, k)
    x = pad(x, (0, abs(k))) if k else x
    return ops.where(np.eye(len(x), k=k, dtype=bool), x[:, None] if k > 0 else x, x.dtype.type(0))


def roll(x: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for distance, k in np.broadcast(constants(shift, "np.roll"), axis):
        cut = -int(distance) % max(np.size(x, k), 1)
        x = concatenate([along(x, k, slice(cut, None)), along(x, k, slice(cut))], k)
    return x


def rot90(x: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    first, second = axes_of(x, axes)
    turned = flip(x, [(), second, (first, second), first][k % 4])
    return turned.swapaxes(first, second) if k % 2 else turned


def _copies(x: Array, outer: list[int], inner: list[int]) -> Array:
    """Along each axis, `inner` copies of each element, and `outer` copies of the whole."""
    lengths = list(zip(outer, x.shape, inner))
    spaced = x.reshape([k for n in x.shape for k in (1, n, 1)])
    copied = ops.broadcast_to(spaced, shape=sum(lengths, ()))
    return copied.reshape([a * n * b for a, n, b in lengths]).copy()


def tile(x: Array, /, reps: Any) -> Array:
    reps = np.ravel(constants(reps, "np.tile")).tolist()
    x = x.reshape((1,) * (len(reps) - x.ndim) + x.shape)
    return _copies(x, [1] * (x.ndim - len(reps)) + reps, [1] * x.ndim)


def repeat(x: Array, repeats: Any, axis: int | None = None) -> Array:
    if type(repeats) is not int:
        return _mover(np.repeat, x, repeats, axis)
    x, axis = one_axis(x, axis)
    return _copies(x, [1] * x.ndim, [repeats if k == axis else 1 for k in range(x.ndim)])


# ---- Where these move an element depends on the values, so the positions come from an op. --------


def take(x: Array, indices: Array, axis: int | None = None) -> Array:
    (x, axis), indices = one_axis(x, axis), arraylike(indices)
    positions = indices.astype(int) if indices.dtype == bool else indices  # 0 and 1, not a mask
    return getitem(x, (slice(None),) * axis + (positions,))


def take_along_axis(x: Array, indices: Array, /, axis: int | None = -1) -> Array:
    x, axis = one_axis(x, axis)
    require(indices.ndim == x.ndim and indices.dtype.kind in "iu", "such indices")
    rows = np.indices(x.shape, sparse=True)
    return getitem(x, tuple(indices if k == axis else row for k, row in enumerate(rows)))


def argsort(x: Array, axis: int | None = -1, **options: Any) -> Array:
    x, axis = one_axis(x, axis)
    return primitives.argsort(x, axis=axis, **options).data


def _partition_order(x: Array, kth: Any, axis: int) -> Array:
    """np.argpartition may choose another order than np.partition, so elements are found by rank."""
    ranks = np.partition(x, kth, axis).argsort(axis).argsort(axis)
    return np.take_along_axis(x.argsort(axis), ranks, axis)


def _reordered(order: Op, x: Array, axis: int | None = -1, **options: Any) -> Array:
    require(x.ndim or axis is None, "a single number")
    x, axis = one_axis(x, axis)
    return take_along_axis(x, order(x, axis=axis, **options), axis)


sort = partial(_reordered, primitives.argsort)
_argpartition = Op("argpartition", _partition_order)

FUNCTIONS: dict[Any, Function] = {
    **{f: partial(_mover, f) for f in (np.delete, np.diagonal, np.resize, sliding_window_view)},
    **{f: partial(_triangle, f) for f in (np.tril, np.triu)},
    **by_name(np, insert, block, meshgrid, pad, diag, roll, rot90, tile, repeat),
    **by_name(np, take, take_along_axis, argsort),
    np.diagflat: lambda x, k=0: diag(x.ravel(), k),
    np.sort: sort,
    np.partition: lambda x, kth, axis=-1: _reordered(_argpartition, x, axis, kth=kth),
}
