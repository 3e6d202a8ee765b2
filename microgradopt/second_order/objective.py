"""What a solver sees of a closure: a function of one flat vector, with plain arrays in and out."""

import gc
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..compiler import Jitted
from ..compiler.staged import staged
from ..engine import no_grad, random
from ..engine.boundary import SteadyData, value_of
from ..engine.flat import flatten, read_flat, unflatten, write_flat
from ..engine.modes import next_serial, using
from ..engine.ops import Array
from ..engine.pullback import nodes_between
from ..engine.tensor import Tensor, as_tensor
from ..engine.tracing.recording import active_recording
from ..engine.transforms import jacobian_of, pull
from ..engine.trees import leaves, rebuild
from ..optim.closures import require_made_since
from .checks import NotFiniteError
from .line_search import Trial

OUTSIDE_DOMAIN = (ArithmeticError, np.linalg.LinAlgError)  # at a trial point, as good as a NaN
ROUNDINGS = 16  # losses that differ by this few roundings cannot be told apart
DIFFERENTIATING = using(grad_enabled=True, differentiating=True, check_nan=False)

Finish = Callable[[Any, list[Tensor]], Any]


class Point(NamedTuple):
    x: ndarray
    loss: float
    gradient: ndarray

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and math.isfinite(length(self.gradient))


class Product(NamedTuple):
    """v ↦ vᵀ·∂y/∂sources. It keeps y's graph, so it still works when the parameters have moved."""

    y: Tensor
    sources: list[Tensor]

    def __call__(self, v: Array) -> Array:
        return pull(self.y, v.reshape(self.y.shape), self.sources)


class Objective:
    """`f(x)` is the Point at x. Solvers work in float64, whatever the parameters' dtype."""

    box: Any = None  # the bounds, if the parameters are a Box's free variables

    def __init__(
        self, closure: Callable[[], Any], parameters: list[Tensor], backend: str | None = None
    ) -> None:
        """With no back end, the closure runs eagerly."""
        self.closure, self.parameters, self.backend = closure, parameters, backend
        self.arguments: Callable[[], tuple[Any, ...]] = _no_arguments  # made at each evaluation
        self.size = sum(p.size for p in parameters)
        self.dtype = min((p.dtype for p in parameters), key=lambda dtype: dtype.itemsize)
        self.eps = float(np.finfo(self.dtype).eps)
        self.evaluations = 0  # forward passes, whatever they were for
        self.gradients = self.jacobians = self.products = 0
        self.best: Point | None = None  # the lowest point evaluated, even if only as a trial
        self.is_random = False  # has the closure drawn random numbers, as dropout does?
        self._latest: tuple[ndarray, Any] | None = None  # an x, and the closure's output there
        self._compiled: dict[Finish, Any] = {}
        self._steady = SteadyData()

    def __call__(self, x: ndarray) -> Point:
        """The loss and gradient at a trial point, which may be NaN or infinite."""
        x = self.rounded(x)
        self.gradients += 1
        try:
            loss, gradient = self.evaluate(self._with_gradient, x)
        except OUTSIDE_DOMAIN:
            if self.best is None:  # at the start there is nowhere to back away to
                raise
            loss, gradient = math.nan, np.full_like(x, math.nan)
        return self.noted(Point(x, float(loss), as_float64(gradient)))

    def hessian(self, x: ndarray) -> ndarray:
        if self.backend:
            H = np.array(list(map(self.hessian_product(x), np.eye(len(x)))))
        else:
            H = as_float64(self.evaluate(self._whole_hessian, x))
            self.products += len(x)
        return (H + H.T) / 2

    def hessian_product(self, x: ndarray) -> Callable[[ndarray], ndarray]:
        """v ↦ Hv. H is the Jacobian of the gradient, so Hv is one backward pass through that."""
        product = self.evaluate(self.product_from, x, is_linear=True)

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
        if (self.best is None or point.loss <= self.best.loss) and point.is_finite:
            self.best = point
        return point

    def start(self) -> Point:
        """The point where the parameters are now. Only here is a bad value an error."""
        x, self.best = read_flat(self.parameters), None
        if not np.isfinite(x).all():
            raise ValueError("the starting point holds a NaN or an infinity")
        point = self(x)
        if self.best is None:
            culprit = "gradient" if math.isfinite(point.loss) else "loss"
            raise NotFiniteError(
                f"the {culprit} is NaN or infinite at the starting point (the loss is "
                f"{point.loss}): start inside the function's domain"
            )
        return point

    def finish_step(self, x: ndarray) -> None:
        """Move the parameters to x, and the random streams on, so the next step has new masks."""
        write_flat(self.parameters, x)
        if self.is_random:
            with no_grad(), np.errstate(all="ignore"):
                self.closure(*self.arguments())

    def evaluate(
        self, finish: Finish, x: ndarray, is_linear: bool = False, eagerly: bool = False
    ) -> Any:
        """finish(the closure's output, the parameters), with the parameters at x.

        If it `is_linear`, that is a function of v, and all that does not depend on v is done once.
        """
        if self.backend and not eagerly:
            if finish not in self._compiled:
                parts = self.closure, self.arguments, self.parameters, self.check, finish
                run = partial(_run, *parts)
                self._compiled[finish] = (staged if is_linear else Jitted)(run, self.backend)
            self.evaluations += 1
            if is_linear:
                return self._compiled[finish](x)
            made, self.is_random = self._compiled[finish](x)
            return made
        with holding(self.parameters, x) as drawn:
            if self._latest is None or self._latest[0] is not x:  # or else its graph serves again
                self._latest, self.evaluations, serial = None, self.evaluations + 1, next_serial()
                with self._steady.evaluation():
                    self._latest = x, self.closure(*self.arguments())
                self.is_random |= bool(drawn)
                if self.evaluations == 1 and not is_linear:
                    self.first_output = self.check(self._latest[1], self.parameters, serial)
            return finish(self._latest[1], self.parameters)

    # ---- What `evaluate` can make of an output. These may be compiled, so they use no `self`. ----

    @classmethod
    def check(cls, output: Any, parameters: list[Tensor], serial: int) -> Array:
        """Check an output that was begun at this serial. Return its values, for `step`."""
        if output is None:
            raise TypeError("the function returned None: it must return the value to minimise")
        blocks = list(map(as_tensor, leaves(output)))
        require_made_since(serial, blocks, parameters)
        if not nodes_between(blocks, parameters):
            raise ValueError(
                "the loss does not depend on the variables: compute it from them with "
                "NumPy's functions, not through .data or .item()"
            )
        return output.value if isinstance(output, Tensor) else flatten([b.value for b in blocks])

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
    def _with_gradient(cls, output: Any, parameters: list[Tensor]) -> tuple[Array, Array]:
        loss = cls.loss_of(output)
        return loss.data, pull(loss, None, parameters)

    @classmethod
    def product_from(cls, output: Any, parameters: list[Tensor]) -> Product:
        gradient = pull(cls.loss_of(output), None, parameters, symbolic=True)
        return Product(as_tensor(gradient), parameters)

    @classmethod
    def _whole_hessian(cls, output: Any, parameters: list[Tensor]) -> Array:
        return jacobian_of(*cls.product_from(output, parameters))


def _no_arguments() -> tuple[Any, ...]:
    return ()


def _run(
    f: Any, args: Any, parameters: Any, check: Any, finish: Finish, x: Array, v: Array = None
) -> Any:
    """What is compiled: a product with v; or what `finish` makes, and whether it is random."""
    with holding(parameters, x) as drawn:
        serial, output = next_serial(), f(*args())
        if v is not None:
            return finish(output, parameters)(v)
        check(output, parameters, serial)
        return finish(output, parameters), bool(drawn)


@contextmanager
def holding(parameters: list[Tensor], x: Array) -> Iterator[dict[Tensor, Array]]:
    """Lend the parameters the values x. Afterwards they, and any random stream, are reset."""
    # A recording must see the change. Otherwise swapping the arrays saves two copies.
    place = "data" if active_recording() else "value"
    before = [getattr(p, place) for p in parameters]
    was_collecting = gc.isenabled()
    try:
        # A graph has no cycles, and searching a long one for them adds half to the time. The switch
        # is shared by all threads, so only one that finds it on may touch it.
        if was_collecting:
            gc.disable()
        for parameter, piece in zip(parameters, split(x, parameters)):
            setattr(parameter, place, piece)
        with DIFFERENTIATING, np.errstate(all="ignore"), random.rewound() as drawn:
            yield drawn
    finally:
        if was_collecting:
            gc.enable()
        for parameter, old in zip(parameters, before):
            setattr(parameter, place, old)


class Line:
    """φ(α) = f(x + αp), as a line search sees it."""

    def __init__(self, f: Objective, point: Point, p: ndarray) -> None:
        self._f, self._x, self._p = f, point.x, p
        self.start = Trial(0.0, point.loss, float(point.gradient @ p), point)

    def __call__(self, step: float) -> Trial:
        new = self._f(self._x + step * self._p)
        if new.loss == self.start.value and np.array_equal(new.x, self._x):
            new = self.start.point  # the step was lost in rounding
        return Trial(step, new.loss, float(new.gradient @ self._p), new)


def variables(x0: Any, kind: type[Tensor] = Tensor) -> tuple[Any, list[Tensor]]:
    """x0 with parameters in place of its arrays, and those parameters."""
    numbers = [x.data if isinstance(x, Tensor) else x for x in leaves(x0)]
    if not isinstance(x0, dict) and all(np.ndim(x) == 0 for x in numbers):
        numbers = [x0 := np.array(rebuild(x0, numbers))]  # a list of numbers is one array
    parameters = [kind(x, requires_grad=True) for x in numbers]
    if not sum(p.size for p in parameters):
        raise ValueError("the point is empty: there are no variables")
    return rebuild(x0, parameters), parameters


def split(x: Array, parameters: list[Tensor]) -> list[Array]:
    """A flat vector as one array for each parameter, in its dtype."""
    pieces = zip(unflatten(x, parameters), parameters)
    return [a if a.dtype == p.dtype else a.astype(p.dtype) for a, p in pieces]


def length(v: ndarray) -> float:
    """‖v‖, even where its square would overflow or underflow."""
    square = float(np.vdot(v, v))
    if 1e-280 < square < 1e280:
        return math.sqrt(square)
    largest = float(np.abs(v).max())
    return largest * float(np.linalg.norm(v / largest)) if 0 < largest < math.inf else largest


def as_float64(x: Array) -> ndarray:
    return np.asarray(value_of(x), np.float64)
