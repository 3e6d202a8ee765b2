"""Is the point at which a method has stopped a minimum? When unsure, the answer is no."""

import math

import numpy as np
from numpy import ndarray

from ..objective import ROUNDINGS, Objective, Point, length
from ..residuals import SumOfSquares
from .status import Status
from .surroundings import Surroundings
from .survey import DenseSurvey, survey
from .tolerances import Tolerances


class Verdict:
    def __init__(self, f: Objective, point: Point, tol: Tolerances, is_guarded: bool) -> None:
        """`is_guarded`: will the Newton step be tried, if it is not negligible?"""
        # A variable that tends to 0 never keeps its leading digits. Put it at 0, if no worse.
        tiny = (point.x != 0) & (abs(point.x) <= tol.rough * tol.unit)
        if tiny.any() and (new := f(np.where(tiny, 0, point.x))).is_finite:
            point = new if new.loss <= point.loss else point
        self.point, self._f, self._tol, self._is_guarded = point, f, tol, is_guarded
        reach = 1 if is_guarded else 2 * tol.rough
        self.survey = found = survey(f, point, tol.sizes(point), reach)
        # A small variable whose value matters to the loss is measured against itself.
        effects = found.diagonal * point.x**2
        matters = effects > math.sqrt(f.eps) * abs(point.loss)
        self._sizes = np.where(matters, abs(point.x), tol.sizes(point))
        self._rounding = f.eps**2 * float(effects.sum())  # the loss that x's last digits are worth

    def is_near(self, step: ndarray, within: float) -> bool:
        """Is the Newton step `within` each variable's size, with next to nothing to gain?"""
        point, tol = self.point, self._tol
        if (abs(step) <= within * abs(point.x)).all():
            return self._gains_nothing(step, within**2 * tol.loss_scale(point))
        return bool((abs(step) <= within * tol.sizes(point)).all()) and self._gains_nothing(step)

    def _gains_nothing(self, step: ndarray, allowed: float = 0.0) -> bool:
        gain = -float(self.point.gradient @ step) / 2
        return gain <= max(allowed, self._f.noise(self.point), self._rounding)

    def is_sharp_minimum(self) -> bool:
        """The usual case: H is positive definite, and holds a fair way beyond the Newton step.

        Then a minimum lies at the end of that step, and `point` is moved there.
        """
        f, found, tol = self._f, self.survey, self._tol
        if not (isinstance(found, DenseSurvey) and found.curvatures[0] > f.eps**0.75):
            return False
        axes = found.V / np.sqrt(found.curvatures) / found.scale[:, None]  # in these, H is I
        newton, probe = self.point.gradient @ axes, np.cos(np.arange(f.size))
        if abs(axes @ newton / self._sizes).max() > 100 * tol.rough:
            return False
        probe *= 20 * tol.rough / abs(axes @ probe / self._sizes).max()
        probe *= max(1, 4 * length(newton) / length(probe))
        change = (f(self.point.x + axes @ probe).gradient - self.point.gradient) @ axes
        if not length(change - probe) <= length(probe) / 10:
            return False
        while not self.is_near(-axes @ newton, tol.fine):
            new = f(self.point.x - axes @ newton)
            if not length(shorter := new.gradient @ axes) < length(newton) / 10:
                return self.is_near(-axes @ newton, tol.rough)  # the rest of g is rounding
            self.point, newton = new, shorter
        return True

    def judge(self) -> tuple[Status | None, Point | None]:
        """What kind of stationary point it is, if it is one; and a lower point, if any is near."""
        f, point, found, tol = self._f, self.point, self.survey, self._tol
        # A guarded method has just tried the whole Newton step. What is left of that step along
        # the flattest directions is rounding, which would make a level valley look unfinished.
        step = found.newton_step(math.sqrt(f.eps) if self._is_guarded else f.eps)
        is_stationary = self.is_near(step, tol.rough) or (
            self._gains_nothing(step, tol.fine**2 * tol.loss_scale(point))
            and found.is_beside_valley(step, tol.fine * tol.sizes(point))
        )
        if is_stationary and tol.is_still_falling(point):  # x is too large for any step to show
            return Status.DIVERGED, None
        zero = min(f.eps**1.5 * tol.start.loss, ROUNDINGS**2 * self._rounding)
        if isinstance(f, SumOfSquares) and point.loss <= zero:  # nothing can be lower
            return Status.CONVERGED, None
        if not (is_stationary or self._is_guarded):
            return None, None
        ground = Surroundings(f, point, found, tol)
        for direction in found.flattest(self._sizes, ground.probe_variables()):
            if not ground.lower:
                ground.walk(direction, self._sizes)
        if ground.lower:
            return Status.SADDLE, ground.lower
        if isinstance(found, DenseSurvey):  # if H promises a fall that is not there, H is wrong
            stride = abs(found.V[:, 0] / found.scale / self._sizes).max()
            is_stationary &= -found.curvatures[0] / stride**2 <= f.eps**0.25 * tol.loss_scale(point)
        return Status.CONVERGED if is_stationary and ground.is_minimum else Status.STALLED, None
