"""Levenberg-Marquardt: Newton's method for a sum of squares, with JᵀJ in place of the Hessian."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..optim.optimizer import Closure
from .limits import require_room
from .line_search import Trial, rise
from .objective import Objective, Point, length
from .residuals import FlatResiduals
from .solver import Solver

FEW_WEIGHTS = 50  # up to here an SVD is cheap, and the weights are likely to have different units
FADING = 0.99  # of √D at each step: a weight whose influence collapses is not let loose at once
FIRST_DAMPING, MOST_TRIALS = 1e-3, 40
PROBE, SHARPEST_BEND = 0.1, 0.75  # where a step's bend is measured, and how large it may be

DampedSolver = Callable[[Array, float], Array]  # (r, μ) ↦ the solution p of (JᵀJ + μI)p = −Jᵀr


class LevenbergMarquardt(Solver):
    """Minimises ½‖r‖² by steps (JᵀJ + μD)p = −Jᵀr. Its closure returns the residuals r.

    The damping μ falls after a step that gains what was predicted, and rises until one gains at
    all. It does the work of a line search and of `lr`, which has no effect.

    scaled: D is the largest recent diag(JᵀJ), so the weights' units do not matter; or else a
        multiple of I, which suits a network. By default, scaled for up to 50 weights.
    accelerated: bend each step to follow a curved valley (geodesic acceleration).
    """

    function_type = FlatResiduals
    state_shapes: ClassVar[dict[str, str]] = {"damping": "", "scale": "n"}

    def __init__(
        self,
        parameters: Iterable[Tensor],
        lr: Any = 1.0,
        scaled: bool | None = None,
        accelerated: bool = True,
        *,
        line_search: None = None,
        **options: Any,
    ) -> None:
        if line_search is not None:
            raise ValueError("Levenberg-Marquardt adapts its damping, and takes no line search")
        super().__init__(parameters, lr, line_search=None, **options)
        self.scaled = self.size <= FEW_WEIGHTS if scaled is None else scaled
        self.accelerated = accelerated

    @property
    def is_guarded(self) -> bool:
        return True

    def advance(self, objective: Objective, point: Point) -> Point | None:
        rows = objective.residual_count
        require_room("Levenberg-Marquardt", rows, self.size, 4, self.memory_limit)
        r, J = objective.linearised(point)
        columns = np.sqrt(np.einsum("ij,ij->j", J, J))
        if not 0 < columns.max() < math.inf or not point.gradient.any():
            return None
        scale = np.maximum(columns, FADING * self.state.get("scale", 0))  # √D
        scale = np.where(self.scaled & (scale > 0), scale, scale.max())
        damping, growth = float(self.state.get("damping", FIRST_DAMPING)), 2.0
        solve = _damped_solver(J / scale, damping)
        # For a step shorter than this, the second difference of r would be all rounding.
        tiny = objective.eps**0.4 * max(length(r), length(point.x * columns))
        for _ in range(MOST_TRIALS):
            p = solve(r, damping) / scale
            if np.array_equal(point.x + p, point.x):
                break
            Jp = J @ p
            predicted = -float(r @ Jp + Jp @ Jp / 2)
            if self.accelerated and length(p * columns) > tiny:
                r_pp = 2 / PROBE**2 * (objective.residuals(point.x + PROBE * p) - r - PROBE * Jp)
                bend = solve(r_pp, damping)
                is_gentle = length(bend) <= SHARPEST_BEND * length(p * scale)
                p = p + bend / scale / 2 if is_gentle else None
            if p is not None and predicted > 0:
                new = objective(point.x + p)
                if (gain := _gain(point, new, objective.noise(point))) > 0:
                    damping *= max(1 / 3, 1 - (2 * min(gain / predicted, 1) - 1) ** 3)  # Nielsen
                    self.state = {"damping": max(damping, objective.eps**2), "scale": scale}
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


def _gain(point: Point, new: Point, noise: float) -> float:
    s = new.x - point.x
    before, after = Trial(0, point.loss, point.gradient @ s), Trial(1, new.loss, new.gradient @ s)
    return -rise(before, after, noise) if after.is_finite else 0.0


def require_residuals(output: Any) -> Any:
    """A single number is almost surely a loss, and its square has other minima."""
    if not isinstance(output, (list, tuple, dict)) and np.ndim(output) == 0:
        raise ValueError(
            "Levenberg-Marquardt needs a vector of residuals, but the function returned one "
            "number: return prediction − target, or choose another method, such as 'bfgs'"
        )
    return output


def _damped_solver(J: Array, damping: float) -> DampedSolver:
    rows, columns = J.shape
    gram = J @ J.T if rows < columns else J.T @ J  # Jᵀ(JJᵀ + μI)⁻¹ = (JᵀJ + μI)⁻¹Jᵀ
    if columns <= FEW_WEIGHTS:
        is_delicate = J.size < 10_000 or np.linalg.cond(gram) > 1e8  # a small SVD costs no more
    else:
        is_delicate = damping < 1e-12
    return _by_svd(J) if is_delicate else _by_normal_equations(J, gram)


def _by_svd(J: Array) -> DampedSolver:
    """Slower than forming JᵀJ, but it loses only half as many digits."""
    U, S, Vt = np.linalg.svd(J, full_matrices=False)
    S[16 * np.finfo(float).eps * S[0] > S] = 0
    return lambda r, damping: -(S / (S * S + damping) * (r @ U)) @ Vt


def _by_normal_equations(J: Array, gram: Array) -> DampedSolver:
    rows, columns = J.shape
    diagonal = np.diag(gram).copy()

    def solve(r: Array, damping: float) -> Array:
        np.fill_diagonal(gram, diagonal * (1 + 1e-14) + damping)  # never lost in rounding
        return -(np.linalg.solve(gram, r) @ J if rows < columns else np.linalg.solve(gram, r @ J))

    return solve
