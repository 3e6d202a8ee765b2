"""What every plot shares: where it is drawn, where it is saved, and its colours."""

from __future__ import annotations

import io
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..engine.ops import Array
from .files import FilePath, format_of, write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Target: TypeAlias = "FilePath | Axes | None"
DOTS_PER_INCH = 130
# The palette of Okabe and Ito, which colour-blind readers can tell apart.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, BLACK, YELLOW = "#e69f00", "#56b4e9", "#222222", "#f0e442"
COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK)
DASHES = ("-", "--", ":", "-.")


class Canvas:
    """The caller's axes, or those of a new figure. `finish` saves the figure, if asked to."""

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
        self._path = path
        self._format = path and format_of(path, FigureCanvasBase.get_supported_filetypes())
        if ax is not None:
            self.ax = ax
        elif path is not None:  # pyplot would hold on to the figure until it was closed
            self.ax = Figure(size, layout="constrained").add_subplot()
        else:
            from matplotlib import pyplot

            self.ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()

    def finish(self) -> Figure:
        figure: Figure = self.ax.figure.figure  # type: ignore[assignment]  # past any subfigure
        if self._path is not None:
            picture = io.BytesIO()
            figure.savefig(picture, format=self._format, dpi=DOTS_PER_INCH)
            write_file(self._path, picture.getvalue())
        return figure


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
