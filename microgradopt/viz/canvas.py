"""What every plot shares: where it is drawn and saved, and how its axes look."""

import io
import os
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeAlias, cast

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


def new_figure(size: tuple[float, float], is_shown: bool = False) -> Figure:
    """pyplot holds on to a figure until it is closed, so it gets only those that it is to show."""
    if find_spec("matplotlib") is None:
        raise ImportError("plots need matplotlib: pip install matplotlib")
    from matplotlib.figure import Figure

    if not is_shown:
        return Figure(size, layout="constrained")
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def axes_for(path: Target, ax: Axes | None, size: tuple[float, float] = (6.4, 4.2)) -> Axes:
    """The caller's axes, which may stand in the place of the path, or those of a new figure."""
    if ax is None and isinstance(path, str | os.PathLike | None):
        return new_figure(size, is_shown=path is None).add_subplot()
    if not hasattr(given := ax or path, "plot"):
        raise TypeError("a plot goes to the path of a file, or to one matplotlib Axes")
    return cast(Axes, given)


def finish(ax: Axes, path: Any) -> Figure:
    """The figure that the axes are in, saved if there is a path."""
    figure = ax.figure.figure
    if path is not None and path is not ax:
        figure.savefig(picture := io.BytesIO(), format=plot_format(path), dpi=130)
        write_file(path, picture.getvalue())
    vars(figure)["_repr_mimebundle_"] = partial(_show_once, figure)
    return figure


def plot_format(path: FilePath) -> str:
    return format_of(path, new_figure((1, 1)).canvas.get_supported_filetypes())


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
    """Name the lines: within the axes if they are few, or beside them, or above a figure."""
    place: dict[str, Any] = {"fontsize": "small"}
    if hasattr(owner, "add_subplot"):
        place = {"loc": "outside upper center", "ncols": min(len(lines), 8), "frameon": False}
    elif beside or len(lines) > 4:
        place |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    owner.legend(lines, [literal(line.get_label()) for line in lines], **place)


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
