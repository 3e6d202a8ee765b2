"""What counts as small in a run. All of it is relative, so the problem's scale does not matter."""

import numpy as np
from numpy import ndarray

from ...optim.checks import positive
from ..objective import ROUNDINGS, Objective, Point, length

RUNAWAY = 1e50  # times the starting size of x


class Tolerances:
    def __init__(self, f: Objective, start: Point, tol: float | None) -> None:
        # A step is negligible below `fine`. If rounding stops the run first, `rough` will do.
        self.fine = f.eps ** (2 / 3) if tol is None else positive("tol", tol)
        self.rough = max(self.fine, f.eps**0.4)
        self.start, self._eps = start, f.eps
        self._largest = float(abs(start.x).max())  # the largest variable so far, up to 1
        self._farthest = RUNAWAY * max(self._largest, 1)
        self._lowest_loss = min(2 * start.loss, -(float(np.finfo(f.dtype).max) ** 0.45))

    def follow(self, point: Point) -> None:
        if self._largest < 1:
            self._largest = max(self._largest, float(abs(point.x).max()))

    @property
    def unit(self) -> float:
        """The size against which a variable that tends to 0 is measured."""
        return min(self._largest, 1) or 1

    def sizes(self, point: Point) -> ndarray:
        return np.maximum(abs(point.x), self.unit)

    def loss_scale(self, point: Point) -> float:
        """The size against which a change in the loss is measured: its own, or its fall so far."""
        return max(self.start.loss - point.loss, abs(point.loss))

    def is_negligible(self, point: Point, new: Point) -> bool:
        """Has each variable kept its leading digits, or else vanished, with next to no gain?"""
        step = new.x - point.x
        if length(step) > self.rough * (length(point.x) + len(step)):  # the usual case, quickly
            return False
        size, change, gain = abs(point.x), abs(step), point.loss - new.loss
        if gain > self.fine * self.loss_scale(point):
            return bool((change <= ROUNDINGS * self._eps * size).all())
        # Once the loss has stopped changing, the method has little to go by but rounding.
        tol = self.rough if abs(gain) <= self._eps**0.75 * abs(point.loss) else self.fine
        return bool(((change <= tol * size) | (size + change <= self.fine * self.unit)).all())

    def is_clearly_lower(self, other: Point, point: Point) -> bool:
        """Is it somewhere else, and lower by more than any rounding?"""
        is_lower = other.loss < point.loss - self._eps**0.5 * abs(point.loss)
        return is_lower and bool((abs(other.x - point.x) > self.rough * self.sizes(point)).any())

    def is_still_falling(self, point: Point) -> bool:
        """Vastly far from the start, is the slope along the way still a fair share of its mean?"""
        way, fall = point.x - self.start.x, self.start.loss - point.loss
        is_far = abs(way).max() > max(abs(self.start.x).max(), 1) / self._eps**0.4
        is_steep = abs(point.gradient @ way) > fall / 10 > abs(point.loss) / 20
        return bool(is_steep and is_far)

    def has_run_away(self, point: Point) -> bool:
        is_in_range = length(point.x) <= self._farthest and point.loss >= self._lowest_loss
        return not (is_in_range and point.is_finite)
