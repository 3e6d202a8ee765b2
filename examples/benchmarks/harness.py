"""Timing, and the table that every benchmark prints."""

import os
import statistics
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

SEED = int(os.environ.get("BENCHMARK_SEED", 0))
SUMMARY = "summary: "  # starts a line that `run.py` saves for its last table
ROUNDS = 5
SECONDS_A_ROUND = 0.1
SECONDS_TO_SETTLE = 0.05  # the last contender's worker threads spin for a while after it ends


class Row(NamedTuple):
    label: str
    ours: float
    peer: str
    theirs: float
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
        work()
        once = seconds(work)
        once = seconds(work) if once < SECONDS_A_ROUND else once
        calls.append(max(1, int(SECONDS_A_ROUND / once)))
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
    return f"{float(f'{value * scale:.3g}'):g} {name}"


def report(title: str, rows: Iterable[Row], with_mean: bool = True) -> None:
    """Print the rows as a Markdown table, each as soon as it is measured."""
    print(f"\n### {title}\n\n| workload | ours | peer | its figure | ratio |")
    print("| --- | ---: | --- | ---: | ---: |")
    measured = []
    for row in rows:
        measured.append(row)
        figures = f"{_amount(row.ours, row.unit)} | {row.peer} | {_amount(row.theirs, row.unit)}"
        print(f"| {row.label} | {figures} | {row.ratio:.2f}x |")
    if with_mean:
        mean = statistics.geometric_mean(row.ratio for row in measured)
        worst = min(measured, key=lambda row: row.ratio)
        print(f"| **geometric mean** | | | | {mean:.2f}x |")
        print(f"| **worst row** | | | | {worst.ratio:.2f}x |")
        print(f"{SUMMARY}| {title} | {mean:.2f}x | {worst.ratio:.2f}x: {worst.label} |")
