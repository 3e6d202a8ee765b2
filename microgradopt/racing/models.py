"""A race on a model: each run is a call of `fit` on a copy."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import cache, partial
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
from ..training.fit import DEFAULT_BATCH, fit
from ..training.history import History
from ..training.methods import FIRST_ORDER, make_optimizer
from ..training.path import Thinned
from ..training.task import ROWS_AT_ONCE, Task, is_library_model
from ..training.validation import split
from ..viz.surface import heights_of
from .entries import Entry
from .records import Run, median_of
from .threads import side_by_side

CONTOUR_ROWS = 500  # the contours are of the loss on this many of the rows
LITTLE_WORK = 1e6  # rows × weights; in a smaller epoch, watching from Python takes most of the time
STEP_WORK = 2000  # the fixed cost of a step, in the same unit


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
        X, y = copy.deepcopy((X, y))  # pictures are drawn from them later
        task = Task(first, X, y, options.get("loss"), options.get("l2", 0.0))
        self.task, self.held_out = split(task, validation, seed)
        if self.held_out:
            self.held_out.has_l2 = False  # as in `fit`, the validation loss has no penalty
        self.metric, self.has_residuals = task.metric, task.loss is mse
        sample = np.random.default_rng(0).permutation(len(self.task))[:CONTOUR_ROWS]
        loss = self.task.on_rows(sample).objective
        self.landscape = heights_of(loss, first.parameters()), None, ()

        is_ours = task.is_library_code and all(is_library_model(x) for _, x in self.starts)
        compiles = is_ours and options.get("jit") is not False
        self._backend = choose_backend(options.get("backend")) if compiles else None
        tensors = first.named_tensors().values()
        self._work = len(self.task) * sum(x.size for x in tensors)
        has_state = not all(x.requires_grad for x in tensors)  # as dropout and BatchNorm have
        self._watches = has_state or not is_ours or bool(self.held_out) or self._work > LITTLE_WORK
        self._warmed_up: set[str] = set()

    def run_all(self, entries: list[Entry]) -> Iterator[Run]:
        """Each entry's run: the median of its runs on all the seeds."""
        jobs, is_native = [], []
        sizes = [(self.options | x.batching).get("batch_size", DEFAULT_BATCH) for x in entries]
        # Watching takes time. So that times compare, all the methods are watched, or none is.
        self._watches |= any(sizes) or any(x.method not in FIRST_ORDER for x in entries)
        self._watches |= any(callable(x.lr) for x in entries)
        train = self._watched if self._watches else self._unwatched
        for entry, size in zip(entries, sizes):
            if entry.name not in self._warmed_up:  # or the first in line would pay for compiling
                self._warmed_up.add(entry.name)
                (after_one_epoch := Event()).set()
                self._watched(entry, *self.starts[0], after_one_epoch)
            steps = len(self.task) / size if isinstance(size, int) else 1
            is_heavy = self._work + STEP_WORK * steps > LITTLE_WORK or not self._watches
            is_ours = self._backend == "native" and entry.method in FIRST_ORDER
            jobs += [partial(train, entry, *start) for start in self.starts]
            is_native += [is_heavy and is_ours and not callable(entry.lr)] * len(self.starts)
        runs = side_by_side(jobs, is_native)
        return (median_of([next(runs) for _ in self.starts]) for _ in entries)

    def _fit(self, model: Module, entry: Entry, **more: Any) -> History:
        model.columns_, model.targets_ = self.task.model.columns_, self.task.model.targets_
        optimizer = make_optimizer(entry.method, model.parameters(), entry.lr, **entry.settings)
        options = self.options | entry.batching | more
        return fit(model, self.task.X, self.task.y, optimizer=optimizer, **options)

    @np.errstate(all="ignore")
    def _watched(self, entry: Entry, seed: int, start: Module, cancelled: Event) -> Run:
        model = copy.deepcopy(start)
        measures = [self._measure(task, model) for task in (self.task, self.held_out) if task]
        parameters = model.parameters()
        path: Thinned[tuple[int, np.ndarray]] = Thinned(sum(p.size for p in parameters))
        rows = []  # epoch, evaluations, seconds, loss, and perhaps the validation loss

        def look(epoch: int, evaluations: int, seconds: float) -> None:
            losses = [float(measure()[0]) for measure in measures]
            if epoch and not math.isfinite(losses[0]):
                raise FloatingPointError(f"the loss became {losses[0]} in epoch {epoch}")
            rows.append((epoch, evaluations, seconds, *losses))
            path.add((epoch, read_flat(parameters)))

        def after_epoch(history: History) -> bool:
            # A first-order epoch goes over the data once, whatever the batches.
            evaluations = getattr(history.optimizer, "evaluations", history.epochs)
            look(history.epochs, evaluations, history.seconds[-1])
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
        trail = [np.array(part) for part in zip(*path.items)]
        run = entry.finished(status, message, np.transpose(rows), lambda: trail)
        run.model, run.score = model.eval(), float(measures[0]()[1])
        run.val_score = float(measures[1]()[1]) if self.held_out else None
        return run

    @np.errstate(all="ignore")
    def _unwatched(self, entry: Entry, seed: int, start: Module, cancelled: Event) -> Run:
        """On a tiny net, a look after each epoch takes longer than the epoch. But with no dropout,
        a step on all the rows reports the loss itself. If the path is wanted, the run is repeated.
        """
        model, again = copy.deepcopy(start), partial(self._watched, entry, seed, start, Event())
        try:
            history = self._fit(model, entry)
        except FloatingPointError:
            return again()
        last, score = _loss_and_score(_on(self.task, model))
        epochs = np.arange(history.epochs + 1)
        figures = epochs, epochs, [0, *history.seconds], [*history.loss, float(last)]
        run = entry.finished(history.stopped, "", figures, cache(lambda: again().trail()))
        run.model, run.score = model, float(score)
        return run

    def _measure(self, task: Task, model: Module) -> Callable[[], Any]:
        measure = partial(_loss_and_score, _on(task, model))
        compiles = self._backend and len(task) <= ROWS_AT_ONCE
        return Jitted(measure, self._backend) if compiles else measure


def _on(task: Task, model: Module) -> Task:
    task = copy.copy(task)
    task.model = model
    return task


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
