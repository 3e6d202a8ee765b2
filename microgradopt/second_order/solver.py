"""What all solvers share: choose a direction, search along it, and learn from the step."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..engine.tracing.recording import RecordingError, active_recording
from ..optim.checks import non_negative, positive
from ..optim.optimizer import Closure, Optimizer
from .flat import FlatFunction
from .limits import MEMORY_LIMIT, require_room
from .line_search import Armijo, LineSearch, StrongWolfe, Trial
from .objective import Objective, Point, length


class Solver(Optimizer):
    """A second-order method. A new one writes `direction` and, if it has a memory, `learn`.

    line_search: "wolfe", "armijo", a StrongWolfe or Armijo with your own constants, or None.
    lr: with no line search, the multiple of the direction that each step takes. With one, only
        the length of the first trial while no curvature is known.
    memory_limit: in bytes, for a method that keeps n × n matrices.
    """

    function_type: ClassVar[type[FlatFunction]] = FlatFunction
    wolfe: ClassVar[StrongWolfe] = StrongWolfe()  # what "wolfe" means for this method
    matrices: ClassVar[int] = 0  # how many n × n arrays it holds at once
    state_shapes: ClassVar[dict[str, str]] = {}  # a letter an axis: n weights, k anything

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
        self.line_search = self._choose(line_search)
        self.memory_limit = positive("memory_limit", memory_limit)
        self.size = sum(p.size for p in self.parameters)
        require_room(type(self).__name__, self.size, self.size, self.matrices, memory_limit)
        self.steps = self.evaluations = 0  # evaluations of the loss, by `step` and `fit`
        self.state: dict[str, Any] = {}  # what it has learnt of the curvature; empty at first

    def _choose(self, search: Any) -> LineSearch | None:
        if search is None or isinstance(search, (Armijo, StrongWolfe)):
            return search
        if isinstance(search, Mapping):
            return StrongWolfe(**search) if "c2" in search else Armijo(**search)
        named: dict[str, LineSearch] = {"wolfe": self.wolfe, "armijo": Armijo()}
        name = str(search).lower().removeprefix("strong").lstrip("-_ ")
        if name not in named:
            raise ValueError(
                f"line_search is 'wolfe', 'armijo', StrongWolfe(), Armijo() or None, not {search!r}"
            )
        return named[name]

    @property
    def is_guarded(self) -> bool:
        """Does it refuse steps that go uphill?"""
        return self.line_search is not None

    def direction(self, objective: Objective, point: Point) -> Array | None:
        """The step that the method proposes, or None if it knows no better than the gradient."""
        raise NotImplementedError

    def learn(self, s: Array, y: Array, g: Array, step: float) -> None:
        """Take note of the move s = step·direction, which changed the gradient from g by y."""

    def advance(self, objective: Objective, point: Point) -> Point | None:
        """The next point, or None if no lower one was found."""
        g = point.gradient
        if not g.any():
            return None
        p, rate = self.direction(objective, point), self._rate()
        if self.line_search is None:
            step, new = rate, objective(point.x + rate * (-g if p is None else p))
        else:
            trial = None if p is None else search(objective, point, p, self.line_search)
            if trial is None:  # then what it has learnt is of no use here
                self.state.clear()
                first = max(rate, math.sqrt(objective.eps) * length(point.x)) or 1.0
                trial = search(objective, point, -g / length(g), self.line_search, first)
            if trial is None:
                return None
            step, new = trial.step, trial.point
        if new.is_finite:
            self.learn(new.x - point.x, new.gradient - g, g, step)
        return new

    def _rate(self) -> float:
        return non_negative("lr", self.lr(self.steps) if callable(self.lr) else self.lr)

    def step(self, closure: Closure | None = None) -> Tensor:
        """Take one step. `closure` is called several times, always with the same dropout masks."""
        objective = self._objective_for(closure)
        return Tensor(self.step_on(objective).loss, dtype=objective.function.dtype)

    def step_on(self, objective: Objective) -> Point:
        """Take one step on a function that may differ from the last, and return its start."""
        with np.errstate(all="ignore"):
            counted, point = objective.evaluations, objective.start()
            new = self.advance(objective, point) or point
        self.evaluations += objective.evaluations - counted
        if not new.is_finite:
            raise self.divergence()
        objective.finish_step(new.x)
        self.steps += 1
        return point

    def divergence(self) -> FloatingPointError:
        return FloatingPointError(
            f"training diverged at step {self.steps + 1}, so the weights are those before it. "
            "The loss may have no lower bound; without a line search, try a lower lr"
        )

    def _objective_for(self, closure: Closure | None) -> Objective:
        if recording := active_recording():
            raise RecordingError(
                f"{type(self).__name__}.step branches on values, so it cannot run inside "
                f"{recording.owner}: call it outside, or pass jit=True to fit or minimize"
            )
        if not callable(closure):
            raise TypeError(
                f"{type(self).__name__} evaluates the loss many times in a step, so it needs a "
                "closure: opt.step(lambda: loss(model(X), y))"
            )
        return Objective(self.function_type(closure, self.parameters))

    def state_dict(self) -> dict[str, Array]:
        """A snapshot, from which a solver with the same settings carries on exactly."""
        everything = {"steps": self.steps, "size": self.size, **self.state}
        return {name: np.array(value) for name, value in everything.items()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Carry on from a snapshot. If any part does not fit, nothing is changed."""
        arrays = {name: np.array(value, np.float64) for name, value in state.items()}
        shapes = {"steps": "", "size": ""} | (self.state_shapes if len(arrays) > 2 else {})
        if arrays.keys() != shapes.keys():
            raise ValueError(f"a state with {sorted(arrays)} is not of a {type(self).__name__}")
        lengths = {"n": self.size}
        for name, axes in shapes.items():
            shape = arrays[name].shape
            wanted = tuple(lengths.setdefault(axis, size) for axis, size in zip(axes, shape))
            if len(shape) != len(axes) or shape != wanted or arrays["size"].flat[0] != self.size:
                raise ValueError(f"this state is not of a model with {self.size} weights")
        self.steps, _ = int(arrays.pop("steps")), arrays.pop("size")
        self.state = {name: array[()] for name, array in arrays.items()}


def search(
    objective: Objective, point: Point, p: Array, rule: LineSearch, step: float = 1.0
) -> Trial | None:
    """Search along p. None if it does not lead downhill, or nothing lower lies along it."""
    slope = float(point.gradient @ p)
    if not -math.inf < slope < 0:
        return None

    def line(step: float) -> Trial:
        new = objective(point.x + step * p)
        return Trial(step, new.loss, float(new.gradient @ p), new)

    trial = rule(line, Trial(0.0, point.loss, slope, point), step, objective.noise(point))
    return None if np.array_equal(trial.point.x, point.x) else trial
