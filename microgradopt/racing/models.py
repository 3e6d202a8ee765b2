"""A race on a model: each run is a call of `fit` on a copy."""

import copy
import math
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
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
from .run import Course, Entry, Run, median_of
from .threads import side_by_side

SCORES = ("score", "val_loss", "val_score")
CONTOUR_ROWS = 500  # the contours are of the loss on this many of the rows
# Work, in rows × weights. In a tiny epoch, measuring would take most of the time. A short run ends
# within a second, so it needs no callback to stop it after Ctrl-C.
TINY_EPOCH, SHORT_RUN = 1e6, 3e9


class ModelContest:
    """The loss of a run is measured on all rows, with L2 and without dropout."""

    step_name, bounds, minima = "epochs", None, ()
    takes = ("loss", "l2", "batch_size", "validation", "seed", "replacement", "jit", "backend")

    def __init__(self, model: Any, X: Any, y: Any, epochs: int, seeds: Any, options: Any) -> None:
        if y is None and isinstance(X, tuple) and np.ndim(X[0]):
            X, y = X
        if X is None or y is None:
            raise TypeError("a race with a model, or with seeds, needs data: race(model, X, y)")
        seed, validation = options.pop("seed", 0), options.pop("validation", None)
        seed = secrets.randbits(32) if seed is None else seed  # still the same for every method
        self.starts = _starts(model, seed, seeds)
        self.options = {"epochs": epochs, "progress": False, "warn": False, **options}
        first = self.starts[0][1]
        fit(first, X, y, epochs=0, progress=False, **options)  # checks all, notes X's column names
        X, y, validation = copy.deepcopy((X, y, validation))  # pictures are drawn from them later
        task = Task(first, X, y, options.get("loss"), options.get("l2", 0.0))
        self.task, self.held_out = split(task, validation, seed)
        self.metric, self.has_residuals = task.metric, task.loss is mse
        sample = np.random.default_rng(0).permutation(len(self.task))[:CONTOUR_ROWS]
        self.height = height_of(self.task.on_rows(sample).objective, first.parameters())

        is_ours = task.is_library_code and all(is_library_model(x) for _, x in self.starts)
        compiles = is_ours and options.get("jit") is not False
        self._backend = choose_backend(options.get("backend")) if compiles else None
        work = len(self.task) * sum(p.size for p in first.parameters())
        self._is_tiny, self._is_short = work < TINY_EPOCH, work * epochs < SHORT_RUN
        self._warmed_up, self._cancelled = set[str](), Event()

    def run_all(self, entries: list[Entry]) -> Iterator[Run]:
        """Each entry's run: the median of its runs on all the seeds."""
        # A schedule is the user's Python. So that times compare, its rivals are run as it is.
        can_be_native = self._backend == "native" and not any(callable(x.lr) for x in entries)
        native = []
        for entry in entries:
            if entry.name not in self._warmed_up:  # or the first in line would pay for compiling
                self._warmed_up.add(entry.name)
                self._watched(entry, *self.starts[0], epochs=1)
            if can_be_native and entry.method in FIRST_ORDER:
                native.append(entry)
            else:
                yield median_of([self._watched(entry, *start) for start in self.starts])
        is_sweep = len({entry.name for entry in native}) < len(native)
        train = self._unwatched if self._is_tiny or is_sweep else self._watched
        jobs = [partial(train, entry, *start) for entry in native for start in self.starts]
        runs = side_by_side(jobs, self._cancelled)
        for k in range(0, len(runs), len(self.starts)):
            yield median_of(runs[k : k + len(self.starts)])

    def _fit(self, model: Module, entry: Entry, **options: Any) -> History:
        model.columns_, model.targets_ = self.task.model.columns_, self.task.model.targets_
        if "batch_size" in (settings := dict(entry.settings)):
            options["batch_size"] = settings.pop("batch_size")
        optimizer = make_optimizer(entry.method, model.parameters(), entry.lr, **settings)
        return fit(model, self.task.X, self.task.y, optimizer=optimizer, **self.options | options)

    @np.errstate(all="ignore")
    def _watched(self, entry: Entry, seed: int, start: Module, **options: Any) -> Run:
        """A run in which the model is measured after each epoch."""
        model = copy.deepcopy(start)
        measure, parameters = self._measure(model, self._backend), model.parameters()
        path: Thinned[tuple[int, np.ndarray]] = Thinned(sum(p.size for p in parameters))
        path.add((0, read_flat(parameters)))
        spent, figures, losses = [(0, 0, 0.0)], [measure()], []

        def after_epoch(history: History) -> bool:
            if not math.isfinite((now := measure())[0]):
                raise FloatingPointError(f"the loss became {now[0]} in epoch {history.epochs}")
            # A first-order epoch goes over the data once, whatever the batches.
            evaluations = getattr(history.optimizer, "evaluations", history.epochs)
            spent.append((history.epochs, evaluations, history.seconds[-1]))
            path.add((history.epochs, read_flat(parameters)))
            figures.append(now)
            losses.append(history.loss[-1])
            return self._cancelled.is_set()

        try:
            history = self._fit(model, entry, seed=seed, callbacks=after_epoch, **options)
            status, message = history.stopped, ""
        except FloatingPointError as error:
            status, message = Status.DIVERGED, str(error)
        except ValueError as error:  # too many weights for this method, or the wrong loss
            if entry.method != "lm" and not isinstance(error, MemoryError):
                raise
            status, message = Status.REFUSED, str(error)
        course = Course(np.transpose(figures)[::2, None], *map(np.array, zip(*path.items)))
        losses.append(figures[-1][0])
        run = entry.finished(status, message, np.transpose(spent), losses, lambda: course)
        return replace(run, model=model.eval(), **dict(zip(SCORES, figures[-1][1:])))

    @np.errstate(all="ignore")
    def _unwatched(self, entry: Entry, seed: int, start: Module) -> Run:
        """A quicker run. If its curves or its path are wanted, it is repeated, to the same bits."""
        model, again = copy.deepcopy(start), partial(self._watched, entry, seed, start)
        callbacks = [] if self._is_tiny or self._is_short else [lambda _: self._cancelled.is_set()]
        try:
            history = self._fit(model, entry, seed=seed, callbacks=callbacks)
        except FloatingPointError:
            return again()
        loss, *scores = self._measure(model, None if self._is_tiny else self._backend)()
        if not math.isfinite(loss):
            return again()
        epochs, losses = range(history.epochs + 1), [*history.loss, loss]
        spent = epochs, epochs, [0, *history.seconds]
        run = entry.finished(history.stopped, "", spent, losses, lambda: again().course)
        return replace(run, model=model, **dict(zip(SCORES, scores)))

    def _measure(self, model: Module, backend: str | None) -> Callable[[], list[Any]]:
        """A function that gives the model's loss and then its SCORES, as they are at the time."""
        tasks = [copy.copy(task) for task in (self.task, self.held_out) if task]
        for task in tasks:
            task.model = model
        measure: Any = partial(_figures, *tasks)
        if backend and max(map(len, tasks)) <= ROWS_AT_ONCE:
            measure = Jitted(measure, backend)
        return lambda: list(map(float, measure()))


def _figures(training: Task, held_out: Task | None = None) -> list[Any]:
    with no_grad():
        loss, score = training.measure()
        return [loss + training.penalty(), score, *(held_out.measure() if held_out else ())]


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
