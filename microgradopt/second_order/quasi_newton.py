"""Quasi-Newton methods: learn G ≈ H⁻¹ from gradients alone. H holds f's second derivatives.

One step from the point x, where the gradient is g, is one turn of the loop in `solver.py`:

    p = −Gg             `direction`: if G were exact and f a quadratic, this would reach its minimum
    s = αp              the line search tries α = 1, then others, until f has fallen enough and
                        its slope along p has eased (Wolfe's conditions); x moves to x + s
    y = ∇f(x + s) − g   the change in the gradient, which is about Hs
    G ← G + ...         `learn`: a few outer products, which make Gy = s (the secant condition)

yᵀs is α times the rise in the slope, so an eased slope makes it positive. The update then keeps G
positive definite: gᵀGg > 0 for every g, which means that p always leads downhill.
"""

import math
from typing import ClassVar

import numpy as np
from numpy import ndarray

from .line_search import StrongWolfe, Wolfe
from .objective import Objective, Point, length
from .solver import Solver

TINY = 1e-300  # 1/x would overflow not far below this


class QuasiNewton(Solver):
    """A method that keeps the whole of G, in `state`. Each kind has its own `update`."""

    wolfe = Wolfe()  # its line search
    matrices = 2  # how many n × n arrays must fit in memory: G and its update
    remembers: ClassVar[dict[str, str]] = {"G": "nn"}  # a saved state holds G, which is n × n

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        """−Gg. Before the first step there is no G, and None tells the search to go along −g."""
        return -(self.state["G"] @ point.gradient) if self.state else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        """Mend G with the latest s and y. Only other solvers need g and the step length α."""
        scale = inverse_curvature(s, y)
        if scale is None:  # f did not curve upwards, so no positive definite G has Gy = s
            return
        if not self.state:
            # G starts as scale·I. That suits the most sharply curved directions, and is too small
            # for the rest. With many variables it would take long to grow, so it starts larger.
            self.state["G"] = np.eye(self.size) * (10 * scale if self.size > 30 else scale)
        Gy = self.state["G"] @ y
        if TINY < y @ Gy < math.inf:
            self.update(self.state["G"], s, y, Gy)
        else:  # rounding has spoilt G, so start again
            self.state.clear()

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        """Change G in place, so that it maps y to s. The argument `Gy` is the old G times y."""
        raise NotImplementedError


class DFP(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs (Davidon, Fletcher and Powell).

    Multiply by y: the first new term takes away the old Gy, and the second puts s in its place.
    """

    wolfe = StrongWolfe(c2=0.1)  # it mends a poor G slowly, so the slope must shrink to a tenth

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        G += outer_products((-1 / (y @ Gy), Gy), (1 / (y @ s), s))


class BFGS(QuasiNewton):
    """G ← G − Gy(Gy)ᵀ/yᵀGy + ssᵀ/yᵀs + (yᵀGy)wwᵀ, where w = s/yᵀs − Gy/yᵀGy.

    Broyden, Fletcher, Goldfarb and Shanno's update is DFP's and one more term. As wᵀy = 0, the
    new G still maps y to s. The term can only enlarge G, so one that is too small recovers sooner.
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
