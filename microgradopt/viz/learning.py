"""Learning curves."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .canvas import BLACK, BLUE, COLOURS, RED, Canvas, Target, legend, spans_decades, tidy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def learning_curve(history: Any, path: Target = None, *, ax: Axes | None = None) -> Figure:
    """The training loss by epoch and, if there is one, the validation loss with its lowest point.

    `history` is what `fit` returned, or a list of losses. A dict of those compares runs by name.
    """
    runs = history if isinstance(history, Mapping) else {"": history}
    curves = {name: _losses(run) for name, run in runs.items()}
    if not curves:
        raise ValueError("there are no runs to plot")
    canvas = Canvas(path, ax)
    ax, lines = canvas.ax, []
    for position, (name, (training, validation)) in enumerate(curves.items()):
        epochs = np.arange(1, len(training) + 1)
        colour = COLOURS[position % len(COLOURS)] if name != "" else None
        marker = "." if len(training) < 20 else ""
        label = name if name != "" else "training"
        lines += ax.plot(epochs, training, color=colour or BLUE, marker=marker, label=label)
        if np.isfinite(validation).any():
            label = f"{name}, validation" if colour else "validation"
            epochs = epochs[: len(validation)]
            lines += ax.plot(epochs, validation, "--", color=colour or RED, label=label)
            best = int(np.nanargmin(validation))
            label = f"lowest, at epoch {best + 1}"
            dot = ax.plot(best + 1, validation[best], "o", color=colour or BLACK, label=label)
            lines += [] if colour else dot
    if spans_decades(np.concatenate([curve for pair in curves.values() for curve in pair])):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, nbins=6)
    tidy(ax, "epoch", "loss")
    legend(ax, lines, beside=len(lines) > 4)
    return canvas.finish()


def _losses(history: Any) -> tuple[Any, Any]:
    training = np.asarray(getattr(history, "loss", history), float)
    if training.ndim != 1:
        raise ValueError("a learning curve needs the History from `fit`, or a list of losses")
    return training, np.asarray(getattr(history, "val_loss", ()), float)
