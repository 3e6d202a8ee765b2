"""The records of a race: a Run for each method, their table, and their pictures."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np

from ..second_order.stopping.status import Status
from ..training.methods import method_name
from ..viz.canvas import Axes, Canvas, Figure, Target
from ..viz.racetrack import AGAINST, Racetrack


@dataclass(repr=False, eq=False)
class Run:
    """One method's part in a race. With several seeds, its figures are their medians."""

    name: str
    method: str
    lr: Any
    status: Status
    message: str  # why it stopped
    curves: dict[str, np.ndarray]  # "loss", and perhaps "validation loss": a row for each seed
    progress: dict[str, np.ndarray]  # the steps, evaluations and time spent, along the curves
    trail: Callable[[], Any]  # gives some places along the curves, and the point at each
    model: Any = None  # in a race on a model, this method's trained copy
    score: float | None = None  # and its accuracy or R² on the training rows
    val_score: float | None = None
    seeds: list["Run"] = field(default_factory=list)  # the run on each seed, if there were several
    sweep: dict[float, float] = field(default_factory=dict)  # each rate tried, and its final loss

    @cached_property
    def losses(self) -> np.ndarray:
        return np.asarray(np.median(self.curves["loss"], 0))

    @property
    def val_losses(self) -> np.ndarray:
        return np.asarray(np.median(self.curves.get("validation loss", [[]]), 0))

    @property
    def path(self) -> np.ndarray:
        """Flat points, a row each. With several seeds, they are the first one's."""
        places, points = self.trail()
        return np.asarray(points.reshape(len(places), -1))

    @property
    def path_losses(self) -> np.ndarray:
        return np.asarray(self.curves["loss"][0, self.trail()[0]])

    @property
    def diverged(self) -> bool:
        return self.status == Status.DIVERGED

    @property
    def rate(self) -> str:
        """The learning rate, for display."""
        return "" if self.lr is None else "schedule" if callable(self.lr) else f"{self.lr:.3g}"

    @property
    def loss(self) -> float:
        return float(self.losses[-1])

    @property
    def steps(self) -> int:
        return int(self.progress["steps"][-1])

    @property
    def evaluations(self) -> int:
        return int(self.progress["evaluations"][-1])

    @property
    def seconds(self) -> float:
        return float(self.progress["time"][-1])

    def __repr__(self) -> str:
        return f"Run({self.name}: loss {self.loss:.3g} after {self.steps} steps, {self.status})"


def median_of(runs: list[Run]) -> Run:
    """One run to stand for those of several seeds. One that stops early stays where it is."""
    if len(runs) == 1:
        return runs[0]
    along = np.arange(max(run.steps for run in runs) + 1)

    def stacked(curves: list[np.ndarray]) -> np.ndarray:
        return np.array([curve.take(along, mode="clip") for curve in curves])

    run = replace(runs[0], status=mode(run.status for run in runs), seeds=runs)
    run.curves = {kind: stacked([x.curves[kind] for x in runs]) for kind in run.curves}
    run.progress = {k: np.median(stacked([x.progress[k] for x in runs]), 0) for k in AGAINST}
    run.progress["steps"] = along
    run.score = np.median([x.score for x in runs])
    run.val_score = None if run.val_score is None else np.median([x.val_score for x in runs])
    return run


@dataclass(repr=False, eq=False)
class Race(Racetrack):
    """`runs` is in the order entered, `race["adam"]` is one of them, `str(race)` the table."""

    runs: list[Run]
    metric: str | None = None
    notes: Sequence[str] = ()
    printed_in: int | None = None  # the notebook cell that printed the table

    def __getitem__(self, name: str) -> Run:
        names = {run.name: run for run in self.runs}
        return names[name if name in names else method_name(name)]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def plot_path(self, name: str, path: Target = None, *, ax: Axes | None = None) -> Figure:
        """One method's path on its contours."""
        run, canvas = self[name], Canvas(path, ax, (4.8, 4.4))
        self._plot_paths(canvas.ax, [run])
        return canvas.finish()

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
            figures["middle half"] = "{:.3g} to {:.3g}".format(
                *np.quantile(run.curves["loss"][:, -1], [0.25, 0.75])
            )
        if self.metric:
            figures[self.metric] = _score(run.score)
        if run.val_score is not None:
            figures["val loss"] = f"{run.val_losses[-1]:.4g}"
            figures[f"val {self.metric}"] = _score(run.val_score)
        counts = [f"{n} {status}" for status, n in Counter(x.status for x in run.seeds).items()]
        return {
            "method": run.name,
            "lr": run.rate or "-",
            "final loss": "-" if refused else f"{run.loss:.4g}",
            **(dict.fromkeys(figures, "-") if refused or run.diverged else figures),
            self.step_name: str(run.steps),
            "evaluations": str(run.evaluations),
            "time": f"{1000 * run.seconds:.1f} ms",
            "status": ", ".join(counts) if len(counts) > 1 else run.status,
        }

    def _ipython_display_(self) -> None:
        if self.printed_in != notebook_cell():  # or a cell that ends in a race shows it twice
            print(self)


def _score(score: Any) -> str:
    return f"{score:.3f}" if score > -100 else f"{score:.3g}"  # R² has no lower bound


def notebook_cell() -> int:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return int(shell.execution_count) if shell else 0
