"""Robust losses for least squares, which let an outlier count for less than its square.

The cost is ½Σ c²ρ(z), with z = (r/c)². That is ½‖r̃‖² for r̃ = r·√(ρ(z)/z), so every method can
minimise it as it is, given these softened residuals.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import grad
from ..engine.ops import Array
from ..engine.trees import tree_map
from ..optim.checks import positive
from .residuals import as_residuals


def _huber(z: Array) -> Array:
    z = np.where(z > 1, z, 1)
    return (2 * np.sqrt(z) - 1) / z


RHO_OVER_Z: dict[str, Callable[[Array], Array]] = {
    "soft_l1": lambda z: 2 / (np.sqrt(1 + z) + 1),  # ρ = 2(√(1 + z) − 1)
    "huber": _huber,  # ρ = z up to 1, and then 2√z − 1
    "cauchy": lambda z: np.log1p(z) / z,
    "arctan": lambda z: np.arctan(z) / z,
}


class RobustLoss:
    def __init__(self, loss: str, f_scale: float) -> None:
        """`f_scale` is c: the size at which a residual starts to be an outlier."""
        if loss not in list(RHO_OVER_Z):
            raise ValueError(f"loss is 'linear' or one of {list(RHO_OVER_Z)}, not {loss!r}")
        self._rho_over_z, self._c = RHO_OVER_Z[loss], positive("f_scale", f_scale)

    def soften(self, r: Array) -> Array:
        z = (r / self._c) ** 2 + 1e-16  # never 0, which would give 0/0
        return r * np.sqrt(self._rho_over_z(z))

    def softened(self, residuals: Any) -> Any:
        return tree_map(self.soften, as_residuals(residuals))

    def row_weights(self, r: np.ndarray) -> np.ndarray:
        """With J's rows multiplied by these, JᵀJ is again near the cost's Hessian, as in SciPy."""
        slopes = grad(lambda r: np.sum(self.soften(r) ** 2) / 2)
        return np.sqrt(np.maximum(grad(lambda r: np.sum(slopes(r)))(r), np.finfo(float).eps))
