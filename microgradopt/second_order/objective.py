"""What a solver sees: plain arrays in, plain arrays out, compiled or not, and counted."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..compiler import Jitted
from ..compiler.staged import staged
from ..engine import no_grad
from ..engine.ops import Array
from ..engine.trees import leaves
from .flat import FlatFunction, LinearMap, on_unit_vectors
from .residuals import FlatResiduals

OUTSIDE_DOMAIN = (ArithmeticError, np.linalg.LinAlgError)  # at a trial point, as good as a NaN
ROUNDINGS = 16  # losses that differ by this few roundings cannot be told apart


class Point(NamedTuple):
    x: Array
    loss: float
    gradient: Array

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and bool(np.isfinite(self.gradient).all())


class Objective:
    def __init__(self, function: FlatFunction, backend: str | None = None) -> None:
        """With no back end, the function runs eagerly."""
        self.function, self.backend = function, backend
        self.eps = function.eps
        self.evaluations = 0  # forward passes, whatever they were for
        self.gradients = self.jacobians = self.products = 0
        self.best: Point | None = None  # the lowest point evaluated, even if only as a trial
        self._value_and_gradient = self._at_any_x(function.value_and_gradient)
        self._by_rows = True

    def _at_any_x(self, method: Callable[..., Any], *settings: Any) -> Callable[[Array], Any]:
        function = self.function

        def evaluate(x: Array) -> Any:
            with function.at(x):
                return method(*settings)

        return evaluate if self.backend is None else Jitted(evaluate, self.backend)

    def linear_at_any_x(self, make: Callable[[], LinearMap]) -> Callable[[Array], LinearMap]:
        """x ↦ (v ↦ a product), where all the work that does not depend on v is done once."""
        function = self.function

        def prepared(x: Array) -> LinearMap:
            with function.at(x):
                return make()

        def product(x: Array, v: Array) -> Array:
            with function.at(x):
                return make()(v)

        return prepared if self.backend is None else staged(product, self.backend)

    def noise(self, point: Point) -> float:
        """How far rounding alone may move the loss."""
        return ROUNDINGS * self.eps * abs(point.loss)

    def start(self) -> Point:
        """The point where the parameters are now. Only here is a bad value an error."""
        x = self.function.read()
        if not np.isfinite(x).all():
            raise ValueError("the starting point holds a NaN or an infinity")
        self.best = None
        point = self._evaluate(x)
        if not point.is_finite:
            culprit = "gradient" if math.isfinite(point.loss) else "loss"
            raise NotFiniteError(
                f"the {culprit} is NaN or infinite at the starting point (the loss is "
                f"{point.loss}): start inside the function's domain"
            )
        if not point.gradient.any():
            self.evaluations += 1
            with self.function.at(x):
                if not self.function.uses_parameters():
                    raise ValueError(
                        "the loss does not depend on the variables: compute it from them with "
                        "NumPy's functions, not through .data or .item()"
                    )
        return point

    def __call__(self, x: Array) -> Point:
        """The loss and gradient at a trial point, which may be NaN or infinite."""
        x = self.function.rounded(x)
        try:
            return self._evaluate(x)
        except OUTSIDE_DOMAIN:
            return Point(x, math.nan, np.full_like(x, math.nan))

    def _evaluate(self, x: Array) -> Point:
        self.evaluations += 1
        self.gradients += 1
        loss, gradient = self._value_and_gradient(x)
        point = Point(x, float(loss), plain(gradient))
        if (self.best is None or point.loss <= self.best.loss) and point.is_finite:
            self.best = point
        return point

    def finish_step(self, x: Array) -> None:
        """Move the parameters to x, and the random streams on, so the next step has new masks."""
        self.function.write(x)
        if self.function.is_random:
            with no_grad(), np.errstate(all="ignore"):
                self.function.closure()

    # ---- Second derivatives. Each is compiled only if it is asked for. ----

    @cached_property
    def _hessian_product(self) -> Callable[[Array], LinearMap]:
        return self.linear_at_any_x(self.function.hessian_product)

    def hessian_product(self, x: Array) -> LinearMap:
        self.evaluations += 1
        product = self._hessian_product(x)

        def counted(v: Array) -> Array:
            self.products += 1
            return plain(product(v))

        return counted

    def hessian(self, x: Array) -> Array:
        self.evaluations += 1
        self.products += len(x)
        return symmetric_matrix(self._hessian_product(x), len(x))

    @cached_property
    def _linearised(self) -> dict[bool, Callable[[Array], Any]]:
        assert isinstance(self.function, FlatResiduals)
        return {way: self._at_any_x(self.function.linearised, way) for way in (True, False)}

    @cached_property
    def _residuals(self) -> Callable[[Array], Array]:
        assert isinstance(self.function, FlatResiduals)
        return self._at_any_x(self.function.residuals)

    @cached_property
    def residual_count(self) -> int:
        self.evaluations += 1
        with self.function.at(self.function.read()):
            return sum(np.size(block) for block in leaves(self.function.output()))

    def residuals(self, x: Array) -> Array:
        self.evaluations += 1
        try:
            return plain(self._residuals(x))
        except OUTSIDE_DOMAIN:
            return np.full(self.residual_count, math.nan)

    def linearised(self, point: Point) -> tuple[Array, Array]:
        """The residuals r and their Jacobian J."""
        self.evaluations += 1
        self.jacobians += 1
        r, J = map(plain, self._linearised[self._by_rows](point.x))
        # The quick way assumes independent rows. If they are not, Jᵀr is not the gradient.
        allowed = math.sqrt(self.eps) * length(J.ravel("K")) * length(r)
        if self._by_rows and length(r @ J - point.gradient) > allowed:
            self._by_rows = False
            return self.linearised(point)
        return r, J


class NotFiniteError(FloatingPointError, ValueError):
    """A NaN or an infinity where a solver has nowhere to back away to."""


def symmetric_matrix(product: LinearMap, size: int) -> Array:
    with np.errstate(all="ignore"):
        H = plain(on_unit_vectors(product, size))
        return (H + H.T) / 2


def length(v: Array) -> float:
    """‖v‖, even where its square would overflow or underflow."""
    square = float(np.vdot(v, v))
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    largest = float(np.abs(v).max())
    return largest * float(np.linalg.norm(v / largest)) if 0 < largest < math.inf else largest


def plain(x: Any) -> Array:
    return np.asarray(getattr(x, "value", x), np.float64)
