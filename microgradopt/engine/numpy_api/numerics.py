"""Differences, integrals, interpolation, convolution and polynomials."""

from typing import Any

import numpy as np

from .. import ops
from ..boundary import value_of
from ..ops import Array, Op
from .arguments import (
    Function,
    along,
    arraylike,
    axes_of,
    cast,
    common_dtype,
    floats,
    operand,
    reduced_shape,
)
from .linalg import norm, pinv
from .movers import take
from .shapes import concatenate, stack

LATER, EARLIER = slice(1, None), slice(None, -1)


def diff(
    x: Array, n: int = 1, axis: int = -1, prepend: Array = None, append: Array = None
) -> Array:
    if n < 0:
        raise ValueError(f"np.diff takes an order of 0 or more, not {n}")
    x = arraylike(x)
    if n and (prepend is not None or append is not None):
        edge = reduced_shape(x, axis, True)
        pieces = [arraylike(piece) for piece in (prepend, x, append) if piece is not None]
        x = concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in pieces], axis)
    minus = ops.not_equal if x.dtype == bool else ops.subtract
    for _ in range(n):
        x = minus(along(x, axis, LATER), along(x, axis, EARLIER))
    return x


def gradient(f: Array, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Any:
    if arraylike(f).dtype == bool:
        raise TypeError("np.gradient takes numbers, not truth values")
    f = floats(f)
    axes, spacings = axes_of(f, axis), tuple(map(floats, spacings or [1]))
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    slopes = tuple(
        _slopes(f.swapaxes(k, -1), h, edge_order).swapaxes(k, -1)
        for k, h in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(axes) == 1 else slopes


def _slopes(f: Array, spacing: Array, edge_order: int) -> Array:
    """The slope of the parabola through each point and its neighbours, by divided differences."""
    n = f.shape[-1]
    if edge_order > 2 or n <= edge_order or spacing.shape not in [(), (n,)]:
        raise ValueError("np.gradient needs edge_order + 1 points, and one spacing or a place each")
    h = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, (n - 1,))
    chord = diff(f) / h
    bend = diff(chord) / (h[1:] + h[:-1])
    first, inner, last = chord[..., :1], chord[..., :-1] + bend * h[:-1], chord[..., -1:]
    if edge_order != 1:
        first, last = first - bend[..., :1] * h[0], last + bend[..., -1:] * h[-1]
    return cast(concatenate([first, inner, last], -1), f.dtype)


def trapezoid(y: Array, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    y, widths = arraylike(y), operand(dx)
    if x is not None:
        x = arraylike(x)
        later_axes = y.ndim - 1 - axis % y.ndim if x.ndim == 1 else 0  # one x for all the curves
        widths = diff(x.reshape(x.shape + (1,) * later_axes), 1, 0 if x.ndim == 1 else axis)
    return np.sum(widths * (along(y, axis, LATER) + along(y, axis, EARLIER)) / 2.0, axis)


def interp(x: Array, xp: Array, fp: Array, left: Array = None, right: Array = None) -> Array:
    x, xp, fp = (cast(arraylike(values), np.float64) for values in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"np.interp needs two equal vectors, not {xp.shape} and {fp.shape}")
    if xp.size == 0:  # NumPy's versions differ on this
        raise NotImplementedError("no points")
    k = np.clip(np.searchsorted(xp, x, "right") - 1, 0, max(len(xp) - 2, 0))
    (x0, x1), (f0, f1) = ([take(p, k), take(p, (k + 1) % len(p))] for p in (xp, fp))
    is_left, is_right = x < xp[0], x > xp[-1]
    inside = ops.where(is_left | is_right, x0, x)
    fraction = ops.where(x0 == x1, 1, (inside - x0) / ops.where(x0 == x1, 1, x1 - x0))
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    return np.select([is_left, is_right], [left, right], f0 + fraction * (f1 - f0))


# Each one's derivative is the other. The first has every overlap, the second only the whole ones.
_convolve: Op = Op(
    "convolve",
    np.convolve,
    lambda g, out, a, v: _correlate(g, v),
    lambda g, out, a, v: _correlate(g, a),
)
_correlate: Op = Op(
    "correlate",
    np.correlate,
    lambda g, out, a, v: _convolve(g, v),
    lambda g, out, a, v: _correlate(a, g),
)


def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    v, a = sorted((np.atleast_1d(arraylike(x)) for x in (v, a)), key=len)
    if mode not in ("full", "same", "valid"):
        raise NotImplementedError(f"mode={mode!r}")
    if mode == "valid":
        return _correlate(a, v[::-1])
    return _convolve(a, v) if mode == "full" else _convolve(a, v)[(len(v) - 1) // 2 :][: len(a)]


def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = arraylike(a), arraylike(v)
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


def linspace(
    start: Array, stop: Array, num: int = 50, endpoint: bool = True, axis: int = 0
) -> Array:
    dtype = common_dtype(start, stop, 1.0)
    start, stop = np.broadcast_arrays(*(cast(arraylike(x), dtype) for x in (start, stop)))
    share = np.linspace(0, 1, num, endpoint, dtype=dtype).reshape(-1, *[1] * start.ndim)
    return np.moveaxis(ops.where(share == 1, stop, start + share * (stop - start)), 0, axis)


def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    powers = [np.ones_like(np.vander(value_of(x), 1)[:, 0])]  # NumPy checks x, and picks the dtype
    count = len(x) if N is None else N
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return stack(powers if increasing else powers[::-1], 1)[:, :count]


def polyval(p: Array, x: Array) -> Array:
    """Horner's rule, from the highest power down."""
    x = arraylike(x)
    y = np.zeros_like(x)
    for coefficient in arraylike(p):
        y = y * x + coefficient
    return y


def polyfit(x: Array, y: Array, deg: int, rcond: Any = None, w: Array = None) -> Array:
    x, y = floats(x), floats(y)
    if deg < 0 or y.ndim not in (1, 2) or x.shape != y.shape[:1] or x.size == 0:
        raise ValueError(f"np.polyfit cannot fit degree {deg} to shapes {x.shape} and {y.shape}")
    w = np.ones(len(x)) if w is None else arraylike(w)
    table = vander(x, deg + 1) * w[:, None]
    scale = ops.detach(norm(table, axis=0))  # columns of like size lose fewer digits
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    return pinv(table / scale, rcond=rcond) * w / scale[:, None] @ y


FUNCTIONS: dict[Any, Function] = {
    np.diff: diff,
    np.gradient: gradient,
    np.trapezoid: trapezoid,
    np.interp: interp,
    np.convolve: convolve,
    np.correlate: correlate,
    np.linspace: linspace,
    np.vander: vander,
    np.polyval: polyval,
    np.polyfit: polyfit,
}
