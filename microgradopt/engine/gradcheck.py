"""Checking derivative rules against finite differences."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .boundary import plain, value_of
from .modes import allow_nan, no_grad
from .ops import Array
from .tensor import Tensor
from .transforms import grad
from .trees import leaves, rebuild, tree_map

DIRECTIONS = 3


def gradcheck(
    f: Callable[[Any], Any], x: Any, order: int = 2, step: float = 1e-6, tolerance: float = 1e-5
) -> bool:
    """True if f's derivatives at x, up to this order, agree with central differences.

    Otherwise an AssertionError says which order is wrong. The check is made in float64, along
    random directions v: ∇f·v against (f(x + hv) − f(x − hv)) / 2h. The next order is the same
    check of ∇f.

    >>> gradcheck(np.tanh, np.array([0.5, -1.0]))
    True
    """
    if order < 1:
        raise ValueError(f"order must be 1 or more, not {order}")
    rng = np.random.default_rng(0)
    x = tree_map(lambda leaf: _plain(leaf).astype(np.float64), x)
    for current in range(1, order + 1):
        scalar = _random_projection(f, x, rng)
        gradient = [_plain(g) for g in leaves(grad(scalar)(x))]
        for _ in range(DIRECTIONS):
            v = [rng.standard_normal(leaf.shape) for leaf in leaves(x)]
            exact = sum(np.sum(g * d) for g, d in zip(gradient, v))
            allowed = tolerance * sum(np.sum(abs(g * d)) for g, d in zip(gradient, v))
            estimate, rounding = _difference(scalar, x, v, step)
            # No one step suits every scale of x. Another may vouch for a rule, but gets no leeway.
            others = (_difference(scalar, x, v, step * k)[0] for k in (1e2, 1e-2, 1e-4))
            agrees = abs(exact - estimate) <= allowed + rounding
            if not agrees and not any(other and abs(exact - other) <= allowed for other in others):
                raise AssertionError(
                    f"the derivative of order {current} is wrong: along a random direction "
                    f"backprop gives {exact:.8g}, but finite differences give {estimate:.8g}"
                )
        f = grad(scalar)
    return True


def _difference(f: Callable[[Any], Array], x: Any, v: list[Array], h: float) -> tuple[float, float]:
    """(f(x + hv) − f(x − hv)) / 2h, and how much of it may be rounding error."""
    with no_grad(), np.errstate(all="ignore"), allow_nan():
        ahead, behind = (
            float(f(rebuild(x, [Tensor(a + t * b) for a, b in zip(leaves(x), v)]))) for t in (h, -h)
        )
    size = max(abs(ahead), abs(behind), 1e-2) if np.isfinite(ahead - behind) else 0
    return (ahead - behind) / (2 * h), 100 * sys.float_info.epsilon * size / h


def _plain(x: Array) -> Array:
    return plain(value_of(x))


def _random_projection(
    f: Callable[[Any], Any], x: Any, rng: "np.random.Generator"
) -> Callable[[Any], Array]:
    """One number that depends on every output of f."""
    weights = [rng.standard_normal(np.shape(y)) for y in leaves(f(tree_map(Tensor, x)))]
    return lambda at: sum(np.sum(y * w) for y, w in zip(leaves(f(at)), weights))
