"""The true curvature where a method has stopped: the Newton step, and the flattest directions."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

from ..krylov import conjugate_gradients
from ..newton import real_slopes
from ..objective import ROUNDINGS, Objective, Point, length

FEW, MANY = 200, 2000  # variables. The Hessian is formed up to FEW and, if products fail, to MANY
MOST_PRODUCTS = 3000
FLATTEST = 3  # how many directions of least curvature are tried


def uneven(size: int) -> ndarray:
    """Numbers from 1 to 3 with no pattern, so that no symmetry of f hides a move along them."""
    return 2 + np.cos(np.arange(size))


class DenseSurvey:
    """From the whole Hessian."""

    is_complete = True  # would any negative curvature have been seen?

    def __init__(self, H: ndarray, point: Point, eps: float) -> None:
        self.H, self.point, self._eps = H, point, eps
        self.diagonal = abs(np.diagonal(H))
        # In units that make H's diagonal ±1, its eigenvalues do not depend on the variables' units.
        largest = abs(H).max(1)
        self.scale = np.maximum(np.sqrt(self.diagonal), largest / (math.sqrt(largest.max()) or 1))
        if not self.scale.all():
            self.scale[self.scale == 0] = self.scale.max() or 1
        self.curvatures, self.V = np.linalg.eigh(H / self.scale / self.scale[:, None])

    def is_singular_along(self, v: ndarray) -> bool:
        """Do the variables' effects cancel along v, and is H singular but for rounding?"""
        cancels = v @ self.H @ v < math.sqrt(self._eps) * (self.diagonal @ v**2)
        return bool(cancels and self.curvatures[0] < ROUNDINGS * self._eps and self.diagonal.all())

    def holds_at(self, other: Point) -> bool:
        """Is H good to five digits there? If so, it explains how the gradient has changed."""
        move = other.x - self.point.x
        error = self.solve(other.gradient - self.point.gradient - self.H @ move)
        return length(error * self.scale) <= 1e-5 * length(move * self.scale)

    def solve(self, v: ndarray) -> ndarray:
        """|H|⁻¹v, with each curvature at least √ε times the largest."""
        return self._from_slopes(v / self.scale @ self.V, math.sqrt(self._eps))

    def newton_step(self, floor: float) -> ndarray:
        """−|H|⁻¹g, with curvatures of at least `floor` times the largest, and no slope of noise."""
        slopes, x = self.point.gradient / self.scale @ self.V, self.point.x * self.scale
        return -self._from_slopes(real_slopes(slopes, self.curvatures, x, self._eps), floor)

    def _from_slopes(self, slopes: ndarray, floor: float) -> ndarray:
        curvatures = np.maximum(abs(self.curvatures), floor * abs(self.curvatures).max())
        return self.V @ np.where(slopes, slopes / curvatures, 0) / self.scale

    def is_beside_valley(self, step: ndarray, tiny: ndarray) -> bool:
        """Would a `tiny` move explain every slope, and gain about as much as the whole `step`?

        So it is with x²(1 + y²) near x = 0: x has settled, and y, which hardly has a curvature,
        gets a long but pointless Newton step.
        """
        slopes, curvatures = abs(self.point.gradient), np.diag(self.H)
        settled = slopes < curvatures * tiny
        if (abs(step) > 16 * tiny)[settled].any() or (slopes > abs(self.H) @ tiny).any():
            return False
        gain = slopes[settled] @ (slopes[settled] / curvatures[settled])
        return bool(-self.point.gradient @ step <= 16 * gain)

    def flattest(self, sizes: ndarray, used: ndarray) -> list[ndarray]:
        """The directions, among the `used` variables, in which a lower point is likeliest."""
        directions = []
        for units in (sizes, 1 / self.scale):  # each hides some flat directions from the other
            basis = np.diag(units)[used]
            V = np.linalg.eigh(basis @ self.H @ basis.T)[1]
            directions += list(V[:, :FLATTEST].T @ basis)
        lowest = directions[: len(directions) // 2]
        if len(lowest) < 2:
            return lowest
        return [*directions, np.sqrt(1 + np.arange(len(lowest))) @ lowest]  # xyz is flat on axes


class KrylovSurvey:
    """The same from products alone, by conjugate gradients."""

    def __init__(
        self, product: Callable[[ndarray], ndarray], point: Point, eps: float, radius: float
    ) -> None:
        g, z = point.gradient, np.random.default_rng(0).normal(size=len(point.x))
        Hz = product(z)
        self.point, self._product, self._eps = point, product, eps
        self._stiffness = length(Hz) / length(z)
        if not math.isfinite(self._stiffness):
            raise FloatingPointError("the curvature is not finite")
        self.diagonal = np.full(len(g), self._stiffness)  # a guess
        noise = ROUNDINGS * eps * self._stiffness * length(point.x)  # of g: not worth solving for
        self._step = np.zeros_like(g)
        if point.slope > noise:
            tolerance = max(1e-6, noise / point.slope)
            self._step = conjugate_gradients(product, g, tolerance, MOST_PRODUCTS, radius).p
        # Solving Hp = −Hz takes from a random z all that has positive curvature. It cannot converge
        # without meeting any that is negative, and what it leaves of z is flat.
        self._flat, self.is_complete = z, True
        if self._stiffness and length(self._step) < 0.99 * radius:  # or it is no minimum anyway
            p, has_converged, falling = conjugate_gradients(product, Hz, eps**0.6, MOST_PRODUCTS)
            self._flat = z + p if falling is None else falling
            self.is_complete = has_converged or falling is not None

    def solve(self, v: ndarray) -> ndarray:
        shift = math.sqrt(self._eps) * self._stiffness
        return -conjugate_gradients(lambda d: self._product(d) + shift * d, v, 1e-2, 20).p

    def newton_step(self, floor: float) -> ndarray:
        longest = self.point.slope / (floor * self._stiffness) if self._stiffness else math.inf
        return self._step * min(1, longest / (length(self._step) or 1))

    def flattest(self, sizes: ndarray, used: ndarray) -> list[ndarray]:
        return [self._flat * used] if self._flat[used].any() else []


Survey = DenseSurvey | KrylovSurvey


def survey(f: Objective, point: Point, sizes: ndarray, reach: float = 1.0) -> Survey:
    """`sizes` are the variables' typical sizes. A Newton step may be cut at `reach` times those."""
    x, g, radius = point.x, point.gradient, reach * length(sizes)
    try:
        if len(x) > FEW:
            found = KrylovSurvey(f.hessian_product(x), point, f.eps, radius)
            if found.is_complete or len(x) > MANY:
                return found
        if np.isfinite(H := f.hessian(x)).all():
            return DenseSurvey(H, point, f.eps)
    except (FloatingPointError, TypeError):
        pass

    # Some functions have no second derivative here, as ‖x‖ at 0, or an Op with a plain NumPy rule.
    def difference(v: ndarray) -> ndarray:
        h = math.sqrt(f.eps) / abs(v / sizes).max()
        return np.nan_to_num((f(x + h * v).gradient - g) / h, posinf=0, neginf=0)

    if len(x) > FEW:
        return KrylovSurvey(difference, point, f.eps, radius)
    H = np.array(list(map(difference, np.eye(len(x)))))
    return DenseSurvey((H + H.T) / 2, point, f.eps)
