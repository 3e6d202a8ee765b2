"""Is the point at which a method has stopped a minimum? When unsure, the answer is no."""

import math

import numpy as np
from numpy import ndarray

from ..line_search import Line, StrongWolfe
from ..objective import ROUNDINGS, Objective, Point, length
from ..residuals import SumOfSquares
from .status import Status
from .surroundings import Surroundings
from .survey import DenseSurvey, Survey, survey, uneven
from .tolerances import Tolerances


class Verdict:
    """Usually the minimum `is_sharp`, and `point` has been moved onto it. If not, `judge` it."""

    is_sharp = False

    def __init__(self, f: Objective, point: Point, tol: Tolerances, is_guarded: bool) -> None:
        """`is_guarded`: may the run take Newton steps of the verdict's?"""
        self._f, self._tol, self._is_guarded = f, tol, is_guarded
        self._lm = f if isinstance(f, SumOfSquares) and f.jacobians else None  # f, if J is in use
        # A variable that tends to 0 never keeps its leading digits. Put it at 0, if no worse.
        tiny = (point.x != 0) & (abs(point.x) <= tol.rough * tol.unit(point))
        if tiny.any() and (new := f(np.where(tiny, 0, point.x))).is_finite:
            point = new if new.loss <= point.loss else point
        if self._lm and f.evaluate.is_heavy and is_guarded and tol.allows_shortcuts:
            J = self._lm.linearised(point.x).J  # it is at hand; if JᵀJ will do, H is never needed
            if np.isfinite(gram := J.T @ J).all():
                self._adopt(DenseSurvey(gram, point, f.eps))
                self.is_sharp = self._steps_lead_back(is_exact=False)
        if not self.is_sharp:
            self._adopt(survey(f, point, tol.sizes(point), 1 if is_guarded else 2 * tol.rough))
            self.is_sharp = is_guarded and self._steps_lead_back(is_exact=True)

    def _adopt(self, found: Survey) -> None:
        self.survey, self.point, eps = found, found.point, self._f.eps
        # A small variable whose value matters to the loss is measured against itself.
        effects = found.diagonal * self.point.x**2
        matters = effects > math.sqrt(eps) * abs(self.point.loss)
        self._sizes = np.where(matters, abs(self.point.x), self._tol.sizes(self.point))
        self._rounding = eps**2 * float(effects.sum())  # the loss that x's last digits are worth

    def _steps_lead_back(self, is_exact: bool) -> bool:
        """Is H positive definite, and true beyond the Newton step? Then a minimum is at its end.

        If H is only JᵀJ, the steps must also undo a push in no special direction. Each multiplies
        the error by I − (JᵀJ)⁻¹H, which cannot shrink any part along a curvature of 0 or less.
        """
        f, found, tol = self._f, self.survey, self._tol
        if not (isinstance(found, DenseSurvey) and found.curvatures[0] > f.eps**0.75):
            return False
        axes = found.V / np.sqrt(found.curvatures) / found.scale[:, None]  # in these, H is I
        slopes = self.point.gradient @ axes
        if abs(axes @ slopes / self._sizes).max() > max(100 * tol.rough, 20 * tol.close):
            return False
        # The push goes beyond the tolerance, and beyond the doubt in where the Newton step ends.
        push = np.copysign(uneven(f.size), -slopes)
        push *= (8 if is_exact else 2) * tol.rough / abs(axes @ push / self._sizes).max()
        push *= max(1, (4 if is_exact else 30) * length(slopes) / length(push))
        for way in (-push, push):  # both ways, since the curvature may change its sign just here
            pushed = f(self.point.x + axes @ (way - slopes))
            if not length(pushed.gradient @ axes - way) <= length(way) / 10:
                return False
        left, allowed = push, math.inf  # what is left of the push, and how much may be
        if not is_exact:
            self.point, slopes, allowed = pushed, pushed.gradient @ axes, length(push) / 300
        while length(left) > allowed or not self._is_near(axes @ -slopes, tol.fine):
            x = f.rounded(self.point.x - axes @ slopes)
            new = self._lm.linearised(x).point if self._lm else f(x)  # a result needs the last J
            if not length(shorter := new.gradient @ axes) < length(slopes) / 10:
                return is_exact and self._is_near(axes @ -slopes, tol.rough)  # the rest is rounding
            self.point, slopes, left = new, shorter, left - slopes
        return True

    def _is_near(self, step: ndarray, within: float) -> bool:
        """Is the Newton step `within` each variable's size, with next to nothing to gain?"""
        point, tol = self.point, self._tol
        if (abs(step) <= within * abs(point.x)).all():
            return self._gains_nothing(step, within**2 * tol.loss_scale(point))
        return self._gains_nothing(step) and bool((abs(step) <= within * tol.sizes(point)).all())

    def _gains_nothing(self, step: ndarray, allowed: float = 0.0) -> bool:
        gain = -float(self.point.gradient @ step) / 2
        return gain <= max(allowed, self._f.noise(self.point), self._rounding)

    def newton_search(self) -> Point | None:
        """The point that a search along the Newton step finds, unless that step is negligible."""
        f, point, step = self._f, self.point, self.survey.newton_step(self._f.eps)
        if self._is_near(step, self._tol.fine):
            return None
        line = Line(f, point, step)
        new: Point = StrongWolfe()(line, line.start, 1.0, f.noise(point)).point
        is_negligible = self._is_near(step, self._tol.rough) and self._tol.is_negligible(point, new)
        return None if new is point or is_negligible else new

    def judge(self) -> tuple[Status | None, Point | None]:
        """What kind of stationary point it is, if it is one; and a lower point, if any is near."""
        f, point, found, tol = self._f, self.point, self.survey, self._tol
        # A guarded method has just tried the whole Newton step. What is left of that step along
        # the flattest directions is rounding, which would make a level valley look unfinished.
        step = found.newton_step(math.sqrt(f.eps) if self._is_guarded else f.eps)
        is_stationary = self._is_near(step, tol.rough) or (
            isinstance(found, DenseSurvey)
            and self._gains_nothing(step, tol.fine**2 * tol.loss_scale(point))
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
