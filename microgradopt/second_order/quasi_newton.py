"""Quasi-Newton methods: learn G ≈ H⁻¹, the inverse of the Hessian, from the gradients alone.

One step from the point x, where the gradient is g, is one turn of the loop in `solver.py`:

    p = −Gg             `direction`: Newton's step, if G were exact
    s = αp              the line search tries α = 1, then others, until f has fallen enough and
                        its slope along p has eased (Wolfe's conditions); x moves to x + s
    y = ∇f(x + s) − g   the change in the gradient, which is about Hs
    G ← G + ...         `learn`: a few outer products, which make Gy = s (the secant condition)

An eased slope means yᵀs > 0, and that keeps G positive definite, so that p always leads downhill.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from ..engine.tensor import Tensor
from ..optim.checks import whole
from .line_search import StrongWolfe, Wolfe
from .objective import Objective, Point, length
from .solver import Solver


class QuasiNewton(Solver):
    """A method that keeps the whole of G. Each kind has its own `update`."""

    wolfe = Wolfe()
    matrices = 2
    state_shapes: ClassVar[dict[str, str]] = {"G": "nn"}

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        return -(self.state["G"] @ point.gradient) if self.state else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        scale = inverse_curvature(s, y)
        if scale is None:
            return
        if not self.state:  # the first step, along −g, gives G its units
            # That step saw the steepest walls, and a G too small grows in one direction at a time.
            scale *= 10 if self.size > 30 else 1
            self.state["G"] = np.diag(np.full(self.size, scale))
            step = length(s) / length(g) / scale
        G = self.state["G"]
        Gy = G @ y
        if 1e-300 < y @ Gy < math.inf:
            self.update(G, s, y, Gy, Bs=-step * g)
        else:  # rounding has spoilt G
            self.state.clear()

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray, Bs: ndarray) -> None:
        """Change G in place, so that Gy = s. B is G⁻¹: as s = −αGg, Bs is −αg."""
        raise NotImplementedError


class DFP(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs (Davidon, Fletcher and Powell).

    The first new term takes away what G did to y, and the second sends y to s.
    """

    wolfe = StrongWolfe(c2=0.1)  # it is slow to mend a poor G, so it needs a tight search

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray, Bs: ndarray) -> None:
        G += outer_products((-1 / (y @ Gy), Gy), (1 / (y @ s), s))


class BFGS(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs + (yᵀGy)wwᵀ, where w = s/yᵀs − Gy/yᵀGy.

    Broyden, Fletcher, Goldfarb and Shanno's update is DFP's and one more term. As wᵀy = 0, Gy is
    still s; but a G that is too small recovers much sooner.
    """

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray, Bs: ndarray) -> None:
        ys, yGy = y @ s, y @ Gy
        w = s / ys - Gy / yGy
        G += outer_products((-1 / yGy, Gy), (1 / ys, s), (yGy, w))


class SSBroyden(QuasiNewton):
    """G ← [G − Gy(Gy)ᵀ/yᵀGy + φ(yᵀGy)wwᵀ]/τ + ssᵀ/yᵀs (Urbán, Stefanou and Pons 2025).

    Self-scaled Broyden chooses φ and τ anew at each step. With both at 1 it would be BFGS.
    """

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray, Bs: ndarray) -> None:
        ys, yGy = y @ s, y @ Gy
        w = s / ys - Gy / yGy
        phi, tau = self._phi_and_tau(b=s @ Bs / ys, h=yGy / ys)
        G /= tau
        G += outer_products((-1 / yGy / tau, Gy), (phi * yGy / tau, w), (1 / ys, s))

    def _phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        a = b * h - 1  # at least 0, but for rounding; 0 if Gy already points along s
        if self.size == 1 or not 1e-12 < a < 1e12:
            return 1.0, 1.0
        rho = min(1, h * (1 - math.sqrt(a / (1 + a))))
        theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
        sigma = 1 + a * theta
        if not sigma > 0:
            return 1.0, 1.0
        p = sigma ** (-1 / (self.size - 1))
        tau = min(1, 1 / b) * min(p, 1 / theta) if theta > 0 else min(min(1, 1 / b) * p, sigma)
        return (1 - theta) / sigma, tau


class LBFGS(Solver):
    """BFGS with no matrix: Gg is worked out from the last `memory` pairs (s, y), in two loops."""

    wolfe = Wolfe()
    state_shapes: ClassVar[dict[str, str]] = {"s": "kn", "y": "kn", "ys": "k", "scale": ""}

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

    state_shapes: ClassVar[dict[str, str]] = {"scale": ""}

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        return -self.state["scale"] * point.gradient if self.state else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        if self.is_guarded:
            self.state["scale"] = inverse_curvature(s, y) or 2 * length(s) / length(g)


def inverse_curvature(s: ndarray, y: ndarray) -> float | None:
    """yᵀs/yᵀy, the number γ that best meets γy = s. None unless f curves upwards along s."""
    ys, size = float(y @ s), length(y)
    return ys / size / size or None if size > 0 and 1e-300 < ys < math.inf else None


def outer_products(*terms: tuple[float, ndarray]) -> ndarray:
    """Σ c·vvᵀ over the terms (c, v), as one n×k by k×n product: a single pass over the result."""
    weights, vectors = map(np.array, zip(*terms))
    return (vectors.T * weights) @ vectors
