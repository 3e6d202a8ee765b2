"""Bounds, by a change of variables: the solver moves a free u, and f sees x(u), which stays inside.

Away from the bounds x is u, so no digit is lost. Near one it is a parabola that touches the bound
and turns back. So a minimum on a bound is an ordinary, smooth minimum in u, for every method.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ..engine.flat import flatten, read_flat
from ..engine.ops import Op
from ..engine.trees import leaves, leaves_like
from .objective import Objective, Point

OFF_THE_BOUND = 1e-2  # of the margin: on a bound x(u) has no slope, so a start is moved this far


class Box:
    def __init__(self, low: ndarray, high: ndarray, x0: ndarray, dtype: np.dtype[Any]) -> None:
        self.low, self.high, self.dtype = low, high, dtype
        gaps = np.nan_to_num([x0 - low, high - x0], posinf=1).clip(0, high - low)
        # A parabola covers a margin of x, and twice as much of u.
        margins = self._margins = np.minimum(gaps.clip(1) / 2, (high - low) / 4).clip(1e-300)
        tips, is_near = np.array([low - margins[0], high + margins[1]]), list(gaps < margins)
        depths = np.where(gaps, 2 * np.sqrt(gaps / margins), OFF_THE_BOUND) * margins
        # From a start in a margin, u is measured from the tip, where x needs all of its digits.
        self._origin = np.select(is_near, list(tips), 0)
        self._tips = tips - self._origin
        self.start = np.select(is_near, [depths[0], -depths[1]], x0) * (low < high)

        bend = Op("bend", lambda u: self._at(u)[2])
        slope = Op("slope", lambda u: self._at(u)[1], lambda g, out, u: g * bend(u))
        self.inside = Op("inside", lambda u: self._at(u)[0], lambda g, out, u: g * slope(u))

    @np.errstate(all="ignore")  # an absent bound gives infinities, in branches that are not taken
    def _at(self, u: ndarray) -> ndarray:
        """x(u), and its first and second derivatives."""
        (first, last), (below, above), sign = self._tips, self._margins, 1.0
        is_beyond = (u < first) | (u > last)
        if is_beyond.any():  # then u is reflected at the tips, as often as it takes
            width = (last - first).clip(1e-300)
            past = np.maximum(first - u, u - last) % (2 * width)
            back, sign = np.minimum(past, 2 * width - past), 1 - 2 * (is_beyond & (past <= width))
            u = np.select([u < first, u > last], [first + back, last - back], u)
        up, down = (u - first) / (2 * below), (last - u) / (2 * above)
        x = np.where(up < 1, self.low + below * up**2, u + self._origin)
        x = np.where(down < 1, self.high - above * down**2, x)
        slope = sign * np.minimum(np.minimum(up, down), 1)
        bend = (up < 1) / (2 * below) - (down < 1) / (2 * above)
        is_free = self.low < self.high
        return np.array([np.fmin(np.fmax(x, self.low), self.high), is_free * slope, is_free * bend])

    def curvature(self, u: ndarray, gradient: ndarray) -> ndarray:
        """What the bend of x(u) adds to the Hessian's diagonal, where that is positive."""
        _, slope, bend = self._at(u)
        return np.nan_to_num(gradient / slope * bend, posinf=0).clip(0)

    def best_near(self, f: Objective, x: ndarray) -> Point:
        """The point at x or, if that is no worse, exactly on the bounds that x all but touches."""
        point, (below, above) = f(x), np.finfo(float).eps * self._margins
        touching = np.select(
            [x - self.low < below, self.high - x < above], [self.low, self.high], x
        )
        new = point if np.array_equal(touching, x) else f(touching)
        return new if -np.inf < new.loss <= point.loss + f.noise(point) else point


def box_from_pairs(bounds: Any, form: Any) -> Box | None:
    """From a pair (low, high) for each variable. As in SciPy, a start outside is moved inside."""
    if bounds is not None and not hasattr(bounds, "lb"):
        if np.shape(bounds := np.array(bounds, object))[1:] != (2,):
            raise ValueError(
                "bounds is a pair (low, high) for each variable, with None for no bound"
            )
        bounds = bounds.T
    return box_from_sides(bounds, form, moves_start=True)


def box_from_sides(bounds: Any, form: Any, moves_start: bool = False) -> Box | None:
    """From (low, high), or SciPy's Bounds. `form` is x0, with parameters for its arrays."""
    if bounds is None:
        return None
    sides = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if len(sides) != 2:
        raise ValueError("bounds is (low, high): all the lower bounds, and then all the upper ones")
    low, high = _side(sides[0], form, -np.inf), _side(sides[1], form, np.inf)
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError("each lower bound must be a number no higher than its upper bound")
    x0 = read_flat(leaves(form))
    dtype = min((p.dtype for p in leaves(form)), key=lambda dtype: dtype.itemsize)
    if not moves_start and ((x0 < low.astype(dtype)) | (x0 > high.astype(dtype))).any():
        raise ValueError("x0 is outside the bounds, which are (all the lows, all the highs)")
    if not np.isfinite(x0).all() or np.isinf([low, high]).all():
        return None
    return Box(_inwards(low, high, dtype), _inwards(high, low, dtype), x0, dtype)


def _side(side: Any, form: Any, absent: float) -> ndarray:
    """One bound for each variable, from one number, from all in a row, or from the form of x0."""
    parameters = leaves(form)
    if (
        parameters[0] is not form
        and isinstance(side, (dict, list, tuple))
        and len(side) == len(form)
    ):
        parts = zip(leaves_like(form, side), parameters)
        side = flatten([np.broadcast_to(part, p.shape) for part, p in parts])
    numbers = np.array([absent if x is None else x for x in np.ravel(side)], float)
    size = sum(p.size for p in parameters)
    if len(numbers) not in (1, size):
        raise ValueError(f"there are {size} variables, but bounds for {len(numbers)}")
    is_absent = numbers * np.sign(absent) > 1e150  # as the largest float is; it would overflow
    return np.broadcast_to(np.where(is_absent, absent, numbers), size)


def _inwards(bound: ndarray, other: ndarray, dtype: np.dtype[Any]) -> ndarray:
    """The nearest bound that the dtype can hold, and that is no wider."""
    rounded = bound.astype(dtype)
    is_wider = np.where(bound < other, rounded < bound, rounded > bound)
    return np.where(is_wider, np.nextafter(rounded, other.astype(dtype)), rounded).astype(float)
