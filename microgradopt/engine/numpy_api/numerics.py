"""Differences, integrals, interpolation, convolution and polynomials."""

from typing import Any

import numpy as np

from .. import ops
from ..boundary import value_of
from ..ops import Array, Op
from .arguments import Function, arraylike, axes_of, by_name, cast, floats, operand, require
from .movers import take
from .shapes import along

LATER, EARLIER = slice(1, None), slice(None, -1)


def diff(x: Array, /, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    require(n >= 0, "a negative order")
    if n and (prepend is not None or append is not None):
        edge = [1 if k in axes_of(x, axis) else length for k, length in enumerate(x.shape)]
        pieces = [arraylike(piece) for piece in (prepend, x, append) if piece is not None]
        x = np.concatenate([p if p.ndim else np.broadcast_to(p, edge) for p in pieces], axis)
    minus = ops.not_equal if x.dtype == bool else ops.subtract
    for _ in range(n):
        x = minus(along(x, axis, LATER), along(x, axis, EARLIER))
    return x


def gradient(f: Array, /, *spacings: Array, axis: Any = None, edge_order: int = 1) -> Any:
    require(f.dtype != bool, "truth values")
    axes, spacings = axes_of(f, axis), tuple(map(floats, spacings or [1]))
    if len(spacings) == 1 and spacings[0].ndim == 0:
        spacings *= len(axes)
    slopes = tuple(
        _slopes(floats(f), h, k, edge_order) for k, h in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(axes) == 1 else slopes


def _slopes(f: Array, spacing: Array, axis: int, edge_order: int) -> Array:
    """The slope of the parabola through three points. At the ends, by default, the chord's."""
    n = f.shape[axis]
    require(edge_order in (1, 2) and n > edge_order and spacing.shape in [(), (n,)], "these shapes")
    h = diff(spacing) if spacing.ndim else np.broadcast_to(spacing, (n - 1,))
    chord = diff(f.swapaxes(axis, -1)) / h
    bend = diff(chord) / (h[:-1] + h[1:])
    first, inner, last = chord[..., :1], chord[..., :-1] + bend * h[:-1], chord[..., -1:]
    if edge_order == 2:
        first, last = first - bend[..., :1] * h[0], last + bend[..., -1:] * h[-1]
    slopes = np.concatenate([first, inner, last], -1, dtype=f.dtype)
    return slopes.swapaxes(axis, -1)


def trapezoid(y: Array, /, x: Array = None, dx: Array = 1.0, axis: int = -1) -> Array:
    widths = operand(dx) if x is None else diff(arraylike(x), 1, 0 if np.ndim(x) == 1 else axis)
    if x is not None and widths.ndim == 1:  # one x for all the curves
        widths = widths.reshape(-1, *[1] * (y.ndim - 1 - axis % y.ndim))
    return np.sum(widths * (along(y, axis, LATER) + along(y, axis, EARLIER)) / 2.0, axis)


def interp(x: Array, xp: Array, fp: Array, /, left: Array = None, right: Array = None) -> Array:
    require(xp.ndim == 1 and xp.shape == fp.shape and xp.size, "no points")
    x, xp, fp = (cast(values, np.float64) for values in (x, xp, fp))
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


def convolve(a: Array, v: Array, /, mode: str = "full") -> Array:
    require(mode in ("full", "same", "valid"), f"mode={mode!r}")
    v, a = sorted(np.atleast_1d(v, a), key=len)
    if mode == "valid":
        return _correlate(a, v[::-1])
    return _convolve(a, v) if mode == "full" else _convolve(a, v)[(len(v) - 1) // 2 :][: len(a)]


def correlate(a: Array, v: Array, /, mode: str = "valid") -> Array:
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    dtype = np.result_type(operand(start), operand(stop), 1.0)
    start, stop = np.broadcast_arrays(*(cast(arraylike(x), dtype) for x in (start, stop)))
    share = np.linspace(0, 1, num, endpoint, dtype=dtype).reshape(-1, *[1] * start.ndim)
    return ops.where(share == 1, stop, start + share * (stop - start))


def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    powers = [np.vander(value_of(x), 1)[:, 0]]  # all ones: NumPy checks x, and picks the dtype
    count = len(x) if N is None else N
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]


def polyval(p: Array, x: Array, /) -> Array:
    """Horner's rule, from the highest power down."""
    y = np.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


def polyfit(x: Array, y: Array, /, deg: int, w: Array = None) -> Array:
    require(deg >= 0 and y.ndim <= 2 and x.shape == y.shape[:1] and x.size, "these shapes")
    x, w = floats(x), np.ones(len(x)) if w is None else arraylike(w)
    table = vander(x, deg + 1) * w[:, None]
    scale = np.linalg.norm(ops.detach(table), axis=0)  # columns of like size lose fewer digits
    return np.linalg.pinv(table / scale, len(x) * np.finfo(x.dtype).eps) * w / scale[:, None] @ y


FUNCTIONS: dict[Any, Function] = {
    **by_name(np, diff, gradient, trapezoid, interp, convolve, correlate),
    **by_name(np, linspace, vander, polyval, polyfit),
}
