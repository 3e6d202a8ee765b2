"""Levenberg-Marquardt: Newton's method for a sum of squares, with JᵀJ in place of the Hessian."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ..engine.tensor import Tensor
from .checks import require_room
from .damping import FEW_WEIGHTS, Damped
from .objective import ROUNDINGS, Point, length
from .residuals import SumOfSquares
from .solver import Solver

FADING = 0.99  # of √D at each step: a weight whose influence collapses is not let loose at once
MOST_TRIALS = 40


class LevenbergMarquardt(Solver):
    """Minimises ½‖r‖² by steps (JᵀJ + μD)p = −Jᵀr. Its closure returns the residuals r.

    A larger damping μ makes the step shorter, and turns it downhill. So μ does the work of a line
    search: it falls after a step that gains what was predicted, and rises until one gains at all.

    scaled: D is the largest recent diag(JᵀJ), so the weights' units do not matter; or else a
        multiple of I, which suits a network. By default, scaled for up to 50 weights.
    accelerated: bend a step that disappoints, to follow a curved valley (geodesic acceleration).
    """

    objective_type = SumOfSquares
    remembers: ClassVar[dict[str, str]] = {"damping": "", "scale": "n"}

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
        self._is_network = any(p.ndim == 2 for p in self.parameters)

    @property
    def is_guarded(self) -> bool:
        return True

    def first_point(self, f: Any, x: np.ndarray) -> Point:
        require_room("Levenberg-Marquardt", len(f.residuals(x)), self.size, 4, self.memory_limit)
        point: Point = f.linearised(x).point
        return point

    def direction(self, objective: Any, point: Point) -> Damped | None:
        """Not one step, but one for each damping."""
        _, r, J = objective.linearised(point.x)
        if objective.box:  # on a bound J vanishes, so more rows bring in the curvature that is left
            J = np.vstack([J, np.diag(np.sqrt(objective.box.curvature(point.x, point.gradient)))])
        gram = J.T @ J if self.size <= FEW_WEIGHTS else None
        columns = np.einsum("ij,ij->j", J, J) if gram is None else gram.diagonal()
        scale = np.maximum(np.sqrt(columns), FADING * self.state.get("scale", 0))  # √D
        if not 0 < (largest := scale.max()) < math.inf:
            return None
        if self._is_network:  # there, a tiny column is rounding
            scale = np.maximum(scale, math.sqrt(objective.eps) * largest)
        if not (self.scaled and scale.all()):
            scale = np.where(self.scaled & (scale > 0), scale, largest)
        return Damped(r, J, gram, scale, self.state.get("damping", 1.0))

    def search(self, f: Any, point: Point, p: Damped | None) -> tuple[float, Point]:
        """Try steps, ever more damped, until one gains. How well it does sets the next damping."""
        if p is None:
            return 0.0, point
        (_, r, J), reach = f.linearised(point.x), length(point.x * p.scale)
        damping = float(self.state.get("damping") or p.first_damping(reach))
        # Each residual is a difference of terms about as large as J·x, and has their rounding.
        noise = f.noise(point) + ROUNDINGS * f.eps * length(r) * reach
        for _ in range(MOST_TRIALS):
            step = p.step(damping)
            size, x = length(step * p.scale), f.rounded(point.x + step)
            # The gain if r were linear in x, and then the true one.
            predicted = (damping * size * size - float(point.gradient.dot(step))) / 2
            if not predicted > 0 or (x == point.x).all():
                break
            found = f.residuals(x)
            gain = point.loss - float(found.dot(found)) / 2
            if self.accelerated and -math.inf < gain < 0.75 * predicted - noise:
                # The valley bends. A second solve undoes what r did beyond its linear part.
                bend = p.step(damping, found - r - J @ step)
                if length(bend * p.scale) <= size / 2:
                    bent = f.residuals(further := f.rounded(x + bend))
                    if bent @ bent < found @ found:
                        x, gain = further, point.loss - float(bent @ bent) / 2
            new = f.linearised(x).point if gain >= -noise else point
            if abs(gain) <= noise:  # rounding hides it, but the slopes still tell
                gain = float((point.gradient + new.gradient) @ (point.x - x)) / 2
            ratio = gain / predicted if new.is_finite else -math.inf
            # As a trust region does: the better the prediction, the longer the next step.
            growth = 2 if ratio > 0.75 else 1 if ratio > 0.25 else 0.5 if ratio > -1 else 0.25
            damping = max(p.damping_for(damping, size, growth), f.eps**2)
            if ratio > 0:
                self.state = {"damping": damping, "scale": p.scale}
                return 1.0, new
        self.state.clear()
        return 0.0, point
