"""What a model has learned: its decision boundary, or its curve."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import no_grad
from ..engine.ops import Array
from .canvas import COLOURS, GREY, Canvas, Target, legend, line_style, padded, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKERS = "os^DvPX"
GRID = 200  # points along each side
ROWS_AT_ONCE = 4096


def decision_boundary(
    model: Any, X: Array, y: Array, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples, over the regions that the model gives to each class.

    `model` maps rows of two numbers to a logit for each class, or to one score that is positive
    for the greater of two labels.
    """
    X, y = np.asarray(X, float), np.ravel(y)
    if X.ndim != 2 or X.shape[1] != 2 or not len(X) == len(y) > 0 or not np.isfinite(X).all():
        raise ValueError(
            "a decision boundary needs a finite X of two columns, and a label for each row: "
            f"got shapes {X.shape} and {y.shape}"
        )
    xs, ys = (np.linspace(*padded(column, 0.1), GRID) for column in X.T)
    scores = _outputs(model, np.stack(np.meshgrid(xs, ys), -1).reshape(-1, 2))
    if scores.shape[1] == 1:
        scores, classes = np.column_stack([np.zeros_like(scores), scores]), (y > 0.5).astype(int)
    elif np.isin(y, np.arange(scores.shape[1])).all():
        classes = y.astype(int)
    else:
        raise ValueError(f"the labels must be whole numbers from 0 to {scores.shape[1] - 1}")

    canvas = Canvas(path, ax, (5.8, 4.4))
    ax, dots, size = canvas.ax, [], 5 if len(X) <= 300 else 3
    for k in range(scores.shape[1]):
        colour, marker = COLOURS[k % len(COLOURS)], MARKERS[k % len(MARKERS)]
        # A class's lead over the others is smooth, so its zero gives a boundary without steps.
        lead = (scores[:, k] - np.delete(scores, k, 1).max(1)).reshape(GRID, GRID)
        if np.any(lead > 0):
            ax.contourf(xs, ys, lead, [0, np.inf], colors=[colour], alpha=0.16)
        if np.any(lead > 0) and np.any(lead < 0):
            ax.contour(xs, ys, lead, [0], colors="#444444", linewidths=1)
        if np.any(mine := classes == k):
            style: dict[str, Any] = {"color": colour, "ms": size, "mec": "white", "mew": 0.5}
            dots += ax.plot(*X[mine].T, marker, label=f"class {y[mine][0]:g}", **style)
    ax.set(xlabel="x₁", ylabel="x₂", xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    legend(ax, dots, beside=True)
    return canvas.finish()


def fitted_curve(
    model: Any, X: Array, y: Array, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples of one input and one output, and the model's curve. A dict compares models."""
    X, y = np.asarray(X, float), np.ravel(y)
    if not X.size == len(y) > 0 or X.shape[0] != len(y) or not np.isfinite(X).all():
        raise ValueError(
            "a fitted curve needs a finite X of one column, and a target for each row: "
            f"got shapes {X.shape} and {y.shape}"
        )
    xs = np.linspace(*padded(X, 0.02), 2 * GRID)
    models = model if isinstance(model, Mapping) else {"model": model}
    curves = {name: _outputs(each, xs[:, None])[:, 0] for name, each in models.items()}

    canvas = Canvas(path, ax)
    ax = canvas.ax
    lines = ax.plot(X.ravel(), y, "o", color=GREY, ms=4, mew=0, alpha=0.8, label="data")
    for position, (name, curve) in enumerate(curves.items()):
        lines += ax.plot(xs, curve, lw=2, label=name, **line_style(position))
    low, high = padded(y, 0.5)  # a curve that swings far out must not flatten the data
    ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))
    tidy(ax, "x", "y")
    legend(ax, lines, beside=len(lines) > 4)
    return canvas.finish()


def _outputs(model: Any, rows: Array) -> Array:
    """A row of outputs for each row, without dropout. A model is a function, or has `predict`."""
    predict = model if callable(model) else model.predict
    with no_grad(), model.in_mode(training=False) if hasattr(model, "in_mode") else nullcontext():
        starts = range(0, len(rows), ROWS_AT_ONCE)
        parts = [np.asarray(predict(rows[k : k + ROWS_AT_ONCE]), float) for k in starts]
    return np.concatenate(parts).reshape(len(rows), -1)
