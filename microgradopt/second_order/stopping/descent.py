"""Watch a method's points go by, and say truthfully why they ended.

A small gradient proves nothing, since its size depends on the units of f and x. So a run goes on
until its steps close in on a point, or lead nowhere. Then the curvature there gives a `verdict`.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...engine.flat import read_flat
from ...engine.modes import allow_nan
from ...optim import Optimizer
from ..checks import start_of
from ..evaluation import split
from ..objective import Objective, Point
from ..solver import Solver, iterate
from .status import Status
from .tolerances import Tolerances
from .verdict import Verdict

PATIENCE = 20  # steps in which neither the loss nor the gradient reaches a new low
CRAWLS = 8  # costly rescues that gain next to nothing, after which the run has stalled
RISES = 3  # a run that ends with this many new highs of the loss in a row has diverged


class Descent:
    """A run of one method on one function. `point` is where it is, and `status` why it ended."""

    status: Status | None = None
    verdict: Verdict  # the latest

    def __init__(self, method: Optimizer, f: Objective, tol: float | None = None) -> None:
        self.method, self.f, self.steps = method, f, 0
        first_point = method.first_point if isinstance(method, Solver) else Objective.__call__
        self.point = self._lowest = self._highest = start_of(f, first_point)
        self._tol = Tolerances(f, self.point, tol)
        self._is_guarded = isinstance(method, Solver) and method.is_guarded
        self._least_slope, self._gain = self.point.slope, 0.0
        self._idle_steps = self._rises = self._crawls = self._next_verdict = 0

    def advance(self, most: int, after_step: Callable[[Point], None]) -> None:
        """Take this many steps, or fewer if the run gets a status."""
        tol, last = self._tol, self.steps + most
        may_finish_early = self._is_guarded and tol.allows_shortcuts
        with np.errstate(all="ignore"):
            points = self._points_from(self.point)
            while self.steps < last and not self.status:
                new = next(points, None)
                if new and tol.has_run_away(new):
                    self.status = Status.DIVERGED
                elif not new or self._idle_steps >= PATIENCE or tol.is_negligible(self.point, new):
                    if not self._is_guarded:
                        self._look_now_and_then(has_ended=not new)
                    elif new := self._rescue(new if new and self.steps else self.point):
                        points = self._points_from(new)
                if new and not self.status:
                    is_close = may_finish_early and tol.is_closing_in(self.point, new, self._gain)
                    self._move_to(new)
                    after_step(new)
                    if is_close and not self.status:
                        self._try_to_finish()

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
        if not self.steps or best.loss >= point.loss - self.f.noise(point):
            return status, point
        is_same = (abs(best.x - point.x) <= self._tol.fine * self._tol.sizes(point)).all()
        return status, best if is_same else point

    def _points_from(self, point: Point) -> Iterator[Point]:
        if isinstance(self.method, Solver):
            return iterate(self.method, self.f, point)
        return _follow_rule(self.method, self.f, point)

    def _move_to(self, new: Point) -> None:
        noise = self.f.noise(new)
        self._idle_steps = 0 if self._is_progress(new, noise) else self._idle_steps + 1
        self._least_slope = min(self._least_slope, new.slope or math.inf)
        self._rises = self._rises + 1 if new.loss > self._highest.loss + noise else 0
        self._highest = new if self._rises else self._highest
        self._lowest = new if new.loss <= self._lowest.loss else self._lowest
        self._gain, self.point, self.steps = self.point.loss - new.loss, new, self.steps + 1
        if isinstance(self.method, Solver):
            self.method.steps += 1

    def _is_progress(self, new: Point, least_gain: float) -> bool:
        return new.loss < self._lowest.loss - least_gain or new.slope < self._least_slope / 2

    def _try_to_finish(self) -> None:
        self.verdict = Verdict(self.f, self.point, self._tol, is_guarded=True)
        self._tol.close /= 1000  # verdicts cost, so any next try comes much later
        if self.verdict.is_sharp and not self._passed_over():
            self.status, self.point = Status.CONVERGED, self.verdict.point

    def _rescue(self, point: Point) -> Point | None:
        """The method's steps lead nowhere. Find a lower point, or else set the status."""
        verdict = self.verdict = Verdict(self.f, point, self._tol, is_guarded=True)
        status: Status | None = Status.CONVERGED
        self.point, lower = verdict.point, None
        if not verdict.is_sharp:
            lower = verdict.newton_search()
            if not (lower and self._is_progress(lower, self.f.noise(lower))):
                status, lower = verdict.judge()
        lower = lower or self._passed_over()
        if status == Status.DIVERGED or not lower:
            self.status = status
            return None
        self._crawls += not self._is_progress(lower, 1e-6 * abs(lower.loss))
        self.status = Status.STALLED if self._crawls > CRAWLS else None
        return lower

    def _passed_over(self) -> Point | None:
        """A trial point that no step went to, if it is clearly lower than the verdict's."""
        best, point = self.f.best, self.verdict.point
        return best if best and best.is_finite and self._tol.is_clearly_lower(best, point) else None

    def _look_now_and_then(self, has_ended: bool) -> None:
        """A method with no safeguard keeps its own path, and only gets verdicts: ever fewer."""
        if has_ended or self.steps >= self._next_verdict:
            self._next_verdict = self.steps + 1 + self.steps // 4
            self.status = self._judged() or (Status.STALLED if has_ended else None)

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
