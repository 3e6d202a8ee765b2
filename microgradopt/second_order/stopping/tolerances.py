"""What counts as small in a run. All of it is relative, so the problem's scale does not matter."""

import numpy as np
from numpy import ndarray

from ...optim.checks import positive
from ..objective import Objective, Point, length
from .survey import FEW

RUNAWAY = 1e50  # times the starting size of x


class Tolerances:
    def __init__(self, f: Objective, start: Point, tol: float | None) -> None:
        # A step is negligible below `fine`. If rounding stops the run first, `rough` will do.
        self.fine = f.eps ** (2 / 3) if tol is None else positive("tol", tol)
        self.rough = max(self.fine, f.eps**0.4)
        # From this `close`, a verdict's own steps can finish the run. Its Hessian also gives the
        # standard errors, so it is taken later, unless those come from the Jacobian.
        self.close = 1e-4 if f.jacobians else 1e-6
        # An early verdict, or one by JᵀJ, ends only just within `fine`: too few digits in float32.
        self.allows_shortcuts = f.size <= FEW and f.dtype == np.float64
        self.start, self._eps, self._largest = start, f.eps, float(abs(start.x).max())
        self._farthest = RUNAWAY * max(self._largest, 1)
        self._lowest_loss = min(2 * start.loss, -(float(np.finfo(f.dtype).max) ** 0.45))

    def unit(self, point: Point) -> float:
        """The size against which a variable that tends to 0 is measured."""
        return 1 if self._largest >= 1 else min(max(self._largest, abs(point.x).max()), 1) or 1

    def sizes(self, point: Point) -> ndarray:
        return np.maximum(abs(point.x), self.unit(point))

    def loss_scale(self, point: Point) -> float:
        """The size against which a change in the loss is measured: its own, or its fall so far."""
        return max(self.start.loss - point.loss, abs(point.loss))

    def is_negligible(self, point: Point, new: Point) -> bool:
        """Has each variable kept its leading digits, or else vanished?"""
        step = new.x - point.x
        if length(step) > self.rough * (length(point.x) + len(step)):  # the usual case, quickly
            return False
        # Once the loss has stopped changing, the method has little to go by but rounding.
        is_level = abs(point.loss - new.loss) <= self._eps**0.75 * abs(point.loss)
        size, change, tol = abs(point.x), abs(step), self.rough if is_level else self.fine
        return bool(((change <= tol * size) | (size + change <= self.fine * self.unit(new))).all())

    def is_closing_in(self, point: Point, new: Point, last_gain: float) -> bool:
        """Is the next step likely to be within `close`? Steps shrink as the root of their gains."""
        if not 0 < (gain := point.loss - new.loss) < last_gain:
            return False
        step, most = new.x - point.x, self.close * min((last_gain / gain) ** 0.5, 300)
        return length(step) <= most * length(new.x) and bool((abs(step) <= most * abs(new.x)).all())

    def is_clearly_lower(self, other: Point, point: Point) -> bool:
        """Is it somewhere else, and lower by more than any rounding?"""
        is_lower = other.loss < point.loss - self._eps**0.5 * abs(point.loss)
        return is_lower and bool((abs(other.x - point.x) > self.rough * self.sizes(point)).any())

    def is_still_falling(self, point: Point) -> bool:
        """Vastly far from the start, is the slope along the way still a fair share of its mean?"""
        way, fall = point.x - self.start.x, self.start.loss - point.loss
        is_far = abs(way).max() > max(self._largest, 1) / self._eps**0.4
        is_steep = abs(point.gradient @ way) > fall / 10 > abs(point.loss) / 20
        return bool(is_steep and is_far)

    def has_run_away(self, point: Point) -> bool:
        is_in_range = length(point.x) <= self._farthest and point.loss >= self._lowest_loss
        return not (is_in_range and point.is_finite)
