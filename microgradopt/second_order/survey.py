"""A look at the true curvature where a method has stopped: is this a minimum, and how near?"""

import math
from collections.abc import Iterator

import numpy as np

from ..engine.ops import Array
from .flat import LinearMap
from .krylov import conjugate_gradients, lanczos
from .newton import real_slopes
from .objective import ROUNDINGS, Objective, Point, length

DENSE_SIZE = 200  # up to this many variables the Hessian is formed; beyond, only products
MOST_PRODUCTS, LANCZOS_STEPS = 200, 20
FLATTEST = 3  # how many directions of least curvature are tried


class DenseSurvey:
    """From the whole Hessian."""

    def __init__(self, H: Array, point: Point, eps: float) -> None:
        self._H, self._g = H, point.gradient
        # In units that make H's diagonal ±1, its eigenvalues do not depend on the variables' units.
        self._scale = np.sqrt(abs(np.diag(H)))
        self._scale = np.maximum(self._scale, abs(H).max(1) / (math.sqrt(abs(H).max()) or 1))
        self._scale[self._scale == 0] = self._scale.max() or 1
        self._curvatures, self._V = np.linalg.eigh(H / self._scale / self._scale[:, None])
        slopes = (point.gradient / self._scale) @ self._V
        self._slopes = real_slopes(slopes, self._curvatures, point.x * self._scale, eps)
        self.gradient_noise = ROUNDINGS * eps * (abs(H) @ abs(point.x))

    def newton_step(self, floor: float) -> Array:
        """−|H|⁻¹g, with each curvature at least `floor` times the largest."""
        curvatures = np.maximum(abs(self._curvatures), floor * abs(self._curvatures).max())
        return -(self._V @ np.where(self._slopes, self._slopes / curvatures, 0)) / self._scale

    def is_beside_valley(self, step: Array, tiny: Array) -> bool:
        """Would a `tiny` move explain every slope, and gain about as much as the whole `step`?

        So it is with x²(1 + y²) near x = 0: x has settled, and y, which hardly has a curvature,
        gets a long but pointless Newton step.
        """
        slopes, curvatures = abs(self._g), np.diag(self._H)
        settled = slopes < curvatures * tiny
        if (abs(step) > 16 * tiny)[settled].any() or (slopes > abs(self._H) @ tiny).any():
            return False
        gain = slopes[settled] @ (slopes[settled] / curvatures[settled])
        return bool(-self._g @ step <= 16 * gain)

    def flattest(self) -> Iterator[Array]:
        """The directions in which a lower point is likeliest to hide."""
        vectors = np.linalg.eigh(self._H)[1][:, :FLATTEST].T
        yield from vectors
        if len(vectors) > 1:
            yield self._V[:, 0] / self._scale
            yield np.sqrt(np.arange(1, len(vectors) + 1)) @ vectors  # xyz is flat along each axis


class KrylovSurvey:
    """The same from products alone: conjugate gradients for the step, Lanczos for the direction."""

    def __init__(self, product: LinearMap, point: Point, eps: float, radius: float) -> None:
        g = point.gradient
        self._product, self._slope = product, length(g)
        self._random = np.random.default_rng(0).normal(size=len(g))
        self._stiffness = length(product(self._random)) / length(self._random)
        if not math.isfinite(self._stiffness):
            raise FloatingPointError("the curvature is not finite")
        self.gradient_noise = ROUNDINGS * eps * self._stiffness * abs(point.x)
        noise = length(self.gradient_noise)  # solving beyond it would chase rounding errors
        self._step = np.zeros_like(g)
        if self._slope > noise:
            tolerance = max(1e-6, noise / self._slope)
            self._step = conjugate_gradients(product, g, tolerance, MOST_PRODUCTS, radius)

    def newton_step(self, floor: float) -> Array:
        longest = self._slope / (floor * self._stiffness) if self._stiffness else math.inf
        return self._step * min(1, longest / (length(self._step) or 1))

    def is_beside_valley(self, step: Array, tiny: Array) -> bool:
        return False  # conjugate gradients never take the long way along one

    def flattest(self) -> Iterator[Array]:
        yield lanczos(lambda v: -self._product(v), self._random, LANCZOS_STEPS, 2, 1e-4)[1]


Survey = DenseSurvey | KrylovSurvey


def survey(objective: Objective, point: Point, sizes: Array) -> Survey:
    """`sizes` are the variables' typical sizes."""
    x, g, eps = point.x, point.gradient, objective.eps
    try:
        if len(x) > DENSE_SIZE:
            return KrylovSurvey(objective.hessian_product(x), point, eps, length(sizes))
        if np.isfinite(H := objective.hessian(x)).all():
            return DenseSurvey(H, point, eps)
    except (FloatingPointError, TypeError):
        pass

    # Some functions have no second derivative here, as ‖x‖ at 0, or an Op with a plain NumPy rule.
    def difference(v: Array) -> Array:
        h = math.sqrt(eps) / abs(v / sizes).max()
        return np.nan_to_num((objective(x + h * v).gradient - g) / h, posinf=0, neginf=0)

    if len(x) > DENSE_SIZE:
        return KrylovSurvey(difference, point, eps, length(sizes))
    H = np.array([difference(unit) for unit in np.eye(len(x))])
    return DenseSurvey((H + H.T) / 2, point, eps)


def walk(objective: Objective, point: Point, stride: Array, gradient_noise: Array) -> Point:
    """The lowest point on a walk of ever longer strides, which ends where the ground rises.

    Rounding alone can give a lower value, so one counts only if the slope, too, has pointed down:
    by more than its own rounding or, time after time, by just as much as the values have.
    """
    lowest, far, has_fallen, agreements = point, np.maximum(abs(point.x), 1), False, 0
    while (abs(stride) <= 2 * far).all():
        new = objective(point.x + stride)
        if not new.is_finite or new.loss > lowest.loss + objective.noise(lowest):
            break
        fall, slope = point.loss - new.loss, new.gradient @ stride
        agrees = abs(fall + slope) < fall / 4 and fall > math.sqrt(objective.eps) * abs(point.loss)
        agreements = agreements + 1 if agrees else 0
        has_fallen = has_fallen or agreements == 3 or slope < -gradient_noise @ abs(stride)
        if has_fallen and new.loss < lowest.loss:
            lowest = new
        stride = stride * 4
    return lowest
