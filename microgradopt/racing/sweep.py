"""Choosing a learning rate, by trying several in whole runs."""

import math
from dataclasses import replace
from typing import Any

from ..second_order.stopping.status import Status
from .entries import Entry
from .run import Run

SEARCH = "lr sweep: 0.001, 0.01, 0.1, 1, on by tens while an end wins, then 0.3 and 3 × the best"
FIRST_RATES = (0.001, 0.01, 0.1, 1.0)
FURTHEST_RATE = 1e20
BOTTOMLESS = -1e15  # times the starting loss's size: a loss that gets here has no lower bound


class Sweep:
    """Tries an entry's rates or, if it has none, searches for the best as `SEARCH` says."""

    best: Run

    def __init__(self, entry: Entry) -> None:
        self.entry, self.is_searching = entry, not entry.lr
        self._losses: dict[Any, float] = {}  # each rate tried, and its final loss

    def rates_to_try(self) -> list[Any]:
        if not self._losses:
            return self.entry.lr or list(FIRST_RATES)
        if not self.is_searching:
            return []
        if self.best.loss < 0 and self.best.loss < BOTTOMLESS * max(abs(self.best.losses[0]), 1):
            self.is_searching, self._losses = False, {}  # a larger rate would always look better
            return [0.1]
        rate, factors = self.best.lr, [0.3, 3]
        if rate == max(self._losses) < FURTHEST_RATE:
            factors = [10]
        elif rate == min(self._losses) > 1 / FURTHEST_RATE:
            factors = [0.1]
        self.is_searching = len(factors) == 1
        return [float(f"{rate * factor:.0e}") for factor in factors]

    def add(self, run: Run) -> None:
        if not self._losses or _rank(run) < _rank(self.best):
            self.best = run
        self._losses[run.lr] = math.inf if run.diverged else run.loss

    def winner(self) -> Run:
        tried = dict(sorted(self._losses.items())) if len(self._losses) > 1 else {}
        return replace(self.best, sweep=tried)


def _rank(run: Run) -> tuple[float, ...]:
    """Best is the run that converges soonest, or else the lowest all through its last tenth."""
    failures = sum(each.diverged for each in run.seeds or [run])
    if run.diverged:  # the smaller rate is the nearer to one that works
        return failures, math.inf, math.inf, run.lr
    steps = run.steps if run.status == Status.CONVERGED else math.inf
    from_the_middle = abs(math.log((run.lr or 1e-99) / 0.03))  # a tie goes inwards
    # A rate that bounces about must not win by being low at just the last step.
    return failures, steps, run.late_loss, from_the_middle
