"""The Hessian's eigenvalues: all of them at one point, and the largest during training."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .canvas import Axes, Canvas, Figure, Target, legend, numbers, tidy
from .colours import BLACK, BLUE, GREY, RED


def spectrum(hessian: Any, path: Target = None, *, ax: Axes | None = None) -> Figure:
    """The eigenvalues in order, on an axis that is logarithmic on both sides of zero.

    `hessian` is a symmetric matrix, a `second_order.Curvature`, or the eigenvalues themselves.
    """
    given = numbers(hessian.dense() if hasattr(hessian, "dense") else hessian)
    is_square = given.ndim == 2 and given.shape[0] == given.shape[1]
    if not (is_square or given.ndim == 1) or not given.size or not np.isfinite(given).all():
        raise ValueError(
            f"a spectrum needs a finite square matrix, or its eigenvalues: got shape {given.shape}"
        )
    values = np.sort(np.linalg.eigvalsh((given + given.T) / 2) if is_square else given)[::-1]
    ranks = np.arange(1, len(values) + 1)
    top = np.abs(values).max() or 1.0
    zero = 10.0 ** (np.floor(np.log10(top)) - 6)  # the axis is linear within this of zero
    zero = max(zero, 10.0 ** np.floor(np.log10(max(np.abs(values).min(), zero))))

    canvas = Canvas(path, ax)
    ax, dots = canvas.ax, []
    kinds = [
        (values >= zero, "positive", "^", BLUE),
        (np.abs(values) < zero, f"within {zero:g} of zero", "o", GREY),
        (values <= -zero, "negative", "v", RED),
    ]
    size = 7 if len(values) < 40 else 4
    for chosen, name, marker, colour in kinds:
        if chosen.any():
            label = f"{chosen.sum():,} {name}"
            dots += ax.plot(ranks[chosen], values[chosen], marker, c=colour, ms=size, label=label)
    ax.set_yscale("symlog", linthresh=zero)
    ax.set_ylim(min(3 * values[-1], -zero / 2), max(3 * values[0], zero / 2))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set_title(f"largest {values[0]:.4g}, smallest {values[-1]:.4g}", fontsize="medium")
    tidy(ax, "rank", "eigenvalue of the Hessian")
    legend(ax, dots)
    return canvas.finish()


def top_eigenvalue(
    values: ArrayLike,
    path: Target = None,
    *,
    ax: Axes | None = None,
    steps: ArrayLike | None = None,
    lr: float | None = None,
) -> Figure:
    """The Hessian's largest eigenvalue, as measured at `steps` of a run.

    Given the learning rate η it marks 2/η, above which gradient descent is unstable.
    """
    values = numbers(values).ravel()
    steps = np.arange(len(values)) if steps is None else numbers(steps)
    if steps.shape != values.shape:
        raise ValueError(f"there are {len(values)} eigenvalues for steps of shape {steps.shape}")
    if lr is not None and not lr > 0:
        raise ValueError(f"lr must be positive, not {lr}")
    canvas = Canvas(path, ax)
    ax, style = canvas.ax, ".-" if len(values) < 40 else "-"
    lines = ax.plot(steps, values, style, c=BLUE, label="top eigenvalue")
    if lr is not None:
        lines.append(ax.axhline(2 / lr, color=BLACK, ls="--", lw=1, label=f"2/η = {2 / lr:.3g}"))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set_ylim(bottom=min(0, ax.get_ylim()[0]))
    tidy(ax, "step", "top eigenvalue of the Hessian")
    legend(ax, lines)
    return canvas.finish()
