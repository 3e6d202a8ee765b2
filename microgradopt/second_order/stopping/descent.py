"""Watch a method's points go by, and say truthfully why they ended.

A small gradient proves nothing, since its size depends on the units of f and x. So a run goes on
until its steps are negligible. Only then is the true curvature surveyed, for a `verdict`.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...engine.flat import read_flat
from ...engine.modes import allow_nan
from ...optim import Optimizer
from ..line_search import StrongWolfe
from ..objective import Line, Objective, Point, length, split
from ..solver import Solver, iterate
from .status import Status
from .tolerances import Tolerances
from .verdict import Verdict

PATIENCE = 20  # steps in which neither the loss nor the gradient reaches a new low
CRAWLS = 8  # costly rescues that gain next to nothing, after which the run has stalled
RISES = 3  # a run that ends with this many new highs of the loss in a row has diverged


class Descent:
    """A run of one method on one function. `point` is where it is, and `status` why it ended."""

    verdict: Verdict  # the latest

    def __init__(self, method: Optimizer, f: Objective, tol: float | None = None) -> None:
        self.method, self.f, self.steps = method, f, 0
        self.status: Status | None = None
        self.point = self._lowest = self._highest = f.start()
        self._tol = Tolerances(f, self.point, tol)
        self._is_guarded = isinstance(method, Solver) and method.is_guarded
        self._least_slope = length(self.point.gradient)
        self._idle_steps = self._rises = self._crawls = self._next_survey = 0

    def advance(self, most: int, after_step: Callable[[Point], None]) -> None:
        """Take this many steps, or fewer if the run gets a status."""
        with np.errstate(all="ignore"):
            points, last = self._points_from(self.point), self.steps + most
            while self.steps < last and not self.status:
                new = next(points, None)
                if new and self._tol.has_run_away(new):
                    self.status = Status.DIVERGED
                elif not new or self._is_stuck(new):
                    if not self._is_guarded:
                        new = self._carry_on(new)
                    elif new := self._rescue(new):
                        points = self._points_from(new)
                        self._count_crawl(new)
                if new and not self.status:
                    self._move_to(new)
                    after_step(new)

    def run_out(self) -> None:
        """End the run for want of iterations. The last of them may yet have reached a minimum."""
        with np.errstate(all="ignore"):
            status = Status.DIVERGED if self._rises >= RISES else self._judged()
        self.status = status or Status.OUT_OF_ITERATIONS

    def outcome(self) -> tuple[Status, Point]:
        """The status, and the best point seen. Of two that rounding blurs, a verified minimum."""
        assert self.status and self.f.best
        status, point, best = self.status, self.point, self.f.best
        if status == Status.SADDLE:  # not the lower point that showed it up, which no step reached
            return status, self._lowest
        if status != Status.CONVERGED:
            return status, best
        if self._tol.is_clearly_lower(self._lowest, point):
            return Status.STALLED, best
        is_better = best.loss < point.loss - self.f.noise(point)
        is_same = (abs(best.x - point.x) <= self._tol.fine * self._tol.sizes(point)).all()
        return status, best if self.steps and is_better and is_same else point

    def _points_from(self, point: Point) -> Iterator[Point]:
        if isinstance(self.method, Solver):
            return iterate(self.method, self.f, point)
        return _follow_rule(self.method, self.f, point)

    def _move_to(self, new: Point) -> None:
        self._idle_steps = 0 if self._is_progress(new) else self._idle_steps + 1
        self._least_slope = min(self._least_slope, length(new.gradient) or math.inf)
        self._rises = self._rises + 1 if new.loss > self._highest.loss + self.f.noise(new) else 0
        self._highest = new if self._rises else self._highest
        self._lowest = new if new.loss <= self._lowest.loss else self._lowest
        self._tol.follow(new)
        self.point, self.steps = new, self.steps + 1
        if isinstance(self.method, Solver):
            self.method.steps += 1

    def _is_stuck(self, new: Point) -> bool:
        return self._idle_steps >= PATIENCE or self._tol.is_negligible(self.point, new)

    def _is_progress(self, new: Point) -> bool:
        is_lower = new.loss < self._lowest.loss - self.f.noise(new)
        return is_lower or length(new.gradient) < self._least_slope / 2

    # ---- When the method's own steps lead nowhere. ----

    def _rescue(self, last: Point | None) -> Point | None:
        """A lower point, found with the true curvature; or None, with the status set."""
        if lower := self._passed_over():
            return lower
        point = last if last and self.steps else self.point
        verdict = self.verdict = Verdict(self.f, point, self._tol, is_guarded=True)
        is_sharp, self.point = verdict.is_sharp_minimum(), verdict.point
        if not is_sharp and (lower := self._newton_search(verdict)):
            return lower
        status, lower = (Status.CONVERGED, None) if is_sharp else verdict.judge()
        if status != Status.DIVERGED and (lower := lower or self._passed_over()):
            return lower
        self.status = status
        return None

    def _newton_search(self, verdict: Verdict) -> Point | None:
        f, point, tol = self.f, self.point, self._tol
        step = verdict.survey.newton_step(f.eps)
        if verdict.is_near(step, tol.fine):
            return None
        line = Line(f, point, step)
        new: Point = StrongWolfe()(line, line.start, 1.0, f.noise(point)).point
        # A step that looks negligible may yet be a long one for a tiny, delicate variable.
        matters = not (verdict.is_near(step, tol.rough) and tol.is_negligible(point, new))
        return new if matters and new is not point and self._is_progress(new) else None

    def _count_crawl(self, new: Point) -> None:
        has_gained = new.loss < self._lowest.loss - 1e-6 * abs(new.loss)
        self._crawls += not (has_gained or length(new.gradient) < self._least_slope / 2)
        self.status = Status.STALLED if self._crawls > CRAWLS else None

    def _passed_over(self) -> Point | None:
        """A trial point that no step went to, if it is clearly lower than this one."""
        best = self.f.best or self.point
        return best if best.is_finite and self._tol.is_clearly_lower(best, self.point) else None

    def _carry_on(self, new: Point | None) -> Point | None:
        """A method with no safeguard keeps its own path, and only gets a verdict now and then."""
        if new is None or self.steps >= self._next_survey:
            self._next_survey = self.steps + 1 + self.steps // 4  # surveys cost, so ever fewer
            self.status = self._judged() or (None if new else Status.STALLED)
        return new

    def _judged(self) -> Status | None:
        self.verdict = Verdict(self.f, self.point, self._tol, is_guarded=False)
        status = self.verdict.judge()[0]
        self.point = self.verdict.point if status == Status.CONVERGED else self.point
        return status


def _follow_rule(optimizer: Optimizer, f: Objective, point: Point) -> Iterator[Point]:
    """The points of a first-order optimizer, which keeps x in its parameters."""
    while True:
        for parameter, g in zip(f.parameters, split(point.gradient, f.parameters)):
            parameter.grad = g
        with allow_nan():  # it becomes the status
            optimizer.step()
        yield (point := f(read_flat(f.parameters)))
