"""What counts as small in a run. All of it is relative, so the problem's scale does not matter."""

import numpy as np

from ..engine.ops import Array
from ..optim.checks import positive
from .objective import ROUNDINGS, Point

RUNAWAY = 1e50  # times the starting size of x


class Tolerances:
    def __init__(
        self, start: Point, dtype: np.dtype[np.floating], eps: float, tol: float | None
    ) -> None:
        # A step is negligible below `fine`. If rounding stops the run first, `rough` will do.
        self.fine = eps ** (2 / 3) if tol is None else positive("tol", tol)
        self.rough = max(self.fine, eps**0.4)
        self._eps, self._start = eps, start
        self._reach = float(abs(start.x).max())  # the largest variable so far, up to 1
        self._far = RUNAWAY * max(self._reach, 1)
        self._abyss = min(2 * start.loss, -(float(np.finfo(dtype).max) ** 0.45))

    def follow(self, point: Point) -> None:
        if self._reach < 1:
            self._reach = max(self._reach, float(abs(point.x).max()))

    @property
    def _unit(self) -> float:
        """The size against which a variable that tends to 0 is measured."""
        return min(self._reach, 1) or 1

    def sizes(self, point: Point) -> Array:
        return np.maximum(abs(point.x), self._unit)

    def stake(self, point: Point) -> float:
        """The size against which a change in the loss is measured."""
        return max(self._start.loss - point.loss, abs(point.loss))

    def is_negligible(self, point: Point, new: Point) -> bool:
        """Has each variable kept its leading digits, or else vanished, with next to no gain?"""
        size, change = abs(point.x), abs(new.x - point.x)
        if change.max() > self.fine * max(size.max(), 1):  # the usual case, answered quickly
            return False
        if point.loss - new.loss > self.fine * self.stake(point):
            return bool((change <= ROUNDINGS * self._eps * size).all())
        has_vanished = size + change <= self.fine * self._unit
        return bool(((change <= self.fine * size) | has_vanished).all())

    def is_near(self, point: Point, newton_step: Array, tol: float) -> bool:
        """Is the Newton step within `tol` of each variable, or tiny and with nothing to gain?"""
        if (abs(newton_step) <= tol * abs(point.x)).all():
            return True
        is_tiny = (abs(newton_step) <= tol * self.sizes(point)).all()
        return bool(is_tiny and -point.gradient @ newton_step / 2 <= tol**2 * self.stake(point))

    def is_clearly_lower(self, other: Point, point: Point) -> bool:
        """Is it somewhere else, and lower by more than any rounding?"""
        is_lower = other.loss < point.loss - self._eps**0.5 * abs(point.loss)
        return is_lower and bool((abs(other.x - point.x) > self.rough * self.sizes(point)).any())

    def is_still_falling(self, point: Point) -> bool:
        """Vastly far from the start, is the slope along the way still a fair share of its mean?"""
        way, fall = point.x - self._start.x, self._start.loss - point.loss
        is_far = abs(way).max() > max(abs(self._start.x).max(), 1) / self._eps**0.4
        return bool(is_far and abs(point.gradient @ way) > fall / 10 > abs(point.loss) / 20)

    def has_run_away(self, point: Point) -> bool:
        return not (
            point.is_finite and abs(point.x).max() <= self._far and point.loss >= self._abyss
        )
