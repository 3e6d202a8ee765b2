"""One op, run on a whole batch of examples at once. `vmap` and forward mode both stand on this.

A batched value has the batch as its first axis. A rule says how an op's settings shift to make
room for that axis; an op with no rule runs in a loop, one example at a time.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import bookkeeping, ops
from .numpy_api import linalg, primitives
from .ops import Array, Axes, Op, Shape

ALL = slice(None)


def on_batch(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Any:
    """The op's result, of this shape, from inputs of which some are `batched`."""
    rule = _broadcasting if op.elementwise else RULES.get(op, _loop)
    return rule(op, xs, batched, shape, settings)


def pad_rows(x: Array, ndim: int) -> Array:
    """Axes of length 1 after the first, until there are `ndim`: so broadcasting keeps it first."""
    missing = ndim - x.ndim
    return x.reshape(x.shape[:1] + (1,) * missing + x.shape[1:]) if missing else x


def repeated(x: Array, size: int) -> Array:
    """A batch in which every example is x."""
    return ops.broadcast_to(x, shape=(size, *np.shape(x)))


def _loop(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Array:
    examples = ([x[k] if flag else x for x, flag in zip(xs, batched)] for k in range(shape[0]))
    rows = [op(*example, **settings) for example in examples]
    return np.stack(rows) if rows else np.zeros(shape)


def _broadcasting(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Any:
    return op(*(pad_rows(x, len(shape)) if b else x for x, b in zip(xs, batched)), **settings)


def _along_axes(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Array:
    xs, axis = [x if b else repeated(x, shape[0]) for x, b in zip(xs, batched)], settings["axis"]
    shifted = axis + 1 if isinstance(axis, int) else _shifted(axis)
    return op(*xs, **settings | {"axis": shifted})


def _shifted(axes: Axes) -> Axes:
    return tuple([axis + 1 for axis in axes])


def _matmul(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Array:
    (a, b), (a_ndim, b_ndim) = xs, (x.ndim - flag for x, flag in zip(xs, batched))
    if not batched[1] and b_ndim <= 2 and a.size:  # the examples are just more rows: one product
        product = a.reshape(-1, a.shape[-1]) @ b
    elif not batched[0] and a_ndim <= 2 and b_ndim == 1:
        product = b @ a.T
    else:
        a = a[..., None, :] if a_ndim == 1 else a
        b = b[..., None] if b_ndim == 1 else b
        ndim = 1 + max(a_ndim, b_ndim, 2)
        a, b = (pad_rows(x, ndim) if flag else x for x, flag in zip((a, b), batched))
        product = a * b if a.shape[-1] == 1 else a @ b  # an outer product has nothing to sum
    return product.reshape(shape)


def _index(op: Op, xs: list[Array], batched: list[bool], shape: Shape, settings: Any) -> Array:
    """For `index` and `scatter_add` alike: the same key, with the batch axis worked in."""
    (x, *arrays), key, size = xs, settings["key"], shape[0]
    if not arrays:
        return _keyed(op, xs, (ALL, *key), shape)
    if not any(batched[1:]):  # NumPy may move indexed axes to the front, but the last stays last
        key = (*key, ALL) if ... in key else key
        batch_last = _keyed(op, [np.moveaxis(x, 0, -1), *arrays], key, (*shape[1:], size))
        return np.moveaxis(batch_last, -1, 0)
    if key[: len(arrays)] != (ops.HOLE,) * len(arrays) or any(a.dtype == bool for a in arrays):
        return _loop(op, xs, batched, shape, settings)
    # Each example has its own indices: x[row, indices[row]], for all rows at once.
    ndim = 1 + max(a.ndim - flag for a, flag in zip(arrays, batched[1:]))
    arrays = [pad_rows(a, ndim) if flag else a for a, flag in zip(arrays, batched[1:])]
    x, rows = x if batched[0] else repeated(x, size), pad_rows(np.arange(size), ndim)
    return _keyed(op, [x, rows, *arrays], (ops.HOLE, *key), shape)


def _keyed(op: Op, xs: list[Array], key: tuple[Any, ...], shape: Shape) -> Array:
    return op(*xs, key=key) if op is ops.index else op(*xs, key=key, shape=shape)


ALONG_AXES = [ops.total, ops.amax, ops.amin, ops.log_softmax, ops.concatenate]
ALONG_AXES += [primitives.argmax, primitives.argmin, primitives.argsort, primitives.cumsum]
ON_ANY_STACK = [bookkeeping.forbid, *linalg.ON_STACKS]
RULES: dict[Op, Callable[[Op, list[Array], list[bool], Shape, Any], Array]] = {
    **dict.fromkeys(ALONG_AXES, _along_axes),
    **dict.fromkeys(ON_ANY_STACK, lambda op, xs, batched, shape, settings: op(*xs, **settings)),
    ops.reshape: lambda op, xs, batched, shape, settings: op(*xs, shape=shape),
    ops.transpose: lambda op, xs, batched, shape, s: op(*xs, axes=(0, *_shifted(s["axes"]))),
    ops.broadcast_to: lambda op, xs, _, shape, s: op(pad_rows(xs[0], len(shape)), shape=shape),
    ops.matmul: _matmul,
    primitives.solve: _broadcasting,  # over all axes but the last two
    ops.index: _index,
    ops.scatter_add: _index,
}
