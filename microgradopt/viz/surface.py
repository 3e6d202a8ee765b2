"""The landscape of a loss: its contours on a plane, and its curvature at a point."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor
from ..engine.flat import flatten, read_flat, write_flat
from ..engine.modes import using
from .canvas import Axes, Figure, Target, axes_for, finish, legend, numbers, tidy
from .colours import BLUE, GREY, RED

Height = Callable[[np.ndarray], np.ndarray]  # the loss at each flat vector, along the last axis
LEVELS = 14


def height_of(loss: Callable[[], Any], parameters: Sequence[Tensor]) -> Height:
    """The closure as a function of the flat weights, without dropout. They are put back after."""

    def at(point: np.ndarray) -> float:
        write_flat(parameters, point)
        return float(numbers(loss()).item())

    def height(points: np.ndarray) -> np.ndarray:
        real = read_flat(parameters)
        try:
            with using(grad_enabled=False, evaluating=True), np.errstate(all="ignore"):
                return np.apply_along_axis(at, -1, points)
        finally:
            write_flat(parameters, real)

    return height


def survey(height: Height, xs: Any, ys: Any, origin: Any = 0, plane: Any = ((1, 0), (0, 1))) -> Any:
    """xs, ys and the heights at origin + x·plane[0] + y·plane[1], as `contour` takes them."""
    rows = [height(origin + np.outer(xs, plane[0]) + np.multiply(y, plane[1])) for y in ys]
    return xs, ys, np.ma.masked_invalid(rows)


def contours(ax: Axes, terrain: Any, darkest: str = "#ccd6e0") -> Any:
    """Shaded contours, lightest where lowest. Level ground has none."""
    from matplotlib.colors import LinearSegmentedColormap

    xs, ys, heights = terrain
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    # Levels that enclose set shares of the area suit any sign and scale, and crowd into valleys.
    shares, finite = np.linspace(0, 1, LEVELS + 1) ** 2, heights.compressed()
    if not finite.size or len(levels := np.unique(np.quantile(finite, shares))) < 2:
        return None
    shade = LinearSegmentedColormap.from_list("", ["white", darkest])
    bands = ax.contourf(xs, ys, heights, levels, colors=shade(np.linspace(0, 1, len(levels) - 1)))
    ax.contour(xs, ys, heights, levels[-12:], colors="#a5b2bf", linewidths=0.4, linestyles="solid")
    return bands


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
    plane = plane if len(plane) == 2 else plane.T  # eigenvectors come in columns
    if plane.shape != (2, len(weights)):
        raise ValueError(f"directions is two vectors of {len(weights)}, not {plane.shape}")

    height, steps = height_of(loss, parameters), np.linspace(-radius, radius, points)
    ax = axes_for(path, ax, (5.8, 4.6))
    if bands := contours(ax, survey(height, steps, steps, weights, plane), darkest="#2f4b6b"):
        ax.figure.colorbar(bands, ax=ax, label="loss", format="%.3g")
    ax.plot(0, 0, "o", color=RED, mec="white", ms=8)
    ax.set_title(f"the loss around the weights, where it is {height(weights):.3g}", size="medium")
    ax.set(xlabel="first direction", ylabel="second direction")
    ax.locator_params(nbins=5)
    return finish(ax, path)


def _as_long_as(p: Tensor, rng: np.random.Generator) -> np.ndarray:
    direction = rng.normal(size=p.size)
    return direction * float((np.linalg.norm(numbers(p)) or 1.0) / np.linalg.norm(direction))


def spectrum(hessian: Any, path: Target = None, *, ax: Axes | None = None) -> Figure:
    """The eigenvalues in order, on an axis that is logarithmic on both sides of zero.

    `hessian` is a symmetric matrix, a `second_order.Curvature`, or the eigenvalues themselves.
    """
    H = numbers(hessian.dense() if hasattr(hessian, "dense") else hessian)
    if H.ndim not in (1, 2) or not H.shape[0] == H.shape[-1] > 0 or not np.isfinite(H).all():
        raise ValueError(f"a spectrum needs a finite square matrix or vector, not shape {H.shape}")
    values = np.sort(H if H.ndim == 1 else np.linalg.eigvalsh((H + H.T) / 2))[::-1]
    sizes, ranks = abs(values), np.arange(1, len(values) + 1)
    zero = 10 ** np.floor(np.log10(max(sizes.min(), (sizes.max() or 1) / 1e6)))  # linear within it
    kinds = [
        (values >= zero, "positive", "^", BLUE),
        (sizes < zero, f"within {zero:g} of zero", "o", GREY),
        (values <= -zero, "negative", "v", RED),
    ]
    ax, dots, size = axes_for(path, ax), [], 7 if len(values) < 40 else 4
    for chosen, name, marker, colour in (kind for kind in kinds if kind[0].any()):
        label = f"{chosen.sum():,} {name}"
        dots += ax.plot(ranks[chosen], values[chosen], marker, c=colour, ms=size, label=label)
    ax.set_yscale("symlog", linthresh=zero)
    ax.set_ylim(min(3 * values[-1], -zero / 2), max(3 * values[0], zero / 2))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set_title(f"largest {values[0]:.4g}, smallest {values[-1]:.4g}", size="medium")
    tidy(ax, "rank", "eigenvalue of the Hessian")
    legend(ax, dots)
    return finish(ax, path)
