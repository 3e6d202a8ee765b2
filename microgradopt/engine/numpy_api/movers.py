"""Functions that only move elements. One rule serves: run it on their positions, then gather."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from .. import ops
from ..boundary import value_of
from ..ops import Array, Op
from ..trees import leaves, rebuild, tree_map
from . import primitives
from .arguments import Function, along, arraylike, axes_of, cast, constants, one_axis
from .shapes import concatenate, flip, getitem


def moved(move: Function, *arrays: Array) -> Any:
    """`move(*arrays)`, for a function that copies elements whatever their values are."""
    arrays = tuple(map(arraylike, arrays))
    pool = concatenate(arrays, None) if len(arrays) > 1 else arrays[0].ravel()
    positions, start = [], 0
    for x in arrays:
        positions.append(np.arange(start, start + x.size).reshape(x.shape))
        start += x.size
    return tree_map(lambda chosen: pool[np.asarray(chosen)], move(*positions))


def _mover(function: Function, x: Array, *args: Any, **options: Any) -> Any:
    if x.size == 0 and function is np.resize:
        raise NotImplementedError("an empty array")
    args, options = constants((args, options), f"np.{function.__name__}")
    return moved(lambda x: function(x, *args, **options), x)


def _triangle(function: Function, x: Array, k: int = 0) -> Array:
    return ops.where(function(np.ones(x.shape[-2:], bool), k), x, x.dtype.type(0))


def diag(x: Array, k: int = 0) -> Array:
    if x.ndim != 1:
        return _mover(np.diag, x, k)
    x = pad(x, (0, abs(k))) if k else x
    return ops.where(np.eye(len(x), k=k, dtype=bool), x[:, None] if k > 0 else x, x.dtype.type(0))


def pad(x: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if mode == "constant" and not options and not isinstance(pad_width, dict):
        margins = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()  # with zeros, slices will do
        shape = np.pad(value_of(x), pad_width, "empty").shape
        key = tuple(slice(before, before + n) for (before, _), n in zip(margins, x.shape))
        return ops.scatter_add(x, key=key, shape=shape)
    if mode == "constant":
        fill = cast(arraylike(options.pop("constant_values", 0)), x.dtype)
        return moved(lambda x, k: np.pad(x, pad_width, constant_values=k, **options), x, fill)
    if mode not in ("edge", "reflect", "symmetric", "wrap") or "odd" in options.values():
        raise NotImplementedError(f"mode={mode!r} and these options")  # it computes new values
    return _mover(np.pad, x, pad_width, mode, **options)


def insert(x: Array, places: Any, values: Array, axis: int | None = None) -> Array:
    places, values = constants(places, "np.insert"), cast(arraylike(values), arraylike(x).dtype)
    return moved(lambda x, new: np.insert(x, places, new, axis), x, values)


def block(nested: Any) -> Array:
    return moved(lambda *blocks: np.block(rebuild(nested, blocks)), *leaves(nested))


def meshgrid(*xs: Array, **options: Any) -> tuple[Array, ...]:
    xs = tuple(map(arraylike, xs))  # each keeps its own dtype, so each is its own pool
    grids = np.meshgrid(*(np.arange(x.size) for x in xs), **options)
    return tuple(x.ravel()[grid] for x, grid in zip(xs, grids))


# ---- The commonest are written with slices and broadcasts, which are quicker than a gather. ------


def roll(x: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return roll(x.ravel(), shift, 0).reshape(x.shape)
    for distance, k in np.broadcast(constants(shift, "np.roll"), axis):
        cut = -int(distance) % max(x.shape[normalize_axis_index(k, x.ndim)], 1)
        x = concatenate([along(x, k, slice(cut, None)), along(x, k, slice(cut))], k)
    return x


def rot90(x: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    first, second = axes_of(x, axes)
    turned = flip(x, [(), second, (first, second), first][k % 4])
    return turned.swapaxes(first, second) if k % 2 else turned


def _copies(x: Array, outer: Sequence[int], inner: Sequence[int]) -> Array:
    """Along each axis, `inner` copies of each element, and `outer` copies of the whole."""
    lengths = list(zip(outer, x.shape, inner))
    spaced = x.reshape([k for n in x.shape for k in (1, n, 1)])
    copied = np.broadcast_to(spaced, [k for three in lengths for k in three])
    return copied.reshape([math.prod(three) for three in lengths]).copy()


def tile(x: Array, reps: Any) -> Array:
    x, reps = arraylike(x), np.ravel(constants(reps, "np.tile")).tolist()
    x = x.reshape((1,) * (len(reps) - x.ndim) + x.shape)
    return _copies(x, [1] * (x.ndim - len(reps)) + reps, [1] * x.ndim)


def repeat(x: Array, repeats: Any, axis: int | None = None) -> Array:
    if type(repeats) is not int:
        return _mover(np.repeat, x, repeats, axis)
    x, axis = one_axis(x, axis)
    return _copies(x, [1] * x.ndim, [repeats if k == axis else 1 for k in range(x.ndim)])


# ---- Where these move an element depends on the values, so the positions come from an op. --------


def take(x: Array, indices: Array, axis: int | None = None) -> Array:
    (x, axis), indices = one_axis(arraylike(x), axis), arraylike(indices)
    if indices.dtype == bool:  # to np.take these are positions 0 and 1, not a mask
        indices = indices.astype(int)
    return getitem(x, (slice(None),) * axis + (indices,))


def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    (x, axis), indices = one_axis(arraylike(x), axis), arraylike(indices)
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"np.take_along_axis needs integer indices with {x.ndim} axes")
    rows = np.indices(x.shape, sparse=True)
    return getitem(x, tuple(indices if k == axis else row for k, row in enumerate(rows)))


def argsort(x: Array, axis: int | None = -1, **options: Any) -> Array:
    x, axis = one_axis(x, axis)
    return primitives.argsort(x, axis=axis, **options).data


def sort(x: Array, axis: int | None = -1, **options: Any) -> Array:
    if x.ndim == 0 and axis is not None:
        raise np.exceptions.AxisError(axis, 0)
    x, axis = one_axis(x, axis)
    return take_along_axis(x, primitives.argsort(x, axis=axis, **options), axis)


# np.argpartition may choose another order than np.partition does, so elements are found by rank.
_ranks_in_partition = Op(
    "ranks", lambda x, kth, axis: np.partition(x, kth, axis).argsort(axis).argsort(axis)
)


def partition(x: Array, kth: Any, axis: int | None = -1) -> Array:
    ranked, (x, axis) = sort(x, axis), one_axis(x, axis)
    return take_along_axis(ranked, _ranks_in_partition(x, kth=kth, axis=axis), axis)


MOVERS: list[Any] = [np.delete, np.diagonal, np.resize, sliding_window_view]
FUNCTIONS: dict[Any, Function] = {
    **{f: partial(_mover, f) for f in MOVERS},
    np.fliplr: lambda x: flip(x, 1),
    np.flipud: lambda x: flip(x, 0),
    np.roll: roll,
    np.rot90: rot90,
    np.tile: tile,
    np.repeat: repeat,
    **{f: partial(_triangle, f) for f in (np.tril, np.triu)},
    np.diag: diag,
    np.diagflat: lambda x, k=0: diag(x.ravel(), k),
    np.pad: pad,
    np.insert: insert,
    np.block: block,
    np.meshgrid: meshgrid,
    np.take: take,
    np.take_along_axis: take_along_axis,
    np.argsort: argsort,
    np.sort: sort,
    np.partition: partition,
}
