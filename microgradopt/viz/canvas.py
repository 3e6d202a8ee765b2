"""What every plot shares: where it is drawn and saved, and how its axes look."""

import io
import os
from functools import cached_property, partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..engine.boundary import plain, value_of
from ..files import FilePath, format_of, write_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes as Axes
    from matplotlib.figure import Figure as Figure
else:  # matplotlib is imported only when something is drawn
    Axes = Figure = Any

Target: TypeAlias = FilePath | Axes | None
DOTS_PER_INCH = 130


def new_figure(size: tuple[float, float], for_pyplot: bool = False) -> Figure:
    """pyplot holds on to a figure until it is closed, so it gets only those that it is to show."""
    if find_spec("matplotlib") is None:
        raise ImportError("plots need matplotlib: pip install matplotlib")
    from matplotlib.figure import Figure

    if not for_pyplot:
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


class Canvas:
    """The caller's axes, or a new figure. `finish` saves the figure, if a path was given."""

    def __init__(self, path: Target, ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)):
        if not isinstance(path, str | os.PathLike | None):
            path, ax = None, path
        if ax is not None and not hasattr(ax, "plot"):
            raise TypeError("a plot goes to the path of a file, or to one matplotlib Axes")
        self._path, self.given = path, ax
        self.figure = ax.figure.figure if ax else new_figure(size, for_pyplot=path is None)
        if path is not None:
            self._format = format_of(path, self.figure.canvas.get_supported_filetypes())

    @cached_property
    def ax(self) -> Axes:
        return self.given or self.figure.add_subplot()

    def panels(self, rows: int, columns: int, **options: Any) -> Any:
        if self.given:
            raise TypeError("this plot has several panels, so it takes a path and not an Axes")
        return self.figure.subplots(rows, columns, squeeze=False, **options)

    def finish(self) -> Figure:
        if self._path is not None:
            self.figure.savefig(picture := io.BytesIO(), format=self._format, dpi=DOTS_PER_INCH)
            write_file(self._path, picture.getvalue())
        vars(self.figure)["_repr_mimebundle_"] = partial(_show_once, self.figure)
        return self.figure


def _show_once(figure: Figure, **options: Any) -> None:
    """A notebook shows a cell's value, and then all open figures. So being shown closes one."""
    from matplotlib import pyplot

    if "inline" in pyplot.get_backend():
        pyplot.close(figure)


def numbers(data: Any) -> np.ndarray:
    """An array of floats, from an array, a Tensor, or a list of either."""
    is_list = isinstance(data, list | tuple)
    return plain([numbers(x) for x in data] if is_list else value_of(data), float)


def literal(text: Any) -> str:
    """The text, kept from being read as a formula between dollar signs."""
    return str(text).replace("$", r"\$")


def tidy(ax: Axes, xlabel: str, ylabel: str) -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.grid(color="#e8e8e8")
    ax.spines[["top", "right"]].set_visible(False)


def legend(owner: Axes | Figure, lines: list[Any], beside: bool = False) -> None:
    """Name the lines: within the axes where there is room, beside them, or above a figure."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if beside else {}
    if hasattr(owner, "add_subplot"):
        place = {"loc": "outside upper center", "ncols": min(len(lines), 8), "fontsize": "medium"}
    names = [literal(line.get_label()) for line in lines]
    owner.legend(lines, names, **{"fontsize": "small", "frameon": not place, **place})


def spans_decades(values: ArrayLike) -> bool:
    """Would these read better on a logarithmic axis?"""
    finite = np.asarray(values, float)[np.isfinite(values)]
    positive = finite[finite > 0]
    return bool(positive.size and finite.min() >= 0 and positive.max() > 20 * positive.min())


def padded(values: Any, margin: float) -> tuple[float, float]:
    """The range of the values, widened on each side by this share of it."""
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    extra = margin * (high - low) if high > low else max(abs(low) / 2, 1.0)
    return low - extra, high + extra
