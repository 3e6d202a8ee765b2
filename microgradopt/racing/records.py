"""The records of a race: a Run for each method, their table, and their pictures."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from typing import Any

import numpy as np

from ..files import FilePath
from ..optim.checks import whole
from ..second_order.stopping.status import Status
from ..training.methods import method_name
from ..viz.canvas import Axes, Canvas, Figure, Target
from ..viz.film import Film
from ..viz.racetrack import AGAINST, Lane, Racetrack


@dataclass(repr=False, eq=False)
class Run:
    """One method's part in a race. With several seeds, its figures are their medians."""

    name: str
    method: str
    is_first_order: bool
    lr: Any
    status: Status
    message: str  # why it stopped
    losses: np.ndarray  # from the start to the end
    progress: dict[str, np.ndarray]  # the steps, evaluations and time spent, at each of `losses`
    path: np.ndarray  # flat points, a row each
    path_steps: np.ndarray  # the step at which each was reached
    model: Any = None  # in a race on a model, this method's trained copy
    score: float | None = None  # and its accuracy or R² on the training rows
    val_losses: np.ndarray | None = None  # on the rows held out, at each of `losses`
    val_score: float | None = None
    seeds: list["Run"] = field(default_factory=list)  # the run on each seed, if there were several
    sweep: dict[float, float] = field(default_factory=dict)  # each rate tried, and its `outcome`

    @property
    def rate(self) -> str:
        """The learning rate, for display."""
        return "" if self.lr is None else "schedule" if callable(self.lr) else f"{self.lr:.3g}"

    @property
    def loss(self) -> float:
        return float(self.losses[-1])

    @property
    def outcome(self) -> float:
        return np.inf if self.status == Status.DIVERGED else self.loss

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
    """One run to stand for those of several seeds. Its path and model are the first seed's."""
    if len(runs) == 1:
        return runs[0]

    def median(figures: list[Any]) -> Any:
        return None if figures[0] is None else np.median(_stacked(figures), 0)

    names = "losses", "score", "val_losses", "val_score"
    medians = {name: median([getattr(run, name) for run in runs]) for name in names}
    progress = {name: median([run.progress[name] for run in runs]) for name in AGAINST}
    progress["steps"] = np.arange(len(medians["losses"]))
    status = mode(run.status for run in runs)
    return replace(runs[0], status=status, progress=progress, seeds=runs, **medians)


def _stacked(curves: list[Any]) -> np.ndarray:
    """A row for each seed. One that stopped early stays where it stopped."""
    size = max(map(np.size, curves))
    return np.array(
        [x if np.size(x) == size else np.pad(x, (0, size - x.size), "edge") for x in curves]
    )


class Race:
    """`runs` is in the order entered, `race["adam"]` is one of them, `str(race)` the table."""

    def __init__(self, runs: list[Run], metric: str | None, landscape: Any, notes: list[str]):
        self.runs, self._metric, self._landscape, self._notes = runs, metric, landscape, notes
        self._step_name = "epochs" if metric else "steps"
        self._printed_in: int | None = None

    def __getitem__(self, name: str) -> Run:
        names = {run.name: run for run in self.runs}
        return names[name if name in names else method_name(name)]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def plot(
        self,
        path: Target = None,
        *,
        ax: Axes | None = None,
        against: str | Sequence[str] = "steps",
        overlay: bool = False,
    ) -> Figure:
        """Each method's path, and the losses `against` "steps", "evaluations" or "time".

        With `overlay` the paths share one panel. Into a given `ax` go the losses alone.
        """
        return self._track.plot(path, ax, _measures(against), overlay)

    def plot_path(
        self, name: str | None = None, path: Target = None, *, ax: Axes | None = None
    ) -> Figure:
        """One method's path on its contours or, with no name, all of them."""
        lanes = [x for x in self._track.lanes if name is None or x.name == self[name].name]
        canvas = Canvas(path, ax, (5.2, 4.6))
        self._track.plot_paths(canvas.ax, lanes, named=name is None)
        return canvas.finish()

    def plot_sweep(self, path: Target = None, *, ax: Axes | None = None) -> Figure:
        """The final loss at each learning rate that was tried."""
        if not any(run.sweep for run in self):
            raise ValueError("no method tried several rates: race with lr=[...], or with no lr")
        canvas = Canvas(path, ax)
        self._track.plot_sweep(canvas.ax)
        return canvas.finish()

    def animate(
        self, path: FilePath | None = None, *, against: str = "steps", frames: int = 80
    ) -> Film:
        """A film of all the methods on one landscape, beside their losses: a .gif or an .html."""
        film = self._track.animate(_measures([against])[0], whole("frames", frames, 2))
        if path is not None:
            film.save(path)
        return film

    @cached_property
    def _track(self) -> Racetrack:
        return Racetrack(list(map(self._lane, self.runs)), self._step_name, *self._landscape)

    def _lane(self, run: Run) -> Lane:
        first, *_ = seeds = run.seeds or [run]
        losses = {"loss": _stacked([each.losses for each in seeds])}
        if run.val_losses is not None:
            losses["validation loss"] = _stacked([each.val_losses for each in seeds])
        count = f"{first.steps:,} {self._step_name.removesuffix('s' * (first.steps == 1))}"
        outcome = f"loss {first.loss:.2g}" if first.status.ran_out else first.status
        title = f"{run.name}{', lr ' * bool(run.rate)}{run.rate}\n{count}, {outcome}"
        heights = np.interp(run.path_steps, first.progress["steps"], first.losses)
        about = run.name, title, run.is_first_order, run.status == Status.DIVERGED
        return Lane(
            *about, run.progress, losses, run.path, run.path_steps, heights, run.lr, run.sweep
        )

    def __repr__(self) -> str:
        columns: dict[str, Callable[[Run], str]] = {
            "method": lambda run: run.name,
            "lr": lambda run: run.rate or "-",
            "final loss": lambda run: "-" if run.status == Status.REFUSED else f"{run.loss:.4g}",
        }
        if seeds := len(self.runs[0].seeds):
            columns["lowest"] = lambda run: _shown(run, min(x.outcome for x in run.seeds), ".3g")
            columns["highest"] = lambda run: _shown(run, max(x.outcome for x in run.seeds), ".3g")
        if self._metric:
            columns[self._metric] = lambda run: _shown(run, run.score, ".3f")
        if self.runs[0].val_losses is not None:
            columns["val loss"] = lambda run: _shown(run, np.ravel(run.val_losses)[-1], ".4g")
            columns[f"val {self._metric}"] = lambda run: _shown(run, run.val_score, ".3f")
        columns[self._step_name] = lambda run: str(run.steps)
        columns["evaluations"] = lambda run: str(run.evaluations)
        columns["time"] = lambda run: f"{1000 * run.seconds:.1f} ms"
        columns["status"] = _status
        padded = []
        for title, cell in columns.items():
            cells = [title, *map(cell, self.runs)]
            justify = str.ljust if title in ("method", "status") else str.rjust
            padded.append([justify(text, max(map(len, cells))) for text in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*padded)]
        lines += [f"{run.name}: {run.message}" for run in self if run.status == Status.REFUSED]
        lines += [f"medians of {seeds} seeds"] * bool(seeds)
        return "\n".join(lines + self._notes)

    def print(self) -> None:
        print(self)
        self._printed_in = _notebook_cell()

    def _ipython_display_(self) -> None:
        if self._printed_in != _notebook_cell():  # or a cell that ends in a race shows it twice
            print(self)
        self._printed_in = None


def _notebook_cell() -> int | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell.execution_count if shell else 0


def _shown(run: Run, figure: Any, form: str) -> str:
    return "-" if run.status in (Status.DIVERGED, Status.REFUSED) else format(figure, form)


def _status(run: Run) -> str:
    counts = Counter(each.status for each in run.seeds).most_common()
    return ", ".join(f"{n} {status}" for status, n in counts) if len(counts) > 1 else run.status


def _measures(against: str | Sequence[str]) -> list[str]:
    measures = [against] if isinstance(against, str) else list(against)
    if not measures or not all(measure in AGAINST for measure in measures):
        raise ValueError(f"against is one or more of {AGAINST}, not {against!r}")
    return measures
