"""Quasi-Newton methods: learn G ≈ H⁻¹ from the gradients alone, and step along −Gg.

A step s changes the gradient by y ≈ Hs, so each update makes G meet the secant condition, Gy = s.
G stays positive definite if yᵀs > 0, which the Wolfe conditions ensure.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..optim.checks import whole
from .line_search import StrongWolfe
from .objective import Objective, Point, length
from .solver import Solver


def inverse_curvature(s: Array, y: Array) -> float | None:
    """yᵀs/yᵀy, the number γ that best meets γy = s. None unless f curves upwards along s."""
    size = length(y)
    if not size > 0 or not 1e-300 < float(y @ s) < math.inf:
        return None
    return float(y @ s) / size / size or None


class GradientDescent(Solver):
    """x ← x − αg, with α from a line search. Its first trial is yᵀs/yᵀy (Barzilai and Borwein)."""

    state_shapes: ClassVar[dict[str, str]] = {"scale": ""}

    def direction(self, objective: Objective, point: Point) -> Array | None:
        return -self.state["scale"] * point.gradient if self.state else None

    def learn(self, s: Array, y: Array, g: Array, step: float) -> None:
        if self.is_guarded:
            self.state["scale"] = inverse_curvature(s, y) or 2 * length(s) / length(g)


class Broyden(Solver):
    """G ← [G − Gy(Gy)ᵀ/yᵀGy + φ(yᵀGy)wwᵀ]/τ + ssᵀ/yᵀs, where w = s/yᵀs − Gy/yᵀGy.

    The members of this family differ only in φ and τ.
    """

    matrices = 2
    state_shapes: ClassVar[dict[str, str]] = {"G": "nn"}

    def phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        """φ and τ, given b = sᵀG⁻¹s/yᵀs and h = yᵀGy/yᵀs."""
        raise NotImplementedError

    def direction(self, objective: Objective, point: Point) -> Array | None:
        return -(self.state["G"] @ point.gradient) if self.state else None

    def learn(self, s: Array, y: Array, g: Array, step: float) -> None:
        scale = inverse_curvature(s, y)
        if scale is None:
            return
        if not self.state:  # the first step gives G its units, so the scale of f does not matter
            scale *= 10  # that step saw the steepest walls, and a G too small is slow to grow
            self.state["G"] = np.diag(np.full(self.size, scale))
            step = length(s) / length(g) / scale
        G = self.state["G"]
        Gy = G @ y
        ys, yGy = float(y @ s), float(y @ Gy)
        if not 1e-300 < yGy < math.inf:  # rounding has spoilt G
            self.state.clear()
            return
        w = s / ys - Gy / yGy
        phi, tau = self.phi_and_tau(-step * float(s @ g) / ys, yGy / ys)
        if tau != 1:
            G /= tau
        # The three outer products as one n×3 by 3×n product: a single pass over G.
        vectors = np.array([Gy, w, s])
        weights = np.array([-1 / yGy / tau, phi * yGy / tau, 1 / ys])
        G += (vectors.T * weights) @ vectors


class DFP(Broyden):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs (Davidon, Fletcher and Powell)."""

    wolfe = StrongWolfe(c2=0.1)  # it is slow to mend a poor G, so it needs a tight search

    def phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        return 0.0, 1.0


class BFGS(Broyden):
    """DFP's update plus (yᵀGy)wwᵀ (Broyden, Fletcher, Goldfarb and Shanno)."""

    def phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        return 1.0, 1.0


class SSBroyden(Broyden):
    """Self-scaled Broyden: φ and τ are chosen anew at each step (Urbán, Stefanou and Pons 2025)."""

    def phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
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

    state_shapes: ClassVar[dict[str, str]] = {"s": "kn", "y": "kn", "ys": "k", "scale": ""}

    def __init__(
        self, parameters: Iterable[Tensor], lr: Any = 1.0, memory: int = 20, **options: Any
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.memory = whole("memory", memory)

    def direction(self, objective: Objective, point: Point) -> Array | None:
        if not self.state:
            return None
        pairs = list(zip(self.state["s"], self.state["y"], self.state["ys"]))
        p, alphas = -point.gradient, []
        for s, y, ys in reversed(pairs):
            alphas.append(s.dot(p) / ys)
            p -= alphas[-1] * y
        p *= self.state["scale"]
        for s, y, ys in pairs:
            p += (alphas.pop() - y.dot(p) / ys) * s
        return p

    def learn(self, s: Array, y: Array, g: Array, step: float) -> None:
        if (scale := inverse_curvature(s, y)) is not None:
            self.state["scale"] = scale
            for name, newest in {"s": s, "y": y, "ys": y @ s}.items():
                self.state[name] = [*self.state.get(name, ()), newest][-self.memory :]
