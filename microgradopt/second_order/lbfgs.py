"""Quasi-Newton methods with no matrix: L-BFGS keeps a few steps, gradient descent one number."""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar

from numpy import ndarray

from ..engine.tensor import Tensor
from ..optim.checks import whole
from .line_search import Wolfe
from .objective import Objective, Point, length
from .quasi_newton import inverse_curvature
from .solver import Solver


class LBFGS(Solver):
    """BFGS with no matrix: Gg is worked out from the last `memory` pairs (s, y), in two loops."""

    wolfe = Wolfe()
    remembers: ClassVar[dict[str, str]] = {"s": "kn", "y": "kn", "ys": "k", "scale": ""}

    def __init__(
        self, parameters: Iterable[Tensor], lr: Any = 1.0, memory: int = 20, **options: Any
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.memory = whole("memory", memory)

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        if not self.state:
            return None
        pairs = list(zip(self.state["s"], self.state["y"], self.state["ys"]))
        return two_loops(-point.gradient, pairs, lambda v: self.state["scale"] * v)

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        if (scale := inverse_curvature(s, y)) is not None:
            self.state["scale"] = scale
            for name, newest in {"s": s, "y": y, "ys": y @ s}.items():
                self.state[name] = [*self.state.get(name, ()), newest][-self.memory :]


def two_loops(v: ndarray, pairs: list[Any], first_G: Callable[[ndarray], ndarray]) -> ndarray:
    """Gv, where G is `first_G` after a BFGS update for each (s, y, yᵀs). It writes to v."""
    alphas = []
    for s, y, ys in reversed(pairs):
        alphas.append(s.dot(v) / ys)
        v -= alphas[-1] * y
    v = first_G(v)
    for s, y, ys in pairs:
        v += (alphas.pop() - y.dot(v) / ys) * s
    return v


class GradientDescent(Solver):
    """x ← x − αg, with α from a line search. Its first trial is yᵀs/yᵀy (Barzilai and Borwein)."""

    remembers: ClassVar[dict[str, str]] = {"scale": ""}

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        return -self.state["scale"] * point.gradient if self.state else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        if self.is_guarded:  # where f does not curve upwards, try twice the last α
            self.state["scale"] = inverse_curvature(s, y) or 2 * length(s) / length(g)
