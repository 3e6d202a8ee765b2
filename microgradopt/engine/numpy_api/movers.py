"""Functions that only move elements. One rule serves: run it on their positions, then gather."""

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..ops import Array, Op
from ..trees import leaves, rebuild, tree_map
from . import primitives
from .arguments import Function, arraylike, cast, constants, one_axis
from .shapes import concatenate, getitem


def moved(move: Function, *arrays: Array) -> Any:
    """`move(*arrays)`, for a function that copies elements whatever their values are."""
    arrays = tuple(map(arraylike, arrays))
    pool = concatenate(arrays, None) if len(arrays) > 1 else arrays[0].ravel()
    positions, start = [], 0
    for x in arrays:
        positions.append(np.arange(start, start + x.size).reshape(x.shape))
        start += x.size
    return tree_map(lambda chosen: getitem(pool, np.asarray(chosen)), move(*positions))


def _mover(function: Function, x: Array, *args: Any, **options: Any) -> Any:
    args, options = constants((args, options), f"np.{function.__name__}")
    return moved(lambda x: function(x, *args, **options), x)


def _among_zeros(function: Function, x: Array, k: int = 0) -> Array:
    """These fill the other places with 0, so a 0 is put at position 0."""
    return moved(lambda zero, x: function(x, k), np.zeros((), x.dtype), x)


def _picker(function: Function, condition: Array, x: Array, **options: Any) -> Array:
    condition = constants(condition, f"np.{function.__name__}")
    return moved(lambda x: function(condition, x, **options), x)


def pad(x: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if mode == "constant":
        fill = cast(arraylike(options.pop("constant_values", 0)), x.dtype)
        return moved(lambda x, k: np.pad(x, pad_width, constant_values=k, **options), x, fill)
    if mode not in ("edge", "reflect", "symmetric", "wrap") or "odd" in options.values():
        raise NotImplementedError(f"mode={mode!r} and these options")  # it computes new values
    return _mover(np.pad, x, pad_width, mode, **options)


def insert(x: Array, places: Any, values: Array, axis: int | None = None) -> Array:
    x, places = arraylike(x), constants(places, "np.insert")
    return moved(
        lambda x, new: np.insert(x, places, new, axis), x, cast(arraylike(values), x.dtype)
    )


def block(nested: Any) -> Array:
    return moved(lambda *blocks: np.block(rebuild(nested, blocks)), *leaves(nested))


def meshgrid(*xs: Array, **options: Any) -> tuple[Array, ...]:
    xs = tuple(map(arraylike, xs))  # each keeps its own dtype, so each is its own pool
    grids = np.meshgrid(*(np.arange(x.size) for x in xs), **options)
    return tuple(x.ravel()[grid] for x, grid in zip(xs, grids))


# ---- Where these move an element depends on the values, so the positions come from an op. --------


def take(x: Array, indices: Array, axis: int | None = None, mode: str = "raise") -> Array:
    (x, axis), indices = one_axis(x, axis), arraylike(indices)
    if indices.dtype == bool:  # to np.take these are positions 0 and 1, not a mask
        indices = indices.astype(int)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"np.take has the modes 'raise', 'wrap' and 'clip', not {mode!r}")
    if mode != "raise":
        n = x.shape[axis]
        indices = indices % n if mode == "wrap" else np.clip(indices, 0, n - 1)
    return getitem(x, (slice(None),) * axis + (indices,))


def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    (x, axis), indices = one_axis(x, axis), arraylike(indices)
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


MOVERS = [
    *(np.fliplr, np.flipud, np.rot90, np.roll, np.repeat, np.tile, np.delete, np.diagonal),
    *(np.hsplit, np.vsplit, np.dsplit, np.unstack, sliding_window_view),
]
FUNCTIONS: dict[Any, Function] = {
    **{f: partial(_mover, f) for f in MOVERS},
    **{f: partial(_among_zeros, f) for f in (np.diag, np.diagflat, np.tril, np.triu, np.resize)},
    **{f: partial(_picker, f) for f in (np.compress, np.extract)},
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
