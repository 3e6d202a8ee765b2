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

import numpy as np
from numpy import ndarray

from .line_search import StrongWolfe, Wolfe
from .objective import Objective, Point, length
from .solver import Solver

TINY = 1e-300  # 1/x would overflow not far below this


class QuasiNewton(Solver):
    """A method that keeps the whole of G, in `state`. Each kind has its own `update`."""

    wolfe = Wolfe()  # its line search
    matrices = 2  # G and its update, which must fit in memory
    remembers = ("G",)  # what a saved state holds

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
