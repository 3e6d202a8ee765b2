"""The Hessian at one point, as an object: its products, eigenvalues and trace."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ..engine import allow_nan, grad, vjp
from ..engine.flat import read_flat
from ..engine.tensor import Tensor, as_tensor
from ..engine.transforms import jacobian_of, transposed_graph
from ..optim.checks import whole
from .checks import MEMORY_LIMIT, require_room
from .evaluation import Finish, Function, split
from .krylov import LinearMap, lanczos
from .objective import Objective, Product, as_float64, variables

BASIS_SIZE, RESTARTS = 40, 200  # of Lanczos's method
EXACT_TRACE_SIZE, TRACE_SAMPLES = 1000, 100


class Curvature:
    """The Hessian H of `f` at `x`, or of a closure's loss at the parameters' present values.

    The forward pass and the gradient are computed once; each product is one more backward pass.
    Vectors are flat. SciPy's `cg` and `eigsh` accept the object as it is.

    >>> H = Curvature(lambda x: x[0] ** 2 - 3 * x[1] ** 2, [1.0, 1.0])
    >>> H @ np.array([1.0, 1.0])
    array([ 2., -6.])
    >>> H.bottom()[0].round(6), H.trace()
    (array([-6.]), -4.0)
    """

    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # so that `array @ H` comes to `__rmatmul__`

    def __init__(self, f: Callable[..., Any], x: Any, *, jit: bool = False) -> None:
        x = list(x) if isinstance(x, Iterator) else x
        if isinstance(x, (list, tuple)) and x and all(_is_parameter(p) for p in x):
            closure, self._parameters = f, list(dict.fromkeys(x))
        else:
            argument, self._parameters = variables(x)
            closure = partial(f, argument)
        self._objective = Objective(Function(closure, self._parameters, must_follow=False), jit)
        self.x = read_flat(self._parameters)
        self.shape = (len(self.x), len(self.x))
        with np.errstate(all="ignore"):
            self._product = self._objective.evaluate.linear(self._finish(), self.x)

    def _finish(self) -> Finish:
        return Objective.product_from

    def __matmul__(self, v: ndarray) -> ndarray:
        """Hv, for a vector or for a matrix of columns."""
        v = np.asarray(v, np.float64)
        if v.ndim not in (1, 2) or len(v) != len(self.x):
            raise ValueError(
                f"expected a flat vector of {len(self.x)} numbers, not shape {v.shape}"
            )
        if v.ndim == 2:
            return np.column_stack([self @ column for column in v.T])
        product = as_float64(self._product(v))
        return product.copy() if np.may_share_memory(product, v) else product

    matvec = rmatvec = __call__ = __matmul__  # SciPy's names; H is symmetric

    def __rmatmul__(self, v: ndarray) -> ndarray:
        return (self @ np.transpose(v)).T

    def split(self, v: ndarray) -> list[ndarray]:
        """A flat vector as one array for each parameter."""
        return split(np.asarray(v), self._parameters)

    def dense(self, memory_limit: float = MEMORY_LIMIT) -> ndarray:
        """The whole matrix."""
        require_room("the full Hessian", *self.shape, 3, memory_limit)
        with allow_nan():  # an eager graph gains from taking many vectors at once
            is_graph = isinstance(self._product, Product)
            H = as_float64(jacobian_of(*self._product)) if is_graph else self @ np.eye(len(self.x))
        return (H + H.T) / 2

    def top(self, k: int = 1) -> tuple[ndarray, ndarray]:
        """The k largest eigenvalues, largest first, and their eigenvectors as columns."""
        return self._extremes(k, +1)

    def bottom(self, k: int = 1) -> tuple[ndarray, ndarray]:
        """The k lowest eigenvalues, lowest first, and their eigenvectors as columns."""
        return self._extremes(k, -1)

    def _extremes(self, k: int, sign: int) -> tuple[ndarray, ndarray]:
        size, rng = len(self.x), np.random.default_rng(0)
        if whole("k", k) > size:
            raise ValueError(f"there are only {size} eigenvalues, not {k}")
        values, vectors = np.empty(k), np.empty((k, size))
        tolerance = self._objective.eps**0.5
        for i in range(k):  # one at a time, so that a repeated eigenvalue is found each time
            values[i], vectors[i], converged = lanczos(
                lambda v: sign * (self @ v), rng.normal(size=size), BASIS_SIZE, RESTARTS,
                tolerance, vectors[:i],
            )  # fmt: skip
            if not converged:
                raise np.linalg.LinAlgError(
                    f"Lanczos did not converge: eigenvalues crowd near {sign * values[i]:.3g}"
                )
        return sign * values, vectors.T

    def trace(self, samples: int | None = None, seed: int | None = 0) -> float:
        """Σ Hᵢᵢ: exact up to 1,000 weights; beyond, or given `samples`, Hutchinson's estimate.

        That is the mean of zᵀHz over vectors z of random signs.
        """
        if samples is None and len(self.x) <= EXACT_TRACE_SIZE:
            return float(np.trace(self.dense()))
        rng, count = np.random.default_rng(seed), TRACE_SAMPLES if samples is None else samples
        signs = (rng.choice([-1.0, 1.0], len(self.x)) for _ in range(whole("samples", count)))
        return float(np.mean([z @ (self @ z) for z in signs]))


class GaussNewton(Curvature):
    """JᵀLJ, where J is the Jacobian of f's outputs and L the Hessian of `loss` by those outputs.

    It is the Hessian of loss(f(x)) without f's own curvature, so for a convex loss it is never
    negative. With no `loss`, the outputs are residuals, and it is JᵀJ.
    """

    def __init__(
        self,
        f: Callable[..., Any],
        x: Any,
        loss: Callable[[Tensor], Any] | None = None,
        *,
        jit: bool = False,
    ) -> None:
        self._loss = loss
        super().__init__(f, x, jit=jit)

    def _finish(self) -> Finish:
        return partial(_gauss_newton_product, self._loss)


def _gauss_newton_product(loss: Any, output: Any, parameters: list[Tensor]) -> LinearMap:
    y = as_tensor(output)
    J, J_transposed = Product(*transposed_graph(y, parameters)), Product(y, parameters)
    L: LinearMap = vjp(grad(loss), y.detach())[1] if loss else lambda u: u
    return lambda v: J_transposed(L(J(v).reshape(y.shape)))


def _is_parameter(x: Any) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and x.op is None
