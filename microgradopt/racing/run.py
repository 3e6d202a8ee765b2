"""A Run: one method's part in a race."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from ..nn import Module
from ..second_order.stopping.status import Status

AGAINST = ("steps", "evaluations", "time")  # the measures of what a run has spent


class Course(NamedTuple):
    """The way that a run went. With several seeds, the points are the first one's."""

    curves: np.ndarray  # [loss or validation loss, seed, step]
    places: np.ndarray  # the steps whose points were kept
    points: np.ndarray


@dataclass(repr=False, eq=False)
class Run:
    """With several seeds, its figures are their medians."""

    name: str
    method: str
    lr: Any
    status: Status
    message: str  # why it stopped
    progress: dict[str, np.ndarray]  # what had been spent at each step, by each measure
    follow: Callable[[], Course]  # called only when the course is wanted: it may repeat the run
    loss: float
    late_loss: float  # the highest in the run's last tenth
    score: float | None = None  # on a model: the accuracy or R² on the training rows
    val_loss: float | None = None
    val_score: float | None = None
    model: Module | None = None  # this method's trained copy
    seeds: list["Run"] = field(default_factory=list)  # the run on each seed, if there were several
    sweep: dict[float, float] = field(default_factory=dict)  # each rate tried, and its final loss

    @cached_property
    def course(self) -> Course:
        return self.follow()

    @cached_property
    def losses(self) -> np.ndarray:
        return np.asarray(np.median(self.course.curves[0], 0))

    @property
    def val_losses(self) -> np.ndarray:
        return np.ravel(np.median(self.course.curves[1:], 1))

    @property
    def path(self) -> np.ndarray:
        """Flat points, a row each."""
        return self.course.points.reshape(len(self.course.places), -1)

    @property
    def path_losses(self) -> np.ndarray:
        return np.asarray(self.course.curves[0, 0, self.course.places])

    @property
    def diverged(self) -> bool:
        return self.status == Status.DIVERGED

    @property
    def rate(self) -> str:
        """The learning rate, for display."""
        return "" if self.lr is None else "schedule" if callable(self.lr) else f"{self.lr:.3g}"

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
    steps = np.arange(max(run.steps for run in runs) + 1)

    def follow() -> Course:
        curves = [run.course.curves.take(steps, -1, mode="clip") for run in runs]
        return runs[0].course._replace(curves=np.concatenate(curves, 1))

    median = replace(runs[0], status=mode(run.status for run in runs), follow=follow, seeds=runs)
    median.progress = {"steps": steps} | {
        measure: np.median([run.progress[measure].take(steps, mode="clip") for run in runs], 0)
        for measure in ("evaluations", "time")
    }
    for figure in ("loss", "late_loss", "score", "val_loss", "val_score"):
        if getattr(median, figure) is not None:
            setattr(median, figure, float(np.median([getattr(run, figure) for run in runs])))
    return median
