"""Functions of a point (x, y), each of which is hard for optimizers in its own way.

Each is an ordinary function that also carries a `start`, its `minima` (where it is 0), and the
`bounds` of x and y that are worth drawing.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

import numpy as np

from ..engine.ops import Array

Pair: TypeAlias = tuple[float, float]


class Landscape(Protocol):
    start: Pair
    minima: list[Pair]
    bounds: tuple[Pair, Pair]

    def __call__(self, point: Array) -> Array: ...


FUNCTIONS: dict[str, Landscape] = {}


def _landscape(start: Pair, minima: list[Pair], x: Pair, y: Pair) -> Callable[[Any], Landscape]:
    def describe(function: Any) -> Landscape:
        function.start, function.minima, function.bounds = start, minima, (x, y)
        FUNCTIONS[function.__name__] = function
        return FUNCTIONS[function.__name__]

    return describe


@_landscape(start=(-1.2, 1.0), minima=[(1.0, 1.0)], x=(-2, 2), y=(-1, 3))
def rosenbrock(point: Array) -> Array:
    """100(y − x²)² + (1 − x)²: a narrow valley that bends. A longer vector sums it over neighbours.

    >>> float(rosenbrock([0.0, 1.0]))
    101.0
    """
    if len(point) < 2:
        raise ValueError(f"rosenbrock needs at least two numbers, not {len(point)}")
    point = np.stack(point) if isinstance(point, (list, tuple)) else point
    x, y = point[:-1], point[1:]
    return np.sum(100 * (y - x**2) ** 2 + (1 - x) ** 2)


@_landscape(start=(1.0, 1.0), minima=[(3.0, 0.5)], x=(-0.5, 4), y=(-1.5, 2))
def beale(point: Array) -> Array:
    """(1.5 − x + xy)² + (2.25 − x + xy²)² + (2.625 − x + xy³)²: steep walls and a flat floor."""
    x, y = point
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


@_landscape(
    start=(-0.5, -0.5),
    minima=[(3.0, 2.0), (-2.805118, 3.131313), (-3.779310, -3.283186), (3.584428, -1.848127)],
    x=(-5, 5),
    y=(-5, 5),
)
def himmelblau(point: Array) -> Array:
    """(x² + y − 11)² + (x + y² − 7)²: four minima around a hill, so the method picks the answer."""
    x, y = point
    return (x**2 + y - 11) ** 2 + (x + y**2 - 7) ** 2


@_landscape(start=(-5.0, -2.0), minima=[(0.0, 0.0)], x=(-6, 2), y=(-3, 3))
def bowl(point: Array) -> Array:
    """0.02x² + 2y²: ill-conditioned, for it curves 100 times as sharply across as along."""
    x, y = point
    return 0.02 * x**2 + 2 * y**2


@_landscape(start=(1.5, 0.001), minima=[(0.0, 1.0), (0.0, -1.0)], x=(-1, 2), y=(-1.5, 1.5))
def saddle(point: Array) -> Array:
    """x² + (y² − 1)²: the way down leads first to a saddle at the origin, between two minima."""
    x, y = point
    return x**2 + (y**2 - 1) ** 2
