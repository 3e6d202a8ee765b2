"""One method's part in a race: its Entry before, and its Run after."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from ..nn import Module
from ..second_order.stopping.status import Status
from ..training.methods import Method, method_name

AGAINST = ("steps", "evaluations", "time")  # the measures of what a run has spent


class Course(NamedTuple):
    """The way that a run went. With several seeds, the points are the first one's."""

    curves: np.ndarray  # [loss or validation loss, seed, step]
    places: np.ndarray  # the steps whose points were kept
    points: np.ndarray


class Entry(NamedTuple):
    name: str
    method: Method
    lr: Any  # at first a list of the rates to try, which is empty if they are to be searched for
    settings: dict[str, Any]  # for the optimizer, and perhaps a batch_size

    def finished(self, status: Status, message: str, spent: Any, losses: Any, follow: Any) -> "Run":
        """`spent` has a row for each of AGAINST, and `losses` ends with the final loss."""
        status = Status.OUT_OF_STEPS if status.ran_out else status
        about = self.name, method_name(self.method), self.lr, status, message
        late_loss = max(losses[-math.ceil(len(losses) / 10) :])
        return Run(*about, np.array(spent, float), follow, float(losses[-1]), late_loss)


@dataclass(repr=False, eq=False)
class Run:
    """With several seeds, its figures are their medians."""

    name: str
    method: str
    lr: Any
    status: Status
    message: str  # why it stopped
    spent: np.ndarray  # [steps or evaluations or seconds, step]
    follow: Callable[[], Course]  # called only when the course is wanted: it may repeat the run
    loss: float
    late_loss: float  # the highest in the run's last tenth
    score: float | None = None  # on a model: the accuracy or R² on the training rows
    val_loss: float | None = None
    val_score: float | None = None
    model: Module | None = None  # this method's trained copy
    seeds: list["Run"] = field(default_factory=list)  # the run on each seed, if there were several
    sweep: dict[float, float] = field(default_factory=dict)  # each rate tried, and its final loss

    def __post_init__(self) -> None:
        self.progress = dict(zip(AGAINST, self.spent))
        self.steps, self.evaluations = map(int, self.spent[:2, -1])
        self.seconds = float(self.spent[2, -1])
        self.diverged = self.status == Status.DIVERGED
        self.rate = "" if self.lr is None else "schedule" if callable(self.lr) else f"{self.lr:.3g}"

    @cached_property
    def course(self) -> Course:
        return self.follow()

    @cached_property
    def losses(self) -> np.ndarray:
        return np.ravel(np.median(self.course.curves[:1], 1))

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

    def __repr__(self) -> str:
        return f"Run({self.name}: loss {self.loss:.3g} after {self.steps} steps, {self.status})"


def median_of(runs: list[Run]) -> Run:
    """One run to stand for those of several seeds. One that stops early stays where it is."""
    if len(runs) == 1:
        return runs[0]
    steps = np.arange(max(run.steps for run in runs) + 1)
    spent = np.median([run.spent.take(steps, -1, mode="clip") for run in runs], 0)
    spent[0] = steps

    def follow() -> Course:
        curves = [run.course.curves.take(steps, -1, mode="clip") for run in runs]
        return runs[0].course._replace(curves=np.concatenate(curves, 1))

    status = mode(run.status for run in runs)
    median = replace(runs[0], status=status, spent=spent, follow=follow, seeds=runs)
    for figure in ("loss", "late_loss", "score", "val_loss", "val_score"):
        if getattr(median, figure) is not None:
            setattr(median, figure, float(np.median([getattr(run, figure) for run in runs])))
    return median
