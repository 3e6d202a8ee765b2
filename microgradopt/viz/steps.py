"""One step of a solver, up close: the search along its line, and Newton's quadratic model."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine import Tensor, allow_nan, hessian, value_and_grad
from ..files import FilePath
from ..second_order.line_search import Trial, Wolfe, choose, gains_enough
from . import canvas
from .canvas import Axes, Figure, Target, axes_for, finish, legend, numbers, padded, tidy
from .colours import BLACK, BLUE, GREEN, GREY, RED
from .surface import contours, height_of, survey

# A quadratic's shape, by the signs of its lowest and highest curvature.
SHAPES = {(1, 1): "a bowl", (-1, 1): "a saddle", (-1, -1): "a hill"}


def line_search(
    f: Callable[[Any], Any],
    x: ArrayLike,
    path: Target = None,
    *,
    ax: Axes | None = None,
    direction: ArrayLike | None = None,
    search: Any = "wolfe",
    step: float = 1.0,
) -> Figure:
    """φ(α) = f(x + α·direction), where the search's conditions hold, and its trials in order.

    The direction is −∇f by default, `search` is as for a solver, and `step` is the first trial.
    """
    x, rule, trials = numbers(x), choose(search), []
    p = -value_and_grad(f)(x)[1] if direction is None else numbers(direction).reshape(x.shape)

    def line(step: float) -> Trial:
        with allow_nan(), np.errstate(all="ignore"):
            value, gradient = value_and_grad(f)(x + step * p)
        trials.append(Trial(step, float(value), float(np.sum(gradient * p))))
        return trials[-1]

    if not (start := line(0.0)).slope < 0 < step:
        raise ValueError(f"a search needs a positive step, and φ'(0) < 0: it is {start.slope:g}")
    chosen, tried = rule(line, start, step), trials[1:]
    # A trial far beyond the chosen step would squeeze all else into the margin.
    end = 1.15 * min(max(2 * chosen.step, *(x.step for x in tried)), 4 * chosen.step or step)
    curve = [line(step) for step in np.linspace(0, end, 400)]
    steps, values = np.array([trial[:2] for trial in curve]).T

    ax, fall = axes_for(path, ax, (8.6, 4.4)), start.value - np.nanmin(values) or 1.0
    top = min(np.nanmax(values), start.value + fall) + 0.2 * fall
    ax.set(xlim=(0, end), ylim=(start.value - 1.5 * fall, top))
    lines = ax.plot(steps, values, c=BLACK, lw=2, label="φ(α)")
    lines += ax.plot(steps, start.value + steps * start.slope, ":", c=BLACK, label="tangent at 0")
    bound = start.value + rule.c1 * steps * start.slope
    lines += ax.plot(steps, bound, "--", c=BLUE, label=f"φ(0) + c₁αφ′(0), c₁ = {rule.c1:g}")
    conditions: list[Any] = [("Armijo: gains enough", partial(gains_enough, c1=rule.c1), BLUE)]
    if isinstance(rule, Wolfe):
        conditions += [(f"Wolfe: flat enough, c₂ = {rule.c2:g}", rule.is_flat_enough, GREEN)]
    for row, (name, holds, colour) in enumerate(conditions):
        level = start.value - (1.2 + 0.15 * row) * fall
        bar = [level if holds(start, trial) else np.nan for trial in curve]
        lines += ax.plot(steps, bar, c=colour, lw=8, solid_capstyle="butt", label=name)
    for number, trial in list(enumerate(tried, 1))[-10:]:
        face, ink = (RED, "white") if trial is chosen else ("white", RED)
        label = f"trial {number}: α = {trial.step:.3g}, φ = {trial.value:.3g}"
        lines += ax.plot(*trial[:2], "o", c=RED, mfc=face, ms=12, label=label)
        ax.annotate(str(number), trial[:2], c=ink, size=8, ha="center", va="center_baseline")
    ax.axvline(chosen.step, c=RED, lw=0.8, zorder=1)
    tidy(ax, "step length α", "φ(α) = f(x + αp)")
    legend(ax, lines, beside=True)
    return finish(ax, path)


def newton_steps(
    f: Callable[[Any], Any], points: Any, path: FilePath | None = None, *, steps: Any = 6
) -> Figure:
    """A panel for each step of a run: f, the quadratic that matches it there, and the step taken.

    `points` is the result of `minimize`, or its path. `steps` is how many to show, or which.
    With one variable, or more than two, a panel is a slice along the step.
    """
    if isinstance(getattr(points, "x", None), dict | list | tuple):
        raise TypeError("newton_steps draws a function of one array: join the variables into one")
    points = numbers(getattr(points, "path", points))
    shown = [k for k in (steps if np.ndim(steps) else range(1, steps + 1)) if 0 < k < len(points)]
    if not shown:
        raise ValueError(f"the path has {len(points) - 1} steps, and none of them was asked for")
    rows, columns = math.ceil(len(shown) / 3), min(len(shown), 3)
    figure = canvas.new_figure((max(3.3 * columns, 6), 3.2 * rows + 0.4), is_shown=path is None)
    for place, k in enumerate(shown, 1):
        ax = figure.add_subplot(rows, columns, place)
        lines = _draw_model(ax, f, points[k - 1], points[k], f"step {k}")
    legend(figure, lines)
    return finish(ax, path)


def _draw_model(ax: Axes, f: Any, here: np.ndarray, there: np.ndarray, name: str) -> list[Any]:
    value, gradient = value_and_grad(f)(here)
    x, g, move = here.ravel(), np.ravel(gradient), np.ravel(there - here)
    H, variable = np.reshape(hessian(f)(here), (x.size, x.size)), Tensor(here)
    height, curvatures = height_of(lambda: f(variable), [variable]), np.linalg.eigvalsh(H)

    def model(points: np.ndarray) -> np.ndarray:
        p = points - x
        return np.asarray(value + p @ g + np.sum(p @ H * p, -1) / 2)

    if x.size == 2:
        flat = x - np.linalg.lstsq(H, g)[0]  # where the model's gradient is zero
        reach = 1.5 * max(*abs(move), *abs(flat - x)) or 1
        xs, ys = (centre + np.linspace(-reach, reach, 400) for centre in (x + flat) / 2)
        contours(ax, survey(height, xs[::7], ys[::7]))
        levels = model(flat) + (value - model(flat) or 1) * np.array([-4, -1, 0.25, 1, 4])
        grid = survey(model, xs, ys)
        ax.contour(*grid, np.sort(levels), colors=RED, linewidths=1, linestyles="solid")
        lines, ends = ax.plot([], [], c=RED, lw=1, label="quadratic model"), np.array([x, x + move])
        lines += ax.plot(*flat, "+", c=RED, ms=14, mew=2, label="where its slope is 0")
    else:
        along = np.linspace(-0.8, 2, 200)
        line = x + np.outer(along, move)
        across, values = line[:, 0] if x.size == 1 else along, height(line)
        lines = ax.plot(across, values, c=GREY, lw=2.5, label="f")
        lines += ax.plot(across, model(line), c=RED, lw=1.3, label="quadratic model")
        ends = np.column_stack([np.interp([0, 1], along, across), height(np.array([x, x + move]))])
        ax.set(ylim=padded([*model(line), *ends[:, 1]], 0.1), xlabel="x" if x.size == 1 else "α")
    lines += ax.plot(*ends.T, "o-", c=BLACK, markevery=[1], label="step taken")
    ax.plot(*ends[0], "o", c="white", mec=BLACK)
    kind = SHAPES.get((np.sign(curvatures[0]), np.sign(curvatures[-1])), "singular")
    ax.set_title(f"{name}: f = {value:.3g}, the model is {kind}", size=10)
    ax.locator_params(nbins=4)
    return lines
