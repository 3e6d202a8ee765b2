"""What `race` returns: the runs, their table, and their pictures."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..second_order.stopping.status import Status
from .racetrack import Racetrack
from .run import Run


@dataclass(repr=False, eq=False)
class Race(Racetrack):
    """`runs` is in the order entered, `race["adam"]` is one of them, `str(race)` the table."""

    notes: Sequence[str] = ()
    printed_in: int | None = None  # the notebook cell that printed the table

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        rows, columns = list(map(self._row, self.runs)), []
        for title in rows[0]:
            cells = [title, *(row[title] for row in rows)]
            justify = str.ljust if title in ("method", "status") else str.rjust
            columns.append([justify(text, max(map(len, cells))) for text in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*columns)]
        lines += [f"{run.name}: {run.message}" for run in self if run.status == Status.REFUSED]
        lines += [f"medians of {len(self.runs[0].seeds)} seeds"] * bool(self.runs[0].seeds)
        return "\n".join([*lines, *self.notes])

    def _row(self, run: Run) -> dict[str, str]:
        refused, figures = run.status == Status.REFUSED, {}
        if run.seeds:
            low, high = np.quantile([each.loss for each in run.seeds], [0.25, 0.75])
            figures["middle half"] = f"{low:.3g} to {high:.3g}"
        if self.contest.metric:
            figures[self.contest.metric] = _score(run.score)
        if run.val_score is not None:
            figures["val loss"] = f"{run.val_loss:.4g}"
            figures[f"val {self.contest.metric}"] = _score(run.val_score)
        counts = [f"{n} {status}" for status, n in Counter(x.status for x in run.seeds).items()]
        return {
            "method": run.name,
            "lr": run.rate or "-",
            "final loss": "-" if refused else f"{run.loss:.4g}",
            **(dict.fromkeys(figures, "-") if refused or run.diverged else figures),
            self.contest.step_name: str(run.steps),
            "evaluations": str(run.evaluations),
            "time": f"{1000 * run.seconds:.1f} ms",
            "status": ", ".join(counts) if len(counts) > 1 else run.status,
        }

    def print(self) -> None:
        print(self)
        self.printed_in = _notebook_cell()

    def _ipython_display_(self) -> None:
        if self.printed_in != _notebook_cell():  # or a cell that ends in a race shows it twice
            print(self)


def _score(score: Any) -> str:
    return f"{score:.3f}" if score > -100 else f"{score:.3g}"  # R² has no lower bound


def _notebook_cell() -> int:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return int(shell.execution_count) if shell else 0
