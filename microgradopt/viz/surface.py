"""A loss as a landscape: a plane through the weights, and contour lines on it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor
from ..engine.flat import flatten, read_flat, write_flat
from ..engine.modes import using
from .canvas import Axes, Canvas, Figure, Target, numbers
from .colours import RED

Heights = Callable[[np.ndarray], np.ndarray]  # the loss at each row, a flat vector
LEVELS = 14


class Terrain(NamedTuple):
    xs: np.ndarray
    ys: np.ndarray
    heights: np.ndarray  # a row for each y


def survey(
    heights: Heights, xs: np.ndarray, ys: np.ndarray, origin: Any = 0, directions: Any = None
) -> Terrain:
    """The heights at origin + x·directions[0] + y·directions[1]; by default, at (x, y)."""
    directions = np.eye(2) if directions is None else directions
    along = origin + np.outer(xs, directions[0])
    return Terrain(xs, ys, np.ma.masked_invalid([heights(along + y * directions[1]) for y in ys]))


def contours(ax: Axes, terrain: Terrain, darkest: str = "#ccd6e0") -> Any:
    """Shaded contours, lightest where lowest. A flat terrain has none."""
    from matplotlib.colors import LinearSegmentedColormap

    ax.set(xlim=terrain.xs[[0, -1]], ylim=terrain.ys[[0, -1]])
    # Levels that enclose set shares of the area suit any sign and scale, and crowd into valleys.
    shares, heights = np.linspace(0, 1, LEVELS + 1) ** 2, np.ma.compressed(terrain.heights)
    levels = np.unique(np.quantile(heights, shares)) if heights.size else heights
    if len(levels) < 2:
        return None
    shade = LinearSegmentedColormap.from_list("", ["white", darkest])
    bands = ax.contourf(*terrain, levels, colors=shade(np.linspace(0, 1, len(levels) - 1)))
    ax.contour(*terrain, levels[-12:], colors="#a5b2bf", linewidths=0.4, linestyles="solid")
    return bands


def heights_of(loss: Callable[[], Any], parameters: Sequence[Tensor]) -> Heights:
    """The closure as a function of the flat weights, without dropout. They are put back after."""

    def height(point: np.ndarray) -> float:
        write_flat(parameters, point)
        return float(numbers(loss()).item())

    def heights(points: np.ndarray) -> np.ndarray:
        real = read_flat(parameters)
        try:
            with using(grad_enabled=False, evaluating=True), np.errstate(all="ignore"):
                return np.array([height(point) for point in points])
        finally:
            write_flat(parameters, real)

    return heights


def loss_surface(
    loss: Callable[[], Any],
    model: Any,
    path: Target = None,
    *,
    ax: Axes | None = None,
    radius: float = 1.0,
    directions: ArrayLike | None = None,
    points: int = 41,
    seed: int | None = 0,
) -> Figure:
    """The loss on a plane through the weights, which are left as they were.

    `loss` is a closure, as for `step`, and `model` a Module or a list of parameters. `directions`
    is two flat vectors. By default they are random, and for each parameter as long as the
    parameter is, so that a distance of 1 means the same in every layer.
    """
    parameters = list(model.parameters() if hasattr(model, "parameters") else model)
    if not callable(loss) or not parameters or not all(isinstance(p, Tensor) for p in parameters):
        raise TypeError("loss_surface takes a function that returns the loss, and then the model")
    if not 0 < radius < np.inf or points < 3:
        raise ValueError(f"need a positive radius and 3 or more points, not {radius} and {points}")
    weights, rng = read_flat(parameters), np.random.default_rng(seed)
    if directions is None:
        directions = [flatten([_as_long_as(p, rng) for p in parameters]) for _ in range(2)]
    plane = numbers(directions)
    if plane.shape == (len(weights), 2) != (2, 2):  # eigenvectors come in columns
        plane = plane.T
    if plane.shape != (2, len(weights)):
        raise ValueError(f"directions is two vectors of {len(weights)}, not {plane.shape}")

    heights, steps = heights_of(loss, parameters), np.linspace(-radius, radius, points)
    terrain, (here,) = survey(heights, steps, steps, weights, plane), heights(weights[None])
    canvas = Canvas(path, ax, (5.8, 4.6))
    ax = canvas.ax
    if bands := contours(ax, terrain, darkest="#2f4b6b"):
        ax.figure.colorbar(bands, ax=ax, label="loss", format="%.3g")
    ax.plot(0, 0, "o", color=RED, mec="white", ms=8)
    ax.set_title(f"the loss around the weights, where it is {here:.3g}", fontsize="medium")
    ax.set(xlabel="first direction", ylabel="second direction")
    ax.locator_params(nbins=5)
    return canvas.finish()


def _as_long_as(p: Tensor, rng: np.random.Generator) -> np.ndarray:
    direction = rng.normal(size=p.size)
    return direction * float((np.linalg.norm(numbers(p)) or 1.0) / np.linalg.norm(direction))
