"""The loop that every solver runs: choose a direction, search along it, learn from the step."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ..engine.modes import keeps_switches
from ..engine.tensor import Tensor, as_tensor
from ..optim.checks import non_negative, positive
from ..optim.optimizer import Closure, Optimizer
from .checks import MEMORY_LIMIT, divergence, require_eager, require_room, start_of
from .evaluation import Function
from .line_search import Line, LineSearch, StrongWolfe, Wolfe, choose
from .objective import Objective, Point, length, values_of


def iterate(method: "Solver", f: Objective, point: Point) -> Iterator[Point]:
    """Yield the method's points, for as long as it finds any. `stopping/` says when to stop.

    A Point has an `x`, and the `loss` and `gradient` there. `f(x)` computes one.
    """
    while point.slope > 0:  # ‖gradient‖
        p = method.direction(f, point)
        step, new = method.search(f, point, p)
        if new is point:  # the search found nothing lower
            return
        if new.is_finite:
            method.learn(new.x - point.x, new.gradient - point.gradient, point.gradient, step)
        yield (point := new)


class Solver(Optimizer):
    """A second-order method. A new one writes `direction` and, if it has a memory, `learn`.

    line_search: "wolfe", "armijo", a Wolfe, StrongWolfe or Armijo of your own, or None.
    lr: with no line search, the multiple of the direction that each step takes. With one, only
        the length of the first trial while no curvature is known.
    memory_limit: in bytes, for a method that keeps n × n matrices.
    """

    objective_type: ClassVar[type[Objective]] = Objective  # is a closure a loss, or residuals?
    wolfe: ClassVar[Wolfe] = StrongWolfe()  # what "wolfe" means for this method
    matrices: ClassVar[int] = 0  # how many n × n arrays it holds at once
    remembers: ClassVar[dict[str, str]] = {}  # the shapes in its `state`: "nn" is n × n

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Any = 1.0,
        *,
        line_search: str | LineSearch | Mapping[str, Any] | None = "wolfe",
        memory_limit: float = MEMORY_LIMIT,
    ) -> None:
        super().__init__(parameters)
        self.lr = lr if callable(lr) else positive("lr", lr)
        self.line_search = None if line_search is None else choose(line_search, self.wolfe)
        self.memory_limit = positive("memory_limit", memory_limit)
        self.size = sum(p.size for p in self.parameters)
        require_room(type(self).__name__, self.size, self.size, self.matrices, memory_limit)
        self.steps = self.evaluations = 0  # evaluations of the loss, by `step` and `fit`
        self.state: dict[str, Any] = {}  # what it has learnt of the curvature; empty at first

    # ---- The three parts of the loop. ----

    def direction(self, objective: Objective, point: Point) -> Any:
        """The step p that the method proposes, or None if it knows no better than the gradient."""
        raise NotImplementedError

    def search(self, f: Objective, point: Point, p: Any) -> tuple[float, Point]:
        """The step length α, and the point x + αp. That is `point` itself if nothing is lower."""
        g = point.gradient
        if self.line_search is None:
            return self._rate(), f(point.x + self._rate() * (-g if p is None else p))
        noise = f.noise(point)  # losses closer than this differ only by rounding
        if p is not None:
            line = Line(f, point, p)  # α ↦ f(x + αp), and its slope
            trial = self.line_search(line, line.start, 1.0, noise)
            if trial.point is not point:
                return trial.step, trial.point
        # There is no direction, or it led nowhere. Forget what was learnt, and go downhill.
        self.state.clear()
        line = Line(f, point, -g / point.slope)
        shortest = math.sqrt(f.eps) * length(point.x)  # or the step may be lost in x's rounding
        trial = self.line_search(line, line.start, max(self._rate(), shortest) or 1.0, noise)
        return trial.step, trial.point

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        """Take note of the move s = step·direction, which changed the gradient from g by y."""

    def first_point(self, f: Objective, x: ndarray) -> Point:
        """The Point at the start of a run or a `step`."""
        return f(x)

    @property
    def is_guarded(self) -> bool:
        """Does it refuse steps that go uphill?"""
        return self.line_search is not None

    def _rate(self) -> float:
        return non_negative("lr", self.lr(self.steps) if callable(self.lr) else self.lr)

    # ---- As an Optimizer: one turn of the loop at a time. ----

    @keeps_switches
    def step(self, closure: Closure | None = None) -> Tensor:
        """Take one step. `closure` is called several times, always with the same dropout masks."""
        require_eager(f"{type(self).__name__}.step")
        if not callable(closure):
            raise TypeError(
                f"{type(self).__name__} evaluates the loss many times in a step, so it needs a "
                "closure: opt.step(lambda: loss(model(X), y))"
            )
        f = self.objective_type(Function(closure, self.parameters))
        point = start_of(f, self.first_point)
        output = f.evaluate(values_of, point.x)
        self.step_from(f, point)
        self.evaluations += f.evaluate.count
        return as_tensor(output)

    @np.errstate(all="ignore")
    def step_from(self, f: Objective, point: Point) -> None:
        """Take one step, on a function that may differ from the last."""
        new = next(iterate(self, f, point), point)
        if not new.is_finite:
            raise divergence(self.steps + 1)
        f.finish_step(new.x)
        self.steps += 1

    def state_dict(self) -> dict[str, ndarray]:
        """A snapshot, from which a solver with the same settings carries on exactly."""
        everything = {"steps": self.steps, "size": self.size, **self.state}
        return {name: np.array(value) for name, value in everything.items()}

    def load_state_dict(self, state: Mapping[str, ArrayLike]) -> None:
        """Carry on from a snapshot. If any part does not fit, nothing is changed."""
        arrays = {name: np.array(value, np.float64)[()] for name, value in state.items()}
        steps, size = arrays.pop("steps", None), arrays.pop("size", None)
        if steps is None or size != self.size or (arrays and not self._fits(arrays)):
            raise ValueError(f"this is not a state of {type(self).__name__} on {self.size} weights")
        self.steps, self.state = int(steps), arrays

    def _fits(self, state: dict[str, ndarray]) -> bool:
        lengths = {"n": self.size}  # any other letter has the length that it is first seen with
        for name, array in state.items():
            lengths = dict(zip(self.remembers.get(name, ""), array.shape)) | lengths
        wanted = {name: tuple(map(lengths.get, axes)) for name, axes in self.remembers.items()}
        return wanted == {name: array.shape for name, array in state.items()}
