"""A race on a model: each run is a call of `fit` on a copy."""

import copy
import math
import secrets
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
from ..training.task import ROWS_AT_ONCE, Task, is_library_model, split
from ..viz.surface import height_of
from .entries import Entry
from .run import Course, Run, median_of
from .threads import side_by_side

CONTOUR_ROWS = 500  # the contours are of the loss on this many of the rows
LITTLE_WORK = 1e6  # rows × weights; in a smaller epoch, watching from Python takes most of the time


class ModelContest:
    """The loss of a run is measured after each epoch: on all rows, with L2 and without dropout."""

    takes = ("loss", "l2", "batch_size", "validation", "seed", "replacement", "jit", "backend")

    def __init__(self, model: Any, X: Any, y: Any, epochs: int, seeds: Any, options: Any) -> None:
        if y is None and isinstance(X, tuple) and np.ndim(X[0]):
            X, y = X
        if X is None or y is None:
            raise TypeError("a race with a model, or with seeds, needs data: race(model, X, y)")
        seed, validation = options.pop("seed", 0), options.pop("validation", None)
        seed = secrets.randbits(32) if seed is None else seed  # still the same for every method
        self.starts = _starts(model, seed, seeds)
        self.options: Any = {"epochs": epochs, "progress": False, "warn": False, **options}
        first = self.starts[0][1]
        fit(first, X, y, epochs=0, progress=False, **options)  # checks all, notes X's column names
        X, y, validation = copy.deepcopy((X, y, validation))  # pictures are drawn from them later
        task = Task(first, X, y, options.get("loss"), options.get("l2", 0.0))
        self.task, held_out = split(task, validation, seed)
        self._measured = [self.task]
        if held_out:
            held_out.has_l2 = False  # as in `fit`, the validation loss has no penalty
            self._measured.append(held_out)
        self.metric, self.has_residuals = task.metric, task.loss is mse
        sample = np.random.default_rng(0).permutation(len(self.task))[:CONTOUR_ROWS]
        loss = self.task.on_rows(sample).objective
        self.landscape = height_of(loss, first.parameters()), None, ()

        is_ours = task.is_library_code and all(is_library_model(x) for _, x in self.starts)
        compiles = is_ours and options.get("jit") is not False
        self._backend = choose_backend(options.get("backend")) if compiles else None
        self._is_tiny = len(self.task) * sum(p.size for p in first.parameters()) < LITTLE_WORK
        self._warmed_up: set[str] = set()

    def run_all(self, entries: list[Entry]) -> Iterator[Run]:
        """Each entry's run: the median of its runs on all the seeds."""
        jobs, is_native = [], []
        # A schedule is the user's Python. So that times compare, its rivals are run as it is.
        can_be_native = self._backend == "native" and not any(callable(x.lr) for x in entries)
        for entry in entries:
            if entry.name not in self._warmed_up:  # or the first in line would pay for compiling
                self._warmed_up.add(entry.name)
                (after_one_epoch := Event()).set()
                self._watched(entry, *self.starts[0], after_one_epoch)
            native = can_be_native and entry.method in FIRST_ORDER
            train = self._unwatched if native and self._is_tiny else self._watched
            jobs += [partial(train, entry, *start) for start in self.starts]
            is_native += [native] * len(self.starts)
        runs = side_by_side(jobs, is_native)
        return (median_of([next(runs) for _ in self.starts]) for _ in entries)

    def _fit(self, model: Module, entry: Entry, **more: Any) -> History:
        model.columns_, model.targets_ = self.task.model.columns_, self.task.model.targets_
        optimizer = make_optimizer(entry.method, model.parameters(), entry.lr, **entry.settings)
        options = self.options | entry.batching | more
        return fit(model, self.task.X, self.task.y, optimizer=optimizer, **options)

    @np.errstate(all="ignore")
    def _watched(self, entry: Entry, seed: int, start: Module, cancelled: Event) -> Run:
        """A run with a look at the model after each epoch."""
        model = copy.deepcopy(start)
        measures, parameters = self._measures(model, self._backend), model.parameters()
        path: Thinned[tuple[int, np.ndarray]] = Thinned(sum(p.size for p in parameters))
        spent, curves, reported = [], [], []

        def look(epoch: int, evaluations: int, seconds: float) -> None:
            losses = [float(measure()[0]) for measure in measures]
            if epoch and not math.isfinite(losses[0]):
                raise FloatingPointError(f"the loss became {losses[0]} in epoch {epoch}")
            spent.append((epoch, evaluations, seconds))
            curves.append(losses)
            path.add((epoch, read_flat(parameters)))

        def after_epoch(history: History) -> bool:
            # A first-order epoch goes over the data once, whatever the batches.
            evaluations = getattr(history.optimizer, "evaluations", history.epochs)
            look(history.epochs, evaluations, history.seconds[-1])
            reported.append(history.loss[-1])
            return cancelled.is_set()

        look(0, 0, 0)
        try:
            status, message = self._fit(model, entry, seed=seed, callbacks=after_epoch).stopped, ""
        except FloatingPointError as error:
            status, message = Status.DIVERGED, str(error)
        except ValueError as error:  # too many weights for this method, or the wrong loss
            if entry.method != "lm" and not isinstance(error, MemoryError):
                raise
            status, message = Status.REFUSED, str(error)
        course = Course(np.transpose(curves)[:, None], *map(np.array, zip(*path.items)))
        losses = [*reported, curves[-1][0]]
        run = entry.finished(status, message, np.transpose(spent), losses, lambda: course)
        return _scored(run, model, [measure() for measure in measures])

    @np.errstate(all="ignore")
    def _unwatched(self, entry: Entry, seed: int, start: Module, cancelled: Event) -> Run:
        """On a tiny net, a look takes longer than an epoch, and would swamp the run's time.

        So it runs unseen. If its curves or its path are wanted, it is repeated, to the same bits.
        """
        model, again = copy.deepcopy(start), partial(self._watched, entry, seed, start, Event())
        try:
            history = self._fit(model, entry, seed=seed)
        except FloatingPointError:
            return again()
        finals = [measure() for measure in self._measures(model, backend=None)]
        if not math.isfinite(loss := float(finals[0][0])):
            return again()
        epochs, losses = range(history.epochs + 1), [*history.loss, loss]
        spent = epochs, epochs, [0, *history.seconds]
        run = entry.finished(history.stopped, "", spent, losses, lambda: again().course)
        return _scored(run, model, finals)

    def _measures(self, model: Module, backend: str | None) -> list[Callable[[], Any]]:
        """For the training rows and any held out, a function that gives the loss and the score."""
        measures: list[Callable[[], Any]] = []
        for task in map(copy.copy, self._measured):
            task.model, measure = model, partial(_loss_and_score, task)
            compiles = backend and len(task) <= ROWS_AT_ONCE
            measures.append(Jitted(measure, backend) if compiles else measure)
        return measures


def _scored(run: Run, model: Module, finals: list[Any]) -> Run:
    run.model, run.score = model.eval(), float(finals[0][1])
    if finals[1:]:
        run.val_loss, run.val_score = map(float, finals[1])
    return run


def _loss_and_score(task: Task) -> tuple[Any, Any]:
    with no_grad():
        loss, score = task.measure()
        return loss + task.penalty(), score


def _starts(model: Any, seed: Any, seeds: Any) -> list[tuple[Any, Module]]:
    """Each seed, and the model that all the methods start from on it."""
    if seeds is None and isinstance(model, Module):
        return [(seed, copy.deepcopy(model))]
    if not np.ndim(seeds):
        seeds = range(seed, seed + (1 if seeds is None else whole("seeds", seeds)))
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
