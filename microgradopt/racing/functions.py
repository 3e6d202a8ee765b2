"""A race on a function: each run is a call of `minimize`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..datasets.functions import FUNCTIONS
from ..engine import no_grad
from ..engine.flat import flatten, read_flat
from ..engine.trees import leaves
from ..second_order.objective import variables
from ..second_order.stopping.status import Status
from ..training.minimize import least_squares, minimize
from ..viz.canvas import numbers
from ..viz.surface import height_of
from .run import Course, Entry, Run


class FunctionContest:
    """If f returns several numbers they are residuals r, and the loss is ½Σr²."""

    metric, step_name, takes = None, "steps", ("tol", "jit")

    def __init__(self, f: Any, x0: Any, steps: int, options: dict[str, Any]) -> None:
        if isinstance(f, str) and f.lower() not in FUNCTIONS:
            raise ValueError(f"unknown function {f!r}: choose from {', '.join(FUNCTIONS)}")
        f = FUNCTIONS[f.lower()] if isinstance(f, str) else f
        x0 = getattr(f, "start", None) if x0 is None else x0
        if not callable(f) or x0 is None:
            raise TypeError("a race needs a function and a start, or a model, X and y")
        self.f, self.x0, self.options = f, x0, {"max_iter": steps, **options}
        self.bounds, self.minima = getattr(f, "bounds", None), getattr(f, "minima", ())
        argument, parameters = variables(x0)

        def values() -> Any:
            return flatten(list(map(numbers, leaves(f(argument)))))

        with no_grad(), np.errstate(all="ignore"):
            self.has_residuals = values().size > 1
        loss = (lambda: np.sum(values() ** 2) / 2) if self.has_residuals else values
        self.start, self.height = read_flat(parameters)[None], height_of(loss, parameters)
        if not np.isfinite([first := self.height(self.start)[0], *self.start.flat]).all():
            raise ValueError(f"the start must be finite, and so must f there: it is {first}")

    def run_all(self, entries: list[Entry]) -> Iterator[Run]:
        """One after another: f is the user's Python, which threads would not speed up."""
        return map(self._minimize, entries)

    def _minimize(self, entry: Entry) -> Run:
        solve = least_squares if self.has_residuals else minimize
        if entry.method == "lm" and not self.has_residuals:
            return self._refusal(entry, "it needs a function that returns residuals")
        try:
            result = solve(self.f, self.x0, entry.method, entry.lr, **self.options | entry.settings)
        except MemoryError as error:  # too many numbers for a dense method
            return self._refusal(entry, str(error))
        trace = result.trace
        course = Course(trace.loss[None, None], np.arange(len(result.path)), result.path)
        spent = trace.iteration, trace.evaluations, trace.seconds
        return entry.finished(result.status, result.message, spent, trace.loss, lambda: course)

    def _refusal(self, entry: Entry, why: str) -> Run:
        losses = self.height(self.start)
        course = Course(losses[None, None], np.arange(1), self.start)
        return entry.finished(Status.REFUSED, why, np.zeros((3, 1)), losses, lambda: course)
