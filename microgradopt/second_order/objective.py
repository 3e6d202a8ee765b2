"""What a solver sees of a closure: a function of one flat vector, with plain arrays in and out."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..engine import no_grad
from ..engine.boundary import value_of
from ..engine.flat import flatten, write_flat
from ..engine.ops import Array
from ..engine.tensor import Tensor, as_tensor
from ..engine.transforms import jacobian_of, pull
from ..engine.trees import leaves, rebuild
from .evaluation import Evaluator, Function, split

OUTSIDE_DOMAIN = (ArithmeticError, np.linalg.LinAlgError)  # at a trial point, as good as a NaN
ROUNDINGS = 16  # losses that differ by this few roundings cannot be told apart


class Point:
    __slots__ = ("gradient", "is_finite", "loss", "slope", "x")

    def __init__(self, x: ndarray, loss: float, gradient: ndarray) -> None:
        self.x, self.loss, self.gradient, self.slope = x, loss, gradient, length(gradient)
        self.is_finite = math.isfinite(loss) and math.isfinite(self.slope)


class Product(NamedTuple):
    """v ↦ vᵀ·∂y/∂sources. It keeps y's graph, so it still works when the parameters have moved."""

    y: Tensor
    sources: list[Tensor]

    def __call__(self, v: Array) -> Array:
        return pull(self.y, v.reshape(self.y.shape), self.sources)


class Objective:
    """`f(x)` is the Point at x. Solvers work in float64, whatever the parameters' dtype."""

    box: Any = None  # the bounds, if the parameters are a Box's free variables

    def __init__(self, function: Function, jit: bool = False, backend: str | None = None) -> None:
        self.parameters, self.jit, self.evaluate = function.parameters, jit, Evaluator(function)
        if jit:
            from .compiled import CompiledEvaluator  # only now: the compiler is slow to import

            self.evaluate = CompiledEvaluator(function, backend)
        self.size = sum(p.size for p in self.parameters)
        self.dtype = min((p.dtype for p in self.parameters), key=lambda dtype: dtype.itemsize)
        self.eps = float(np.finfo(self.dtype).eps)
        self.gradients = self.jacobians = self.products = 0
        self.best: Point | None = None  # the lowest point evaluated, even if only as a trial

    def __call__(self, x: ndarray) -> Point:
        """The loss and gradient at a trial point, which may be NaN or infinite."""
        x = self.rounded(x)
        self.gradients += 1
        try:
            loss, gradient = self.evaluate(self.with_gradient, x)
        except OUTSIDE_DOMAIN:
            if self.best is None:  # at the start there is nowhere to back away to
                raise
            loss, gradient = math.nan, np.full_like(x, math.nan)
        return self.noted(Point(x, float(loss), as_float64(gradient)))

    def hessian(self, x: ndarray) -> ndarray:
        if self.jit:
            H = np.array(list(map(self.hessian_product(x), np.eye(len(x)))))
        else:
            H = as_float64(self.evaluate(self._whole_hessian, x))
            self.products += len(x)
        return (H + H.T) / 2

    def hessian_product(self, x: ndarray) -> Callable[[ndarray], ndarray]:
        """v ↦ Hv. H is the Jacobian of the gradient, so Hv is one backward pass through that."""
        product = self.evaluate.linear(self.product_from, x)

        def counted(v: ndarray) -> ndarray:
            self.products += 1
            return as_float64(product(v))

        return counted

    def noise(self, point: Point) -> float:
        """How far rounding alone may move the loss, even where no terms cancel."""
        return ROUNDINGS * self.eps * abs(point.loss)

    def rounded(self, x: ndarray) -> ndarray:
        """The nearest point that the parameters can hold."""
        return x if self.dtype == np.float64 else as_float64(flatten(split(x, self.parameters)))

    def noted(self, point: Point) -> Point:
        if point.is_finite and (self.best is None or point.loss <= self.best.loss):
            self.best = point
        return point

    def finish_step(self, x: ndarray) -> None:
        """Move the parameters to x, and the random streams on, so the next step has new masks."""
        write_flat(self.parameters, x)
        if self.evaluate.is_random:
            with no_grad(), np.errstate(all="ignore"):
                self.evaluate.function.closure()

    # ---- What `evaluate` can make of an output. These may be compiled, so they use no `self`. ----

    @staticmethod
    def loss_of(output: Any) -> Tensor:
        if isinstance(output, Tensor) and not output.shape:
            return output
        if isinstance(output, (list, tuple, dict)) or np.size(output) != 1:
            raise ValueError(
                "the function must return one number: sum its values or, if they are residuals, "
                "use mg.least_squares or LevenbergMarquardt"
            )
        return as_tensor(np.reshape(output, ()))

    @classmethod
    def with_gradient(cls, output: Any, parameters: list[Tensor]) -> tuple[Array, Array]:
        loss = cls.loss_of(output)
        return loss.data, pull(loss, None, parameters)

    @classmethod
    def product_from(cls, output: Any, parameters: list[Tensor]) -> Product:
        gradient = pull(cls.loss_of(output), None, parameters, symbolic=True)
        return Product(as_tensor(gradient), parameters)

    @classmethod
    def _whole_hessian(cls, output: Any, parameters: list[Tensor]) -> Array:
        return jacobian_of(*cls.product_from(output, parameters))


def values_of(output: Any, parameters: list[Tensor]) -> Tensor:
    """The output as a constant. Several blocks are joined."""
    return as_tensor(output if isinstance(output, Tensor) else flatten(leaves(output))).detach()


def variables(x0: Any, kind: type[Tensor] = Tensor) -> tuple[Any, list[Tensor]]:
    """x0 with parameters in place of its arrays, and those parameters."""
    numbers = [x.data if isinstance(x, Tensor) else x for x in leaves(x0)]
    if not isinstance(x0, dict) and all(np.ndim(x) == 0 for x in numbers):
        numbers = [x0 := np.array(rebuild(x0, numbers))]  # a list of numbers is one array
    parameters = [kind(x, requires_grad=True) for x in numbers]
    if not sum(p.size for p in parameters):
        raise ValueError("the point is empty: there are no variables")
    return rebuild(x0, parameters), parameters


def length(v: ndarray) -> float:
    """‖v‖, even where its square would overflow or underflow."""
    square = float(v.dot(v))
    if 1e-280 < square < 1e280 or math.isnan(square):
        return math.sqrt(square)
    largest = float(np.abs(v).max())
    return largest * float(np.linalg.norm(v / largest)) if 0 < largest < math.inf else largest


def as_float64(x: Array) -> ndarray:
    return np.asarray(value_of(x), np.float64)
