"""How numbers look: a small array as text, a large one as a heat map, a gradient's size a shade."""

import math

import numpy as np

from .colours import SHADES, signed

MOST_ROWS = MOST_COLUMNS = 6  # a larger array is not printed
LONGEST_SIDE = 16  # of a heat map, in squares
ROUNDING = 1e-15  # a smaller gradient counts as none, so that it does not stretch the scale


def number(x: float, digits: int = 3) -> str:
    if 10 ** (digits - 1) <= abs(x) < 1e6:
        return f"{x:.0f}"
    text = f"{x + 0.0:.{digits}g}"  # adding zero turns −0 into 0
    return text.replace("e+", "e").replace("e0", "e").replace("e-0", "e-").replace("nan", "NaN")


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
    digits = 4 if (size := arrays[0].size) == 1 else 3
    texts = [[number(x, digits) if x.dtype.kind == "f" else str(x) for x in a.flat] for a in arrays]
    if size <= 1:
        return [text or ["empty"] for text in texts]
    columns = min(arrays[0].shape[-1], MOST_COLUMNS)  # a longer vector takes two lines
    widths = [max(len(x) for text in texts for x in text[k::columns]) for k in range(columns)]
    starts = range(0, size, columns)
    return [["  ".join(map(str.rjust, text[k:], widths)) for k in starts] for text in texts]


def summary(array: np.ndarray) -> list[str]:
    """Two lines on a large array: its range, after a count of what is not finite."""
    if np.isfinite(array).all():
        return [f"max {number(float(array.max()))}", f"min {number(float(array.min()))}"]
    counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    rest = array[np.isfinite(array)]
    span = f"{number(rest.min())} to {number(rest.max())}" if rest.size else " "
    return [", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count), span]


def heat_map(array: np.ndarray, most: int) -> list[list[str]]:
    """The colours of at most so many evenly spaced elements. The last axis runs across."""
    matrix = array.reshape(-1, array.shape[-1])
    sides = [min(n, LONGEST_SIDE) for n in matrix.shape]
    while math.prod(sides) > most:
        sides[sides.index(max(sides))] -= 1
    rows, columns = (np.arange(k) * (n - 1) // max(k - 1, 1) for n, k in zip(matrix.shape, sides))
    sample = matrix[rows[:, None], columns].astype(float).ravel()
    colours = signed(np.sign(sample) * np.sqrt(abs(sample) / extent(sample)))  # so faint ones show
    return [colours[k : k + len(columns)] for k in range(0, len(colours), len(columns))]


def extent(array: np.ndarray) -> float:
    """What to divide by, to bring the finite elements between −1 and 1."""
    return float(np.abs(array[np.isfinite(array)]).max(initial=0)) or 1.0


def largest(gradient: np.ndarray) -> float:
    """Its largest |element| as printed, so that 0.99999… is shaded like the 1 that is shown."""
    return float(number(np.abs(gradient).max(initial=0), 4 if gradient.size == 1 else 3))


def bands(sizes: list[float]) -> list[float]:
    """Where each of the SHADES begins, to cover these sizes evenly on a logarithmic scale."""
    sizes = [size for size in sizes if ROUNDING < size < math.inf] or [1.0]
    powers = range(math.floor(math.log10(min(sizes))), math.floor(math.log10(max(sizes))) + 1)
    digits = (1, 3) if 2 * len(powers) <= len(SHADES) else (1,)
    stride = math.ceil(len(powers) / len(SHADES))
    edges = [float(f"{digit}e{power}") for power in powers[::stride] for digit in digits]
    return [edge for edge in edges if edge <= max(sizes)]
