"""The driver: take a method's steps, and say truthfully why they ended.

A small gradient proves nothing, since its size depends on the units of f and x. So a run goes on
until its steps are negligible. Only then is the true curvature surveyed: the run has converged if
the Newton step is negligible too, and the flattest directions lead nowhere lower.
"""

import math
from typing import Protocol

import numpy as np

from .line_search import StrongWolfe
from .objective import ROUNDINGS, Objective, Point, length
from .plateau import is_on_plateau
from .solver import search
from .survey import Survey, survey, walk
from .tolerances import Tolerances

MESSAGES = {
    "converged": "at a minimum: the Newton step is negligible, and no direction leads lower",
    "saddle": "the gradient vanishes, but this is no minimum: some direction leads lower",
    "diverged": "the loss or the variables grew without bound, or became NaN",
    "stalled": "the method can go no lower, but the best point is no smooth minimum: it may be at "
    "a kink, a plateau or the edge of the domain, be blurred by rounding, or have been overshot",
    "out of iterations": "max_iter was reached before a minimum",
    "callback": "the callback stopped the run",
}
PATIENCE = 20  # steps in which neither the loss nor the gradient reaches a new low


class Method(Protocol):
    @property
    def is_guarded(self) -> bool: ...

    def advance(self, objective: Objective, point: Point) -> Point | None: ...


class Descent:
    """Call `step` until `status` is set. `point` is the latest point."""

    def __init__(self, method: Method, objective: Objective, tol: float | None = None) -> None:
        self.method, self.objective = method, objective
        self.status: str | None = None
        with np.errstate(all="ignore"):
            self.point = self._lowest = self._start = objective.start()
        self._scale = Tolerances(self.point, objective.function.dtype, objective.eps, tol)
        self._faintest = length(self.point.gradient)
        self._idle = self._steps = self._next_survey = 0
        # Below this share of the largest curvature, rounding makes a flat valley look unfinished.
        self._flat = math.sqrt(objective.eps)

    @np.errstate(all="ignore")
    def step(self) -> bool:
        """Move to the next point and return True, or set `status` and return False."""
        new = self.method.advance(self.objective, self.point)
        if new is not None and self._scale.has_run_away(new):
            self.status = "diverged"
            return False
        if new is None or self._scale.is_negligible(self.point, new) or self._idle >= PATIENCE:
            new = self._rescue() if self.method.is_guarded else self._carry_on(new)
        if new is None:
            return False
        self._idle = 0 if self._is_progress(new) else self._idle + 1
        self._faintest = min(self._faintest, length(new.gradient) or math.inf)
        self._lowest = new if new.loss <= self._lowest.loss else self._lowest
        self._scale.follow(new)
        self.point, self._steps = new, self._steps + 1
        return True

    @np.errstate(all="ignore")
    def run_out(self) -> None:
        """End the run for want of iterations. The last of them may yet have reached a minimum."""
        self.status = self._verdict() or "out of iterations"

    def outcome(self) -> tuple[str, Point]:
        """The status, and the best point seen. Of two that rounding blurs, a verified minimum."""
        assert self.status and self.objective.best
        status, point, best = self.status, self.point, self.objective.best
        if status == "saddle":  # not the lower point that showed it up, which no step reached
            return status, self._lowest
        if status != "converged":
            return status, best
        if self._scale.is_clearly_lower(self._lowest, point):
            return "stalled", best
        return status, best if self._steps and self._scale.is_negligible(point, best) else point

    def _is_progress(self, new: Point) -> bool:
        is_lower = new.loss < self._lowest.loss - self.objective.noise(new)
        return is_lower or length(new.gradient) < self._faintest / 2

    # ---- When the method's own steps lead nowhere. ----

    def _rescue(self) -> Point | None:
        """A lower point found with the true curvature; or None, with the status set."""
        objective, point, scale = self.objective, self.point, self._scale
        if lower := self._passed_over():
            return lower
        found = survey(objective, point, scale.sizes(point))
        step = found.newton_step(objective.eps)
        if not scale.is_near(point, step, scale.fine):
            trial = search(objective, point, step, StrongWolfe())
            new: Point = trial.point if trial else point
            if trial and self._is_progress(new) and not scale.is_negligible(point, new):
                return new
        is_stationary = self._is_stationary(found, self._flat)
        if is_stationary and scale.is_still_falling(point):  # x is too large for any step to show
            self.status = "diverged"
            return None
        if lower := self._way_down(found):
            return lower
        is_minimum = is_stationary and not self._is_on_plateau()
        if lower := self._passed_over():  # the look round a plateau may have found one
            return lower
        self.status = "converged" if is_minimum else "stalled"
        return None

    def _passed_over(self) -> Point | None:
        """A trial point that no step went to, if it is clearly lower than this one."""
        best = self.objective.best
        return best if best and self._scale.is_clearly_lower(best, self.point) else None

    def _carry_on(self, new: Point | None) -> Point | None:
        """A method with no safeguard is judged, but never helped."""
        if new is None or self._steps >= self._next_survey:
            self._next_survey = self._steps + 1 + self._steps // 4  # surveys cost, so ever fewer
            self.status = self._verdict() or ("stalled" if new is None else None)
        return None if self.status else new

    def _verdict(self) -> str | None:
        """What kind of stationary point this is, if it is one."""
        point = self.point
        found = survey(self.objective, point, self._scale.sizes(point))
        if not self._is_stationary(found, self.objective.eps):
            return None
        if self._scale.is_still_falling(point):
            return "diverged"
        if self._way_down(found):
            return "saddle"
        return "stalled" if self._is_on_plateau() else "converged"

    def _is_stationary(self, found: Survey, floor: float) -> bool:
        """Is the Newton step negligible? Or long only along a valley of equally low points?"""
        point, scale, step = self.point, self._scale, found.newton_step(floor)
        if scale.is_near(point, step, scale.rough):
            return True
        gain = -float(point.gradient @ step) / 2
        is_pointless = gain <= max(self.objective.noise(point), scale.fine**2 * scale.stake(point))
        return is_pointless and found.is_beside_valley(step, scale.fine * scale.sizes(point))

    def _way_down(self, found: Survey) -> Point | None:
        """A clearly lower point along a flat or falling direction: a way off a saddle."""
        point, sizes = self.point, self._scale.sizes(self.point)
        # To be lower than this point is not enough: it must beat the minimum just beside it.
        gain = -float(point.gradient @ found.newton_step(self._flat)) / 2
        level = point.loss - self.objective.noise(point) - 4 * gain
        for direction in found.flattest():
            stride = direction * (10 * self._scale.rough / abs(direction / sizes).max())
            for sign in (1, -1):
                lowest = walk(self.objective, point, sign * stride, found.gradient_noise)
                if lowest.loss < level:
                    return lowest
        return None

    def _is_on_plateau(self) -> bool:
        point, scale = self.point, self._scale
        negligible = ROUNDINGS * self.objective.eps * scale.stake(point)
        return is_on_plateau(self.objective, point, self._start, scale.sizes(point), negligible)
