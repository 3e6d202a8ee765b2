"""How numbers look: a small array as text, a large one as a heat map, a gradient's size a shade."""

import math
from bisect import bisect_right
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from .colours import ALARM, SHADES, signed

MOST_ROWS = MOST_COLUMNS = 6  # a larger array is not printed
ROUNDING = 1e-15  # a smaller gradient counts as none, so that it does not stretch the scale


def number(value: ArrayLike, digits: int = 3) -> str:
    x = np.asarray(value).item()
    if not isinstance(x, float):
        return str(x)
    if math.isnan(x):
        return "NaN"
    if 10 ** (digits - 1) <= abs(x) < 1e6:
        return f"{x:.0f}"
    return f"{x + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def is_small(array: np.ndarray) -> bool:
    if array.ndim <= 1 or array.size == 0:
        return array.size <= 2 * MOST_COLUMNS
    columns: int = array.shape[-1]
    return columns <= MOST_COLUMNS and array.size <= MOST_ROWS * columns


def printed(*arrays: np.ndarray) -> list[list[str]]:
    """The lines of each of these small arrays of one shape, with their columns aligned.

    >>> printed(np.array([[1.0, -0.25], [10.0, 3.14159]]))
    [[' 1  -0.25', '10   3.14']]
    """
    if (size := arrays[0].size) <= 1:
        return [[number(x, 4) if size else "empty"] for x in arrays]
    columns = min(arrays[0].shape[-1], MOST_COLUMNS)  # a longer vector takes two lines
    texts = [[number(element) for element in x.flat] for x in arrays]
    widths = [max(len(x) for text in texts for x in text[k::columns]) for k in range(columns)]
    starts = range(0, size, columns)
    return [["  ".join(map(str.rjust, text[k:], widths)) for k in starts] for text in texts]


def summary(array: np.ndarray) -> list[str]:
    """Two lines on a large array: its range, after a count of what is not finite."""
    finite = array[np.isfinite(array)].astype(float)
    low, high = map(number, (finite.min(), finite.max())) if finite.size else ("", "")
    counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    if bad := ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count):
        return [bad, f"{low} to {high}" if finite.size else " "]
    return [f"max {high}", f"min {low}"]


def heat_map(array: np.ndarray, side: int) -> list[list[str]]:
    """The colours of up to side × side evenly spaced elements. The last axis runs across."""
    rows = array.reshape(-1, array.shape[-1])
    picks = [np.linspace(0, n - 1, min(n, side)).round().astype(int) for n in rows.shape]
    levels = rows[np.ix_(*picks)] / extent(array)
    return [signed(row) for row in np.sign(levels) * np.sqrt(np.abs(levels))]  # faint ones show


def extent(array: np.ndarray) -> float:
    """What to divide by, to bring the finite elements between −1 and 1."""
    return float(np.abs(array[np.isfinite(array)].astype(float)).max(initial=0)) or 1.0


def largest(gradient: np.ndarray) -> float:
    """Its largest |element| as printed, so that 0.99999… is shaded like the 1 that is shown."""
    return float(number(np.max(np.abs(gradient), initial=0), 4 if gradient.size == 1 else 3))


class Scale:
    """A shade for each band of gradient sizes. The bands are even on a logarithmic scale."""

    def __init__(self, gradients: Iterable[np.ndarray]) -> None:
        sizes = [size for g in gradients if ROUNDING < (size := largest(g)) < math.inf] or [1.0]
        low, high = (math.floor(math.log10(size)) for size in (min(sizes), max(sizes)))
        if 2 * (high - low + 1) <= len(SHADES):
            edges = [float(f"{k}e{power}") for power in range(low, high + 1) for k in (1, 3)]
        else:
            step = math.ceil((high - low + 1) / len(SHADES))
            edges = [float(f"1e{power}") for power in range(low, high + 1, step)]
        self.edges = [edge for edge in edges if edge <= max(sizes)] or edges

    def shade(self, gradient: np.ndarray) -> str:
        size = largest(gradient)
        if not math.isfinite(size):
            return ALARM
        return ("white", *SHADES)[bisect_right(self.edges, size)]

    def legend(self) -> list[tuple[str, str]]:
        bands = [(f"≥ {number(edge)}", shade) for edge, shade in zip(self.edges, SHADES)]
        return [("≈ 0", "white"), *bands]
