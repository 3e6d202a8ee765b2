"""What can be learnt of a symmetric matrix from its products with vectors alone."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .objective import length

LinearMap = Callable[[ndarray], ndarray]


class Solution(NamedTuple):
    p: ndarray
    has_converged: bool = False
    falling: ndarray | None = None  # a direction in which the curvature is not positive, if met


def conjugate_gradients(
    product: LinearMap, g: ndarray, tolerance: float, most: int, radius: float = math.inf
) -> Solution:
    """Solve Hp = −g, until ‖Hp + g‖ ≤ tolerance·‖g‖ or for at most so many products.

    As in Steihaug's method, p stops at the length `radius`. Along a direction of negative curvature
    it goes downhill as if the curvature were positive, and then stops.
    """
    size = length(g)
    p, residual = np.zeros_like(g), -g / size  # a unit vector, so that no square overflows
    d, square = residual, 1.0
    for _ in range(most):
        Hd = product(d)
        curvature = float(d @ Hd)
        if math.isnan(curvature):
            return Solution(p * math.nan)
        step = square / abs(curvature) if curvature else math.inf
        room = _room(p, d, radius)
        if step * size >= room:
            return Solution(p + room * d, falling=None if curvature > 0 else d)
        p = p + (step * size) * d
        residual = residual - step * Hd
        square, before = float(residual @ residual), square
        if curvature < 0:
            return Solution(p, falling=d)
        if math.sqrt(square) <= tolerance:
            return Solution(p, has_converged=True)
        d = residual + (square / before) * d
    return Solution(p)


def _room(p: ndarray, d: ndarray, radius: float) -> float:
    """The t at which ‖p + t·d‖ = radius."""
    if radius == math.inf:
        return radius
    dd, pd, pp = float(d @ d), float(p @ d) / radius, (length(p) / radius) ** 2
    return radius * (math.sqrt(max(pd * pd + dd * (1 - pp), 0)) - pd) / dd


def lanczos(
    product: LinearMap,
    start: ndarray,
    basis_size: int,
    restarts: int,
    tolerance: float,
    found: ndarray,
) -> tuple[float, ndarray, bool]:
    """H's largest eigenvalue, its eigenvector, and whether they have converged.

    H is projected onto start, H·start, H²·start, ..., and the small matrix T is solved instead.
    When the basis is full, its better half is kept. All stays orthogonal to the rows of `found`.
    """
    dimension = len(start) - len(found)
    basis_size = min(basis_size, dimension)
    Q, T = np.empty((basis_size, len(start))), np.zeros((basis_size, basis_size))
    w, used = _orthogonal(start, found), 0
    for _ in range(restarts + 1):
        for k in range(used, basis_size):
            Q[k] = w / length(w)
            w = product(Q[k])
            T[k, : k + 1] = Q[: k + 1] @ w
            if not np.isfinite(T[k]).all():
                raise FloatingPointError("the curvature at this point is NaN or infinite")
            w = _orthogonal(w, found, Q[: k + 1])
            values, vectors = np.linalg.eigh(T[: k + 1, : k + 1])  # it reads the lower triangle
            error = length(w) * abs(vectors[-1, -1])  # ‖Hv − λv‖
            converged = error <= tolerance * np.abs(values).max() or k + 1 == dimension
            if converged:
                break
        best = vectors[:, -1] @ Q[: k + 1]
        if converged:
            break
        used = basis_size // 2
        Q[:used] = vectors[:, -used:].T @ Q
        T[:] = 0
        T[:used, :used] = np.diag(values[-used:])
    return float(values[-1]), best, bool(converged)


def _orthogonal(w: ndarray, *bases: ndarray) -> ndarray:
    for basis in bases * 2:  # twice, since once leaves rounding errors that grow
        if len(basis):
            w = w - (basis @ w) @ basis
    return w
