"""A race on a model: each run is a call of `fit` on a copy."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from threading import Event
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..compiler.backends import choose_backend
from ..engine import no_grad
from ..engine.flat import read_flat
from ..nn import Module, mse
from ..optim.checks import whole
from ..second_order.stopping.status import Status
from ..training.fit import fit
from ..training.history import History
from ..training.methods import FIRST_ORDER, make_optimizer
from ..training.path import Thinned
from ..training.task import ROWS_AT_ONCE, Task
from ..training.validation import split
from ..viz.surface import heights_of
from .entries import Entry
from .records import Run, median_of
from .threads import side_by_side

CONTOUR_ROWS = 500  # the contours are of the loss on this many of the rows
SMALL = 200_000  # rows × weights, below which an epoch is quicker than a look at it from Python


class ModelContest:
    """The loss of a run is measured after each epoch: on all rows, with L2 and without dropout."""

    takes = ("loss", "l2", "batch_size", "validation", "seed", "replacement", "jit", "backend")

    def __init__(self, model: Any, X: Any, y: Any, epochs: int, seeds: Any, options: Any) -> None:
        if y is None and isinstance(X, tuple) and np.ndim(X[0]):
            X, y = X
        if X is None or y is None:
            raise TypeError("a race with a model, or with seeds, needs data: race(model, X, y)")
        seed, validation = options.pop("seed", 0), options.pop("validation", None)
        self.starts = _starts(model, seed, seeds)
        self.options: Any = {"epochs": epochs, "progress": False, "warn": False, **options}
        first = self.starts[0][1]
        fit(first, X, y, epochs=0, progress=False, **options)  # checks all, notes X's column names
        task = Task(first, X, y, options.get("loss"), options.get("l2", 0.0))
        self.task, self.held_out = split(task, validation, seed)
        if self.held_out:
            self.held_out.l2 = 0  # as in `fit`, the validation loss has no penalty
        self.metric, self.has_residuals = task.metric, task.loss is mse
        sample = self.task.on_rows(
            np.random.default_rng(0).permutation(len(self.task))[:CONTOUR_ROWS]
        )
        self.landscape = heights_of(sample.objective, first.parameters()), None, ()

        compiles = task.is_library_code and options.get("jit") is not False
        self._backend = choose_backend(options.get("backend")) if compiles else None
        tensors = first.named_tensors().values()
        self._is_small = len(task) * sum(x.size for x in tensors) < SMALL
        self._is_plain = compiles and not self.held_out and all(x.requires_grad for x in tensors)
        self._warmed_up: set[str] = set()

    def run_all(self, entries: list[Entry]) -> Iterator[Run]:
        """Each entry's run: the median of its runs on all the seeds."""
        jobs, is_native = [], []
        for entry in entries:
            if entry.name not in self._warmed_up:  # or the first in line would pay for compiling
                self._warmed_up.add(entry.name)
                (at_once := Event()).set()
                self._train(entry, *self.starts[0], True, at_once)
            is_ours = self._backend == "native" and entry.method in FIRST_ORDER
            is_full = (self.options | entry.batching).get("batch_size", "auto") is None
            for k, start in enumerate(self.starts):
                # A step on all the rows, without dropout, reports the loss by itself. Then only
                # the first seed, whose path is drawn, needs a look after each epoch.
                watch = not (k and is_ours and is_full and self._is_plain and self._is_small)
                jobs.append(partial(self._train, entry, *start, watch))
                is_native.append(
                    is_ours and not callable(entry.lr) and not (watch and self._is_small)
                )
        runs = side_by_side(jobs, is_native)
        return (median_of([next(runs) for _ in self.starts]) for _ in entries)

    @np.errstate(all="ignore")
    def _train(self, entry: Entry, seed: int, start: Module, watch: bool, cancelled: Event) -> Run:
        model = copy.deepcopy(start)
        model.columns_, parameters = self.task.model.columns_, model.parameters()
        measures = [
            self._measure(part, model, watch) for part in (self.task, self.held_out) if part
        ]
        path: Thinned[tuple[int, np.ndarray]] = Thinned(sum(p.size for p in parameters))
        rows: Any = []  # epoch, evaluations, seconds, loss, and perhaps the validation loss

        def look(epoch: int, evaluations: int, seconds: float) -> None:
            losses = [float(measure()[0]) for measure in measures]
            if epoch and not math.isfinite(losses[0]):
                raise FloatingPointError(f"the loss became {losses[0]} in epoch {epoch}")
            rows.append((epoch, evaluations, seconds, *losses))
            path.add((epoch, read_flat(parameters)))

        def after_epoch(history: History) -> bool:
            epoch = (
                history.epochs
            )  # a first-order one goes over the data once, whatever the batches
            look(epoch, getattr(history.optimizer, "evaluations", epoch), history.seconds[-1])
            return cancelled.is_set()

        look(0, 0, 0)
        options = self.options | entry.batching | {"seed": seed, "callbacks": [after_epoch] * watch}
        try:
            optimizer = make_optimizer(entry.method, parameters, entry.lr, **entry.settings)
            history = fit(model, self.task.X, self.task.y, optimizer=optimizer, **options)
            status, message = history.stopped, ""
        except FloatingPointError as error:
            if not watch:  # again, to see how far it gets
                return self._train(entry, seed, start, True, cancelled)
            status, message = Status.DIVERGED, str(error)
        except ValueError as error:  # too many weights for this method, or the wrong loss
            if entry.method != "lm" and not isinstance(error, MemoryError):
                raise
            status, message = Status.REFUSED, str(error)
        if not watch:
            look(history.epochs, 0, 0)
            count, losses = np.arange(history.epochs + 1), [*history.loss, rows[-1][3]]
            rows = np.column_stack([count, count, [0, *history.seconds], losses])
        epochs, points = zip(*path.items)
        run = entry.finished(status, message, np.transpose(rows), points, epochs)
        run.model, run.score = model.eval(), float(measures[0]()[1])
        run.val_score = float(measures[1]()[1]) if self.held_out else None
        return run

    def _measure(self, task: Task, model: Module, is_often: bool) -> Callable[[], Any]:
        """A function that gives this model's loss and score on the task's rows."""
        task = copy.copy(task)
        task.model = model
        if self._backend and is_often and len(task) <= ROWS_AT_ONCE:
            return Jitted(partial(_loss_and_score, task), self._backend)
        return partial(_loss_and_score, task)


def _loss_and_score(task: Task) -> tuple[Any, Any]:
    with no_grad():
        loss, score = task.measure()
        return loss + task.l2 / 2 * sum((w * w).sum() for w in task.penalised()), score


def _starts(model: Any, seed: Any, seeds: Any) -> list[tuple[Any, Module]]:
    """Each seed, and the model that all the methods start from on it."""
    if seeds is None and isinstance(model, Module):
        return [(seed, copy.deepcopy(model))]
    if not np.ndim(seeds):
        seeds = range(seed or 0, (seed or 0) + (1 if seeds is None else whole("seeds", seeds)))
    starts = []
    for seed in [whole("each of the seeds", each, 0) for each in seeds]:
        start = copy.deepcopy(model if isinstance(model, Module) else model(seed))
        if not isinstance(start, Module):
            raise TypeError("a race on data needs a Module, or a function from a seed to a Module")
        rng = np.random.default_rng(seed)
        for layer in start.named_modules().values() if isinstance(model, Module) else ():
            if hasattr(layer, "redraw"):
                layer.redraw(rng)
        starts.append((seed, start))
    if not starts:
        raise ValueError("seeds is an empty list")
    return starts
