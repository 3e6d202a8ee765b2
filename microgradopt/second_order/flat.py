"""A closure over parameters, seen as a function of one flat vector, and its derivatives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from ..engine import random, vmap
from ..engine.modes import using
from ..engine.ops import Array
from ..engine.pullback import nodes_between, pull_back, seed_for
from ..engine.tensor import Tensor, as_tensor
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves, rebuild

LinearMap = Callable[[Array], Array]
SWITCHES = {"grad_enabled": True, "check_nan": False}
BATCH_NUMBERS = 2**21  # how many numbers a batch of products may hold at once


class FlatFunction:
    """Within `with function.at(x):` the parameters hold x, and the other methods work there."""

    def __init__(self, closure: Callable[[], Any], parameters: Sequence[Tensor]) -> None:
        self.closure, self.parameters = closure, list(parameters)
        ends = list(accumulate((p.size for p in self.parameters), initial=0))
        self.size, self._spans = ends[-1], tuple(slice(*span) for span in pairwise(ends))
        self.dtype = np.result_type(*{p.dtype for p in self.parameters})
        self.eps = max(float(np.finfo(p.dtype).eps) for p in self.parameters)
        self.is_random = False  # has the closure drawn random numbers, as dropout does?

    @classmethod
    def of(cls, f: Callable[[Any], Any], x: Any) -> tuple[Self, Callable[[Array], Any]]:
        """f, starting at x. And a function that gives a flat vector the form of x again."""
        if not callable(f):
            raise TypeError(f"expected a function, not {type(f).__name__}")
        if not isinstance(x, dict) and all(np.ndim(leaf) == 0 for leaf in leaves(x)):
            x = np.array(rebuild(x, map(_numbers, leaves(x))))  # a list of numbers is one array
        parameters = [Tensor(_numbers(leaf), requires_grad=True) for leaf in leaves(x)]
        if not sum(p.size for p in parameters):
            raise ValueError("the point is empty: there are no variables")
        argument = rebuild(x, parameters)
        function = cls(lambda: f(argument), parameters)
        return function, lambda v: rebuild(argument, (a.copy()[()] for a in function.split(v)))

    def read(self) -> Array:
        """The parameters' values now. Solvers work in float64, whatever the weights' dtype."""
        return np.concatenate([p.data.ravel() for p in self.parameters], dtype=np.float64)

    def rounded(self, x: Array) -> Array:
        """The nearest point that the parameters can hold."""
        if self.eps == np.finfo(np.float64).eps:
            return x
        return np.concatenate([piece.ravel() for piece in self.split(x)], dtype=np.float64)

    def write(self, x: Array) -> None:
        for parameter, piece in zip(self.parameters, self.split(x)):
            parameter.assign(piece)

    def split(self, x: Array) -> list[Array]:
        """A flat vector as one array for each parameter."""
        pieces = [x[span].reshape(p.shape) for span, p in zip(self._spans, self.parameters)]
        return [
            a if a.dtype == p.dtype else a.astype(p.dtype) for a, p in zip(pieces, self.parameters)
        ]

    @contextmanager
    def at(self, x: Array) -> Iterator[None]:
        """Lend the parameters the values x. Afterwards they, and any random stream, are reset."""
        # A recording must see the change. Otherwise swapping the arrays saves two copies.
        place = "data" if active_recording() else "value"
        before = [getattr(p, place) for p in self.parameters]
        try:
            for parameter, piece in zip(self.parameters, self.split(x)):
                setattr(parameter, place, piece)
            with random.rewound() as drawn, using(**SWITCHES), np.errstate(all="ignore"):
                yield
            if drawn:
                self.is_random = True
        finally:
            for parameter, old in zip(self.parameters, before):
                setattr(parameter, place, old)

    def output(self) -> Any:
        """What the closure returns, with its graph."""
        with using(differentiating=True):
            result = self.closure()
        if result is None:
            raise TypeError("the function returned None: it must return the value to minimise")
        return result

    def loss(self) -> Tensor:
        y = self.output()
        if isinstance(y, (list, tuple)) or np.size(y) != 1:
            raise ValueError(
                "the function must return one number: sum its values or, if they are residuals, "
                "use mg.least_squares or LevenbergMarquardt"
            )
        return as_tensor(y if np.ndim(y) == 0 else y.reshape(()))

    def pull(self, y: Tensor, v: Array = None, symbolic: bool = False) -> Array:
        """vᵀ·∂y/∂x as a flat vector; if `symbolic`, with a graph of its own."""
        return pull_flat(y, v, self.parameters, symbolic)

    def value_and_gradient(self) -> tuple[Array, Array]:
        y = self.loss()
        return y.data, self.pull(y, None, active_recording() is not None)

    def uses_parameters(self) -> bool:
        return bool(nodes_between([self.loss()], self.parameters))

    def hessian_product(self) -> "Product":
        """v ↦ Hv. H is the Jacobian of the gradient, so Hv is one backward pass through that."""
        return Product(as_tensor(self.pull(self.loss(), None, True)), self.parameters)

    def jacobian_product(self, y: Tensor) -> "Product":
        """v ↦ Jv, for the Jacobian of y. Jᵀu is linear in u, and its derivative by u is J."""
        u = Tensor(np.ones(y.shape, y.dtype), requires_grad=True)
        return Product(as_tensor(self.pull(y, u, True)), [u])


class Product:
    """v ↦ vᵀ·∂y/∂sources. It keeps y's graph, so it still works when the parameters have moved."""

    def __init__(self, y: Tensor, sources: list[Tensor]) -> None:
        self.y, self.sources, self._recorded = y, sources, active_recording() is not None

    def __call__(self, v: Array) -> Array:
        return pull_flat(self.y, v.reshape(self.y.shape), self.sources, self._recorded)

    @property
    def width(self) -> int:
        """About how many numbers one product holds."""
        return sum(node.size for node in nodes_between([self.y]))


def pull_flat(y: Tensor, v: Array, sources: list[Tensor], symbolic: bool) -> Array:
    with using(grad_enabled=symbolic, check_nan=False):
        found = pull_back({y: seed_for(y, v)}, sources, symbolic)
        parts = [found[x].reshape(-1) if x in found else np.zeros(x.size, x.dtype) for x in sources]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


def on_unit_vectors(product: LinearMap, count: int) -> Array:
    """The product with each unit vector, as rows. Only an eager graph gains from batches."""
    batch = BATCH_NUMBERS // (product.width + count) if isinstance(product, Product) else 1
    if min(batch, count) <= 4:  # too few to repay vmap's recording
        return np.stack([product(np.eye(1, count, k)[0]) for k in range(count)])
    batches = (np.eye(min(batch, count - k), count, k) for k in range(0, count, batch))
    return np.concatenate([vmap(product)(units) for units in batches])


def _numbers(x: Any) -> Array:
    return x.data if isinstance(x, Tensor) else x
