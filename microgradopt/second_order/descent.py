"""The driver: take a method's steps, and say truthfully why they ended.

A small gradient proves nothing, since its size depends on the units of f and x. So a run goes on
until its steps are negligible. Only then is the true curvature surveyed: the run has converged if
the Newton step is negligible too, and the flattest directions lead nowhere lower.
"""

import math
from typing import Protocol

import numpy as np

from ..engine.ops import Array
from ..optim.checks import positive
from .line_search import StrongWolfe
from .objective import Objective, Point, length
from .solver import search
from .survey import Survey, survey, walk

MESSAGES = {
    "converged": "at a minimum: the Newton step is negligible, and no direction leads lower",
    "saddle": "the gradient vanishes, but this is no minimum: some direction leads lower",
    "diverged": "the loss or the variables grew without bound, or became NaN",
    "stalled": "the method can go no lower, but the best point is no smooth minimum: it may be at "
    "a kink or the edge of the domain, be blurred by rounding, or have been overshot",
    "out of iterations": "max_iter was reached before a minimum",
    "callback": "the callback stopped the run",
}
PATIENCE = 20  # steps in which neither the loss nor the gradient reaches a new low
RUNAWAY = 1e50  # times the starting size of x


class Method(Protocol):
    @property
    def is_guarded(self) -> bool: ...

    def advance(self, objective: Objective, point: Point) -> Point | None: ...


class Descent:
    """Call `step` until `status` is set. `point` is the latest point."""

    def __init__(self, method: Method, objective: Objective, tol: float | None = None) -> None:
        self.method, self.objective = method, objective
        # A step is negligible below `tol`. If rounding stops the run first, `rough_tol` will do.
        self.tol = objective.eps ** (2 / 3) if tol is None else positive("tol", tol)
        self.rough_tol = max(self.tol, objective.eps**0.4)
        self.status: str | None = None
        with np.errstate(all="ignore"):
            self.point = self._start = objective.start()
        self._lowest, self._flattest = self.point, length(self.point.gradient)
        self._reach = self._start_size = float(abs(self.point.x).max())
        self._idle = self._steps = self._next_survey = 0

    def step(self) -> bool:
        """Move to the next point and return True, or set `status` and return False."""
        with np.errstate(all="ignore"):
            new = self.method.advance(self.objective, self.point)
            if new is not None and self._has_run_away(new):
                self.status = "diverged"
                return False
            if new is None or self._is_negligible(new) or self._idle >= PATIENCE:
                new = self._rescue() if self.method.is_guarded else self._carry_on(new)
            if new is None:
                return False
            self._idle = 0 if self._is_progress(new) else self._idle + 1
            self._flattest = min(self._flattest, length(new.gradient))
        self._lowest = new if new.loss <= self._lowest.loss else self._lowest
        self._reach = max(self._reach, float(abs(new.x).max())) if self._reach < 1 else 1.0
        self.point, self._steps = new, self._steps + 1
        return True

    def run_out(self) -> None:
        """End the run for want of iterations. The last of them may yet have reached a minimum."""
        with np.errstate(all="ignore"):
            found = survey(self.objective, self.point, self._sizes())
            is_near = self._is_near(found, self.rough_tol, self.objective.eps)
            self.status = self._verdict(found) if is_near else "out of iterations"

    def outcome(self) -> tuple[str, Point]:
        """The status, and the best point seen. Of two that rounding blurs, a verified minimum."""
        assert self.status and self.objective.best
        point, lowest, best = self.point, self._lowest, self.objective.best
        if self.status == "saddle":  # not the lower point that showed it up, which no step reached
            return self.status, lowest
        if self.status != "converged" or (self._steps and self._is_negligible(best)):
            return self.status, best
        if lowest.loss >= point.loss - self._blur():
            return self.status, point
        is_here = (abs(lowest.x - point.x) <= self.rough_tol * self._sizes()).all()
        return (self.status, lowest) if is_here else ("stalled", best)

    # ---- When the method's own steps lead nowhere. ----

    def _rescue(self) -> Point | None:
        """A lower point found with the true curvature; or None, with the status set."""
        objective, point, eps = self.objective, self.point, self.objective.eps
        best = objective.best or point
        if best.loss < point.loss - self._blur() and not self._is_negligible(best):
            return best  # a trial that the line search passed over
        found = survey(objective, point, self._sizes())
        if not self._is_near(found, self.tol, eps):
            trial = search(objective, point, found.newton_step(len(point.x) * eps), StrongWolfe())
            if trial and self._is_progress(trial.point) and not self._is_negligible(trial.point):
                return Point(*trial.point)
        if lower := self._way_down(found):
            return lower
        is_near = self._is_near(found, self.rough_tol, math.sqrt(eps))
        self.status = "converged" if is_near else "stalled"
        return None

    def _carry_on(self, new: Point | None) -> Point | None:
        """A method with no safeguard is judged, but never helped."""
        if new is None or self._steps >= self._next_survey:
            self._next_survey = self._steps + 1 + self._steps // 4  # surveys cost, so ever fewer
            found = survey(self.objective, self.point, self._sizes())
            if self._is_near(found, self.rough_tol, math.sqrt(self.objective.eps)):
                self.status = self._verdict(found)
                return None
        return new

    def _verdict(self, found: Survey) -> str:
        return "saddle" if self._way_down(found) else "converged"

    def _way_down(self, found: Survey) -> Point | None:
        """A clearly lower point along a flat or falling direction: a way off a saddle."""
        point, sizes = self.point, self._sizes()
        # To be lower than this point is not enough: it must beat the minimum just beside it.
        gain = -float(point.gradient @ found.newton_step(math.sqrt(self.objective.eps))) / 2
        level = point.loss - self.objective.noise(point) - 4 * gain
        for direction in found.flattest():
            stride = direction * (10 * self.rough_tol / abs(direction / sizes).max())
            for sign in (1, -1):
                lowest = walk(self.objective, point, sign * stride, found.gradient_noise)
                if lowest.loss < level:
                    return lowest
        return None

    # ---- What counts as small. All of it is relative, so the problem's scale does not matter. ----

    def _unit(self) -> float:
        """The size against which a variable that tends to 0 is measured."""
        return min(self._reach, 1) or 1

    def _sizes(self) -> Array:
        return np.maximum(abs(self.point.x), self._unit())

    def _drop(self) -> float:
        return max(self._start.loss - self.point.loss, 0)

    def _blur(self) -> float:
        return math.sqrt(self.objective.eps) * abs(self.point.loss)

    def _is_negligible(self, new: Point) -> bool:
        """Has each variable kept its leading digits, or else vanished?"""
        size, change = abs(self.point.x), abs(new.x - self.point.x)
        if change.max() > self.tol * max(size.max(), 1):
            return False
        has_vanished = size + change <= self.tol * self._unit()
        return bool(((change <= self.tol * size) | has_vanished).all())

    def _is_progress(self, new: Point) -> bool:
        is_lower = new.loss < self._lowest.loss - self.objective.noise(new)
        return is_lower or length(new.gradient) < self._flattest / 2

    def _is_near(self, found: Survey, tol: float, floor: float) -> bool:
        """Is the Newton step within `tol` of each variable, or tiny and with nothing to gain?"""
        point, step = self.point, found.newton_step(floor)
        if (abs(step) <= tol * abs(point.x)).all():
            return True
        gain, stake = -float(point.gradient @ step) / 2, max(self._drop(), abs(point.loss))
        return bool((abs(step) <= tol * self._sizes()).all() and gain <= tol**2 * stake)

    def _has_run_away(self, new: Point) -> bool:
        abyss = min(
            2 * self._start.loss, -(float(np.finfo(self.objective.function.dtype).max) ** 0.45)
        )
        is_far = not abs(new.x).max() <= RUNAWAY * max(self._start_size, 1)
        return is_far or new.loss < abyss or not new.is_finite
