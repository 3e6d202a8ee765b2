"""What every plot shares: where it is drawn, where it is saved, and its colours."""

from __future__ import annotations

import io
import os
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..engine.ops import Array
from ..files import FilePath, format_of, write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Target: TypeAlias = "FilePath | Axes | None"
DOTS_PER_INCH = 130
# The palette of Okabe and Ito, which colour-blind readers can tell apart, with grey for yellow.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, BLACK, GREY = "#e69f00", "#56b4e9", "#222222", "#8c8c8c"
COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK, GREY)
DASHES = ("-", "--", ":", "-.")


class Canvas:
    """The caller's axes, or a new figure. `finish` saves the figure, if a path was given."""

    def __init__(
        self, path: Target, ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)
    ) -> None:
        if find_spec("matplotlib") is None:
            raise ImportError("plots need matplotlib: pip install 'microgradopt[plot]'")
        from matplotlib.axes import Axes
        from matplotlib.backend_bases import FigureCanvasBase
        from matplotlib.figure import Figure

        if isinstance(path, Axes):
            path, ax = None, path
        if not isinstance(path, (str, os.PathLike, type(None))) or not isinstance(ax, Axes | None):
            raise TypeError("a plot goes to the path of a file, or to one matplotlib Axes")
        self._path, self.given = path, ax
        if path is not None:
            self._format = format_of(path, FigureCanvasBase.get_supported_filetypes())
        if ax is not None:
            self.figure: Figure = ax.figure.figure  # past any subfigure
        elif path is not None:  # pyplot would hold on to the figure until it was closed
            self.figure = Figure(size, layout="constrained")
        else:
            from matplotlib import pyplot

            self.figure = pyplot.figure(figsize=size, layout="constrained")

    @cached_property
    def ax(self) -> Axes:
        return self.given or self.figure.add_subplot()

    def finish(self) -> Figure:
        if self._path is not None:
            picture = io.BytesIO()
            self.figure.savefig(picture, format=self._format, dpi=DOTS_PER_INCH)
            write_file(self._path, picture.getvalue())
        return self.figure


def literal(text: Any) -> str:
    """The text, kept from being read as a formula between dollar signs."""
    return str(text).replace("$", r"\$")


def line_style(position: int) -> dict[str, Any]:
    """A colour and, once the colours run out, a dash."""
    dash, colour = divmod(position, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[dash % len(DASHES)]}


def tidy(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.grid(color="#e8e8e8")
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, lines: list[Any], beside: bool = False) -> None:
    """Name the lines: within the axes where there is room, or beside them."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    names = [literal(line.get_label()) for line in lines]
    ax.legend(lines, names, fontsize="small", **(place if beside else {"loc": "best"}))


def spans_decades(values: Array) -> bool:
    """Would these read better on a logarithmic axis?"""
    finite = np.asarray(values, float)[np.isfinite(values)]
    positive = finite[finite > 0]
    return bool(positive.size and finite.min() >= 0 and positive.max() > 20 * positive.min())


def padded(values: Array, margin: float) -> tuple[float, float]:
    """The range of the values, widened on each side by this share of it."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    extra = margin * (high - low) or max(abs(low) / 2, 1.0)
    return low - extra, high + extra
