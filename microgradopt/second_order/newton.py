"""Newton's method: step to the minimum of the quadratic that matches f here."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from numpy import ndarray

from ..engine.tensor import Tensor
from ..optim.checks import whole
from .krylov import conjugate_gradients
from .objective import ROUNDINGS, Objective, Point, length
from .solver import Solver

FIRST_RADIUS = 1000  # times the size of x: so wide that only a curvature near 0 reaches it


class _WithRadius(Solver):
    """Where curvature is near 0 a Newton step is huge. Past steps tell how far is worth trying."""

    remembers: ClassVar[dict[str, str]] = {"radius": ""}

    def radius(self, point: Point) -> float:
        return float(self.state.get("radius", FIRST_RADIUS * max(length(point.x), 1)))

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        if self.is_guarded:
            taken = length(s)
            self.state["radius"] = (
                taken if step < 1 else max(2 * taken, self.state.get("radius", 0))
            )


class Newton(_WithRadius):
    """x ← x − H⁻¹g

    Where H is not positive definite that step may go uphill, so `modification` changes H:
    "abs" takes the absolute value of each eigenvalue, "damped" adds a multiple of the identity,
    and None leaves it. `modification=None, line_search=None` is the textbook method.
    """

    matrices = 5

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Any = 1.0,
        modification: str | None = "abs",
        **options: Any,
    ) -> None:
        if modification not in ("abs", "damped", None):
            raise ValueError(f"modification is 'abs', 'damped' or None, not {modification!r}")
        super().__init__(parameters, lr, **options)
        self.modification = modification

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        H, g = objective.hessian(point.x), point.gradient
        if not np.isfinite(H).all():
            return None
        if self.modification is None:
            try:
                return -np.linalg.solve(H, g)
            except np.linalg.LinAlgError:
                return np.full_like(g, math.inf)  # the textbook step divides by 0
        if (p := _solve_if_positive(H, -g, objective.eps)) is not None:
            return p
        if not H.any():
            return None
        curvatures, V = np.linalg.eigh(H)
        slopes = real_slopes(g @ V, curvatures, point.x, objective.eps)
        radius = self.radius(point)
        if self.modification == "abs":
            modified = np.maximum(abs(curvatures), abs(slopes) / radius)
        else:
            modified = curvatures - 2 * min(curvatures[0], 0) + length(g) / radius
        return -V @ (slopes / np.maximum(modified, objective.eps * abs(curvatures).max()))


def real_slopes(slopes: ndarray, curvatures: ndarray, x: ndarray, eps: float) -> ndarray:
    """The slope along each eigenvector; but 0 where both it and the curvature are mere rounding."""
    blur = ROUNDINGS * eps * abs(curvatures).max()
    noise = blur * length(x) + ROUNDINGS * eps * length(slopes)
    return np.where((abs(curvatures) <= blur) & (abs(slopes) <= noise), 0, slopes)


def _solve_if_positive(H: ndarray, b: ndarray, eps: float) -> ndarray | None:
    """H⁻¹b, if H is positive definite by more than rounding, whatever the variables' units."""
    if not (np.diag(H) > 0).all():
        return None
    scale = np.sqrt(np.diag(H))
    scaled = H / scale / scale[:, None]
    try:
        pivots = np.diag(np.linalg.cholesky(scaled)) ** 2
        return np.linalg.solve(scaled, b / scale) / scale if pivots.min() > 16 * eps else None
    except np.linalg.LinAlgError:
        return None


class NewtonCG(_WithRadius):
    """Solves Hp = −g by conjugate gradients, on Hessian-vector products alone.

    It solves roughly while the gradient is large, and ever more exactly as it shrinks.
    `max_products` bounds the work of one step.
    """

    remembers: ClassVar[dict[str, str]] = {"radius": "", "steepest": ""}

    def __init__(
        self, parameters: Iterable[Tensor], lr: Any = 1.0, max_products: int = 100, **options: Any
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.max_products = whole("max_products", max_products)

    def direction(self, objective: Objective, point: Point) -> ndarray | None:
        g, radius = point.gradient, self.radius(point)
        fraction_left = length(g) / self.state.get("steepest", length(g))
        tolerance, product = min(0.1, math.sqrt(fraction_left)), objective.hessian_product(point.x)
        if fraction_left < objective.eps**0.25 or not self.state:
            # Rounding x blurs g by this much. Solving further would follow noise along a valley.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], self.size)
            rounding = ROUNDINGS * objective.eps * signs * point.x
            tolerance = max(tolerance, length(product(rounding)) / length(g), objective.eps)
        if not tolerance < 1:
            return None
        most = min(self.max_products, 4 * self.size)  # n would do, but for rounding
        p = conjugate_gradients(product, g, tolerance, most, radius).p
        return p if np.isfinite(p).all() else None

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        super().learn(s, y, g, step)
        if self.is_guarded:
            self.state["steepest"] = max(length(g), self.state.get("steepest", 0))
