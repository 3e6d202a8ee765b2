"""Levenberg-Marquardt: Newton's method for a sum of squares, with JᵀJ in place of the Hessian."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..optim.optimizer import Closure
from .limits import MEMORY_LIMIT, require_room
from .line_search import Trial, rise
from .objective import Objective, Point, length
from .residuals import FlatResiduals
from .solver import Solver

SVD_SIZE = 50  # up to this many weights an SVD is cheap, and it loses half as many digits as JᵀJ
MOST_TRIALS = 40
SCALE, GEO, MU0, DOWN = "none", 0.75, 1e-3, 3


class LevenbergMarquardt(Solver):
    """Minimises ½‖r‖² by steps (JᵀJ + μD)p = −Jᵀr. Its closure returns the residuals r."""

    function_type = FlatResiduals
    state_shapes: ClassVar[dict[str, str]] = {"damping": "", "scale": "n"}

    def __init__(
        self, parameters: Iterable[Tensor], lr: Any = 1.0, *, memory_limit: float = MEMORY_LIMIT
    ) -> None:
        super().__init__(parameters, lr, line_search=None, memory_limit=memory_limit)

    @property
    def is_guarded(self) -> bool:
        return True

    def advance(self, objective: Objective, point: Point) -> Point | None:
        if not point.gradient.any():
            return None
        require_room(
            "Levenberg-Marquardt", objective.residual_count, self.size, 4, self.memory_limit
        )
        r, J = objective.linearised(point)
        columns = np.sqrt(np.einsum("ij,ij->j", J, J))
        if not 0 < columns.max() < math.inf:
            return None
        if SCALE == "none":
            scale = np.maximum(self.state.get("scale", 0), np.full(self.size, columns.max()))
        elif SCALE == "max":
            scale = np.maximum(self.state.get("scale", 0), columns)
        elif SCALE == "decay":
            scale = np.maximum(self.state.get("scale", 0) / 2, columns)
        scale = np.where(scale > 0, scale, columns.max())
        solve = _damped_solver(J / scale)
        damping, growth = float(self.state.get("damping", MU0)), 2.0
        for _ in range(MOST_TRIALS):
            p = solve(r, damping) / scale
            if np.array_equal(point.x + p, point.x):
                break
            Jp = J @ p
            predicted = -float((r + Jp / 2) @ Jp)
            ok = True
            if (
                GEO
                and length(Jp) > 1e-6 * length(r)
                and length(p * scale) > 1e-6 * length(point.x * scale)
            ):
                bend = 2 / 0.1 * ((objective.residuals(point.x + 0.1 * p) - r) / 0.1 - Jp)
                a = solve(bend, damping)
                ok = length(a) <= GEO * length(p * scale)
                p = p + a / scale / 2
            if ok:
                new = objective(point.x + p)
                ends = (
                    Trial(0, point.loss, point.gradient @ p),
                    Trial(1, new.loss, new.gradient @ p),
                )
                gain = -rise(*ends, objective.noise(point))
                if new.is_finite and gain > 0 and predicted > 0:
                    damping *= max(1 / DOWN, 1 - (2 * min(gain / predicted, 1) - 1) ** 3)
                    self.state = {"damping": max(damping, 1e-40), "scale": scale}
                    return new
            damping, growth = damping * growth, growth * 2
        self.state.clear()
        return None

    def step(self, closure: Closure | None = None) -> Tensor:
        """Take one step, and return the residuals as they were before it."""
        objective = self._objective_for(closure)
        x = objective.function.read()
        with objective.function.at(x):
            output = require_residuals(objective.function.output())
        before = Tensor(output.data if isinstance(output, Tensor) else objective.residuals(x))
        self.step_on(objective)
        return before


def require_residuals(output: Any) -> Any:
    """A single number is almost surely a loss, and its square has other minima."""
    if not isinstance(output, (list, tuple, dict)) and np.ndim(output) == 0:
        raise ValueError(
            "Levenberg-Marquardt needs a vector of residuals, but the function returned one "
            "number: return prediction − target, or choose another method, such as 'bfgs'"
        )
    return output


def _damped_solver(J: Array) -> Callable[[Array, float], Array]:
    """(r, μ) ↦ the solution p of (JᵀJ + μI)p = −Jᵀr."""
    rows, columns = J.shape
    if columns <= SVD_SIZE:
        U, S, Vt = np.linalg.svd(J, full_matrices=False)
        S[S[0] * 1e-16 > S] = 0
        return lambda r, damping: -(S / (S * S + damping) * (r @ U)) @ Vt

    gram = J @ J.T if rows < columns else J.T @ J  # Jᵀ(JJᵀ + μI)⁻¹ = (JᵀJ + μI)⁻¹Jᵀ
    diagonal = np.diag(gram).copy()

    def solve(r: Array, damping: float) -> Array:
        np.fill_diagonal(gram, diagonal + max(damping, 1e-15 * diagonal.max()))
        return -(np.linalg.solve(gram, r) @ J if rows < columns else np.linalg.solve(gram, r @ J))

    return solve
