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

TINY = 1e-300  # 1/x would overflow not far below this


class QuasiNewton(Solver):
    """A method that keeps the whole of G, in `state`. Each kind has its own `update`."""

    wolfe = Wolfe()  # its line search
    matrices = 2  # G and its update must fit in memory
    state_shapes: ClassVar[dict[str, str]] = {"G": "nn"}  # a saved G must be n × n

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        """−Gg. There is no G before the first step, which therefore goes along −g."""
        return -(self.state["G"] @ point.gradient) if self.state else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        scale = inverse_curvature(s, y)
        if scale is None:  # f did not curve upwards, so no positive definite G has Gy = s
            return
        if not self.state:
            # G starts as a multiple of I. The first step mostly felt the highest curvatures, so
            # that is too small elsewhere; and with many variables, it would take long to grow.
            self.state["G"] = np.eye(self.size) * (10 * scale if self.size > 30 else scale)
        Gy = self.state["G"] @ y
        if TINY < y @ Gy < math.inf:
            self.update(self.state["G"], s, y, Gy)
        else:  # rounding has spoilt G, so start again
            self.state.clear()

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        """Change G in place, so that Gy = s."""
        raise NotImplementedError


class DFP(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs (Davidon, Fletcher and Powell).

    Multiply by y: the first new term takes away the old Gy, and the second puts s in its place.
    """

    wolfe = StrongWolfe(c2=0.1)  # it is slow to mend a poor G, so it needs a tight search

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        G += outer_products((-1 / (y @ Gy), Gy), (1 / (y @ s), s))


class BFGS(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs + (yᵀGy)wwᵀ, where w = s/yᵀs − Gy/yᵀGy.

    Broyden, Fletcher, Goldfarb and Shanno's update is DFP's and one more term. As wᵀy = 0, Gy is
    still s; but a G that is too small recovers much sooner.
    """

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        ys, yGy = y @ s, y @ Gy
        w = s / ys - Gy / yGy
        G += outer_products((-1 / yGy, Gy), (1 / ys, s), (yGy, w))


def outer_products(*terms: tuple[float, ndarray]) -> ndarray:
    """Σ c·vvᵀ over the terms (c, v), as one n×k by k×n product: a single pass over the result."""
    weights, vectors = map(np.array, zip(*terms))
    return (vectors.T * weights) @ vectors


def inverse_curvature(s: ndarray, y: ndarray) -> float | None:
    """yᵀs/yᵀy, the number γ that best meets γy = s. None unless f curves upwards along s."""
    ys, norm = float(y @ s), length(y)
    if not TINY < ys < math.inf:
        return None
    return ys / norm / norm or None  # it is 0 only by underflow


# ---- That is the whole of BFGS. The rest of this file is its relatives. ----


class SSBroyden(QuasiNewton):
    """G ← [G − Gy(Gy)ᵀ/yᵀGy + φ(yᵀGy)wwᵀ]/τ + ssᵀ/yᵀs (Urbán, Stefanou and Pons 2025).

    Self-scaled Broyden chooses φ and τ anew at each step. With both at 1 it would be BFGS.
    """

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        # It needs Bs, where B = G⁻¹. As s = −αGg, that is −αg, and nothing has to be inverted.
        self._Bs = -step * g if self.state else None
        super().learn(s, y, g, step)

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        Bs = s / G[0, 0] if self._Bs is None else self._Bs  # the first G is a multiple of I
        ys, yGy = y @ s, y @ Gy
        w = s / ys - Gy / yGy
        phi, tau = self._phi_and_tau(b=s @ Bs / ys, h=yGy / ys)
        G /= tau
        G += outer_products((-1 / yGy / tau, Gy), (phi * yGy / tau, w), (1 / ys, s))

    def _phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        """b and h are both 1 if G had the curvature along s right. If G was too small, b > 1."""
        a = b * h - 1  # at least 0, but for rounding; 0 if Gy already points along s
        if self.size == 1 or not 1e-12 < a < 1e12:
            return 1.0, 1.0
        # θ = 0 is BFGS and θ = 1 is DFP. Take (1 − b)/b, within limits that keep G well behaved.
        rho = min(1, h * (1 - math.sqrt(a / (1 + a))))
        theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
        sigma = 1 + a * theta  # det B, as a multiple of what BFGS would make it
        if not sigma > 0:
            return 1.0, 1.0
        p = sigma ** (-1 / (self.size - 1))  # this τ would undo that, over the other directions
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
        if self.is_guarded:  # where f does not curve upwards, try twice the last α
            self.state["scale"] = inverse_curvature(s, y) or 2 * length(s) / length(g)
