"""Timing, and the table that every benchmark prints."""

import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

ROUNDS = 5
SECONDS_A_ROUND = 0.1
SECONDS_TO_SETTLE = 0.05  # the last contender's worker threads spin for a while after it ends


class Row(NamedTuple):
    label: str
    ours: float
    peer: str
    theirs: float
    goal: float | None = None  # the least ratio wanted
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(*contenders: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    """Seconds a call for each, after warming up: the median of rounds in which they take turns."""
    calls = []
    for work in contenders:
        work(), work()
        calls.append(max(1, int(SECONDS_A_ROUND / seconds(work))))
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds):
        for work, count, found in zip(contenders, calls, times):
            time.sleep(SECONDS_TO_SETTLE)
            start = time.perf_counter()
            for _ in range(count):
                work()
            found.append((time.perf_counter() - start) / count)
    return [statistics.median(found) for found in times]


def _amount(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.4g} {unit}"
    scale, name = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {name}"


def report(title: str, rows: Iterable[Row], mean_goal: float | None = None) -> None:
    """Print the rows as a Markdown table, each as soon as it is measured."""
    print(f"\n### {title}\n\n| workload | ours | peer | its figure | ratio | goal |")
    print("| --- | ---: | --- | ---: | ---: | --- |")
    ratios = []
    for row in rows:
        ratios.append(row.ratio)
        figures = f"{_amount(row.ours, row.unit)} | {row.peer} | {_amount(row.theirs, row.unit)}"
        print(f"| {row.label} | {figures} | {_verdict(row.ratio, row.goal)} |", flush=True)
    if mean_goal is not None:
        mean = statistics.geometric_mean(ratios)
        print(f"| **geometric mean** | | | | {_verdict(mean, mean_goal)} |")


def _verdict(ratio: float, goal: float | None) -> str:
    wanted = "" if goal is None else f"{goal:.2g}x" + ("" if ratio >= goal else ", **missed**")
    return f"{ratio:.2f}x | {wanted}"
