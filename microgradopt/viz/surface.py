"""A loss as a landscape: a plane through the weights, and contour lines on it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..engine import no_grad
from ..engine.ops import Array
from ..engine.tensor import Tensor
from .canvas import RED, Canvas, Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Height = Callable[[Array], float]  # the loss at a flat vector
LEVELS = 14


class Terrain(NamedTuple):
    xs: Array
    ys: Array
    heights: Array  # a row for each y


def survey(height: Height, origin: Array, directions: Array, xs: Array, ys: Array) -> Terrain:
    """The heights at origin + x·directions[0] + y·directions[1]."""
    with np.errstate(all="ignore"):
        heights = [[height(origin + np.array([x, y]) @ directions) for x in xs] for y in ys]
    return Terrain(xs, ys, np.ma.masked_invalid(np.array(heights, float)))


def contours(ax: Axes, terrain: Terrain, darkest: str = "#ccd6e0") -> Any:
    """Shaded contours, lightest where lowest. A flat terrain has none."""
    from matplotlib.colors import LinearSegmentedColormap

    ax.set(xlim=terrain.xs[[0, -1]], ylim=terrain.ys[[0, -1]])
    # Levels that enclose set shares of the area suit any sign and scale, and crowd into valleys.
    shares = np.linspace(0, 1, LEVELS + 1) ** 2
    heights = terrain.heights.compressed()
    levels = np.unique(np.quantile(heights, shares)) if heights.size else heights
    if len(levels) < 2:
        return None
    shades = LinearSegmentedColormap.from_list("", ["white", darkest])(
        np.linspace(0, 1, len(levels) - 1)
    )
    bands = ax.contourf(*terrain, levels, colors=shades)
    ax.contour(*terrain, levels, colors="#a5b2bf", linewidths=0.4, linestyles="solid")
    return bands


def flat_weights(parameters: Iterable[Tensor]) -> Array:
    return np.concatenate([p.data.ravel() for p in parameters], dtype=float)


def height_of(loss: Callable[[], Array], parameters: list[Tensor]) -> Height:
    """The closure as a function of the flat weights. Each call puts the real weights back."""
    ends = np.cumsum([p.size for p in parameters])

    def height(flat: Array) -> float:
        real = [p.value for p in parameters]
        try:
            for p, end in zip(parameters, ends):
                p.value = flat[end - p.size : end].reshape(p.shape).astype(p.dtype)
            with no_grad():
                return float(loss())
        finally:
            for p, value in zip(parameters, real):
                p.value = value

    return height


def loss_surface(
    loss: Callable[[], Array],
    model: Any,
    path: Target = None,
    *,
    ax: Axes | None = None,
    radius: float = 1.0,
    directions: Array = None,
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
    weights = flat_weights(parameters)
    if directions is None:
        rng = np.random.default_rng(seed)
        directions = [np.concatenate([_as_long_as(p, rng) for p in parameters]) for _ in range(2)]
    directions = np.asarray(directions, float)
    if directions.shape == (len(weights), 2) != (2, 2):  # eigenvectors come in columns
        directions = directions.T
    if directions.shape != (2, len(weights)):
        raise ValueError(f"directions is two vectors of {len(weights)}, not {directions.shape}")

    canvas = Canvas(path, ax, (5.8, 4.6))
    ax, steps = canvas.ax, np.linspace(-radius, radius, points)
    height = height_of(loss, parameters)
    with model.in_mode(training=False) if hasattr(model, "in_mode") else nullcontext():
        terrain, here = survey(height, weights, directions, steps, steps), height(weights)
    if bands := contours(ax, terrain, darkest="#2f4b6b"):
        ax.figure.colorbar(bands, ax=ax, label="loss", format="%.3g")
    ax.plot(0, 0, "o", color=RED, mec="white", ms=8)
    ax.set_title(f"the loss around the weights, where it is {here:.3g}", fontsize="medium")
    ax.set(xlabel="first direction", ylabel="second direction")
    ax.locator_params(nbins=5)
    return canvas.finish()


def _as_long_as(p: Tensor, rng: np.random.Generator) -> Array:
    direction = rng.normal(size=p.size)
    return direction * ((np.linalg.norm(p.data.ravel()) or 1.0) / np.linalg.norm(direction))
