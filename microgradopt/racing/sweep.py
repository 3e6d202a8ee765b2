"""A fair learning rate for each method: the best of several whole runs."""

import math
from dataclasses import replace
from typing import Any

from ..second_order.stopping.status import Status
from .run import Entry, Run

SEARCH = "lr sweep: 0.001, 0.01, 0.1, 1, on by tens while an end wins, then 0.3 and 3 × the best"
FIRST_RATES, FURTHEST_RATE = [0.001, 0.01, 0.1, 1.0], 1e20
BOTTOMLESS = -1e15  # times the starting loss's size: a loss that gets here has no lower bound


def best_runs(contest: Any, entries: list[Entry]) -> list[Run]:
    """Round after round, run every entry at the rates it has yet to try. Keep each one's best."""
    best: dict[str, Run] = {}
    tried: dict[str, dict[float, float]] = {entry.name: {} for entry in entries}
    rates = {entry.name: entry.lr or FIRST_RATES for entry in entries}
    searching = {entry.name for entry in entries if not entry.lr}
    while heats := [entry._replace(lr=lr) for entry in entries for lr in rates.pop(entry.name, ())]:
        for run in contest.run_all(heats):
            is_first = not tried[run.name]
            best[run.name] = run if is_first else min(best[run.name], run, key=_rank)
            tried[run.name][run.lr] = math.inf if run.diverged else run.loss
        for name in searching:
            run = best[name]
            if run.loss < 0 and run.loss < BOTTOMLESS * max(abs(run.losses[0]), 1):
                rates[name], tried[name] = [0.1], {}  # a larger rate would always look better
            else:
                rates[name] = _next_rates(run.lr, list(tried[name]))
        searching = {name for name in searching if tried[name] and len(rates[name]) == 1}
    sweeps = {name: dict(sorted(x.items())) if len(x) > 1 else {} for name, x in tried.items()}
    return [replace(best[name], sweep=sweep) for name, sweep in sweeps.items()]


def _next_rates(best: float, tried: list[float]) -> list[float]:
    """One rate beyond an end that wins. Or else two around the best, which end the search."""
    factors = [0.3, 3]
    if best == max(tried) < FURTHEST_RATE:
        factors = [10]
    elif best == min(tried) > 1 / FURTHEST_RATE:
        factors = [0.1]
    return [float(f"{best * factor:.0e}") for factor in factors]


def _rank(run: Run) -> tuple[float, ...]:
    """Best is the run that converges soonest, or else the lowest all through its last tenth."""
    failures = sum(each.diverged for each in run.seeds or [run])
    if run.diverged:  # the smaller rate is the nearer to one that works
        return failures, math.inf, math.inf, run.lr
    steps = run.steps if run.status == Status.CONVERGED else math.inf
    from_the_middle = abs(math.log((run.lr or 1e-99) / 0.03))  # a tie goes inwards
    # A rate that bounces about must not win by being low at just the last step.
    return failures, steps, run.late_loss, from_the_middle
