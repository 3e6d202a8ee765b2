"""What a race is run on: a function through `minimize`, or a model through `fit`."""

import copy
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..datasets.functions import FUNCTIONS
from ..engine import no_grad
from ..engine.ops import Array
from ..engine.trees import leaves
from ..nn import Module, mse
from ..second_order import Solver
from ..second_order.flat import FlatFunction
from ..training.fit import fit
from ..training.history import History
from ..training.methods import Method, is_first_order, make_optimizer, method_name
from ..training.minimize import least_squares, minimize
from ..training.task import Task
from ..viz.racetrack import Racetrack, Run
from ..viz.surface import flat_weights, height_of

PATH_NUMBERS = 2**21  # the most that a model's path holds; a longer one is thinned
CONTOUR_ROWS = 500  # a model's contours are of the loss on this many of the rows
FIT_OPTIONS = {"loss", "l2", "batch_size", "seed", "replacement", "jit", "backend"}
OUT_OF_STEPS = dict.fromkeys(["out of iterations", "out of epochs"], "out of steps")


class Entry(NamedTuple):
    name: str
    method: Method
    lr: Any
    settings: dict[str, Any]

    def finished(self, lr: Any, status: str, record: Array, path: Array, **more: Any) -> Run:
        """`record` has a row for each point: loss, steps, evaluations, seconds."""
        losses, *spent = np.array(record, float).T
        progress = dict(zip(("steps", "evaluations", "time"), spent))
        method, status = self.method, OUT_OF_STEPS.get(status, status)
        about = self.name, method_name(method), is_first_order(method)
        path = np.reshape(path, (len(path), -1))
        return Run(*about, lr, status, losses, progress, path, **more)


class FunctionContest:
    """If f returns several numbers they are residuals r, and the loss is ½Σr²."""

    metric = None

    def __init__(self, f: Any, x0: Array, steps: int, options: dict[str, Any]) -> None:
        if isinstance(f, str) and f.lower() not in FUNCTIONS:
            raise ValueError(f"unknown function {f!r}: choose from {', '.join(FUNCTIONS)}")
        self.f: Callable[[Array], Array] = FUNCTIONS[f.lower()] if isinstance(f, str) else f
        x0 = getattr(self.f, "start", None) if x0 is None else x0
        if not callable(self.f) or x0 is None:
            raise TypeError("a race needs a function and a start, or a model, X and y")
        self.x0, self.steps, self.options = x0, steps, options
        function = FlatFunction.of(self.f, x0)[0]

        def values() -> Array:
            return np.concatenate(
                [np.ravel(np.asarray(y, float)) for y in leaves(function.closure())]
            )

        def loss() -> Array:
            return np.sum(values() ** 2) / 2 if self.has_residuals else values()[0]

        self.start, self.height = function.read(), height_of(loss, function.parameters)
        with no_grad(), np.errstate(all="ignore"):
            self.has_residuals = values().size > 1
            if not np.isfinite([loss(), *self.start]).all():
                raise ValueError(f"the start must be finite, and so must f there: it is {loss()}")

    def _refusal(self, entry: Entry, why: str) -> Run:
        record = [[self.height(self.start), 0, 0, 0]]
        return entry.finished(None, "refused", record, [self.start], message=why)

    def run(self, entry: Entry, lr: Any) -> Run:
        settings = {"max_iter": self.steps, **self.options, **entry.settings}
        if method_name(entry.method) == "lm" and not self.has_residuals:
            return self._refusal(entry, "it needs a function that returns residuals")
        solve = least_squares if self.has_residuals else minimize
        try:
            result = solve(self.f, self.x0, entry.method, lr, **settings)
        except MemoryError as error:  # too many numbers for a dense method
            return self._refusal(entry, str(error))
        trace = result.trace
        record = np.column_stack([trace.loss, trace.iteration, trace.evaluations, trace.seconds])
        return entry.finished(lr, result.status, record, result.path, message=result.message)

    def track(self, runs: list[Run]) -> Racetrack:
        known = {
            name: getattr(self.f, name) for name in ("bounds", "minima") if hasattr(self.f, name)
        }
        return Racetrack(runs, self.height, **known)


class ModelContest:
    """The loss of a run is measured after each epoch: on all rows, with L2 and without dropout."""

    def __init__(
        self, model: Module, X: Array, y: Array, epochs: int, options: dict[str, Any]
    ) -> None:
        if X is None or y is None:
            raise TypeError("a race on a model needs its data: race(model, X, y)")
        if unknown := set(options) - FIT_OPTIONS:
            raise TypeError(
                f"a race on a model takes steps and {sorted(FIT_OPTIONS)}, not {unknown}"
            )
        self.model, self.epochs, self.options = copy.deepcopy(model), epochs, options
        self.task = Task(self.model, X, y, options.get("loss"), options.get("l2", 0.0))
        self.metric, self.has_residuals = self.task.metric, self.task.loss is mse
        fit(copy.deepcopy(model), X, y, epochs=0, progress=False, **options)  # checks the options
        self._warmed_up: set[str] = set()

    def run(self, entry: Entry, lr: Any) -> Run:
        if entry.name not in self._warmed_up:  # or the first in line would pay for all compiling
            self._warmed_up.add(entry.name)
            self._train(entry, lr, 1)
        return self._train(entry, lr, self.epochs)

    def _train(self, entry: Entry, lr: Any, epochs: int) -> Run:
        task = copy.copy(self.task)
        task.model = model = copy.deepcopy(self.model)
        parameters = model.parameters()
        record, path = [[_loss(task), 0.0, 0.0, 0.0]], [flat_weights(parameters)]
        stride = math.ceil(epochs * path[0].size / PATH_NUMBERS)

        def watch(history: History) -> None:
            if not math.isfinite(loss := _loss(task)):
                raise FloatingPointError(f"the loss became {loss} in epoch {history.epochs}")
            optimizer = history.optimizer
            # A first-order epoch goes over the data once, whatever the batches.
            evaluations = optimizer.evaluations if isinstance(optimizer, Solver) else history.epochs
            record.append([loss, history.epochs, evaluations, history.seconds[-1]])
            if history.epochs % stride == 0:
                path.append(flat_weights(parameters))

        X, y, message = task.X.value, task.y.value, ""
        options = {"epochs": epochs, "callbacks": watch, "progress": False, **self.options}
        with np.errstate(all="ignore"):
            try:
                optimizer = make_optimizer(entry.method, parameters, lr, **entry.settings)
                status = fit(model, X, y, optimizer=optimizer, **options).stopped
            except FloatingPointError as error:
                status, message = "diverged", str(error)
            except ValueError as error:  # too many weights for this method, or the wrong loss
                status, message = "refused", str(error)
            score = float(task.measure()[1])
        if status != "diverged" and (len(record) - 1) % stride:
            path.append(flat_weights(parameters))
        return entry.finished(
            lr, status, record, path, message=message, model=model.eval(), score=score
        )

    def track(self, runs: list[Run]) -> Racetrack:
        rows = np.random.default_rng(0).permutation(len(self.task))[:CONTOUR_ROWS]
        sample = self.task.on_rows(rows)
        return Racetrack(
            runs, height_of(sample.objective, self.model.eval().parameters()), "epochs"
        )


def _loss(task: Task) -> float:
    penalty = task.l2 / 2 * sum(np.sum(w.data**2) for w in task.penalised())
    return float(task.measure()[0]) + float(penalty)
