"""How a node looks: its numbers as text, its colour, and the table that holds them.

The markup is that of Graphviz's HTML-like labels. All text enters it through `escape`.
"""

import html
import math
import textwrap
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable

import numpy as np

from ..engine.ops import Array
from .boxes import has_nan
from .nodes import Node

SANS = "Helvetica,Arial,DejaVu Sans,sans-serif"
MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
INK, FAINT, LINE, PLAIN = "#1b1b1b", "#666666", "#8a949e", "#ececec"
GRADIENT_INK, ALARM, SPOTLIGHT = "#08519c", "#c83c00", "#e69f00"
# ColorBrewer's YlGnBu. Each is darker than the last, so the order needs no sense of hue.
SHADES = ("#ffffcc", "#c7e9b4", "#7fcdbb", "#41b6c4", "#2c7fb8", "#253494")
NEED_WHITE_TEXT = (*SHADES[-2:], ALARM)
MOST_ROWS = MOST_COLUMNS = 6  # a larger array is summarised
LONGEST_LINE, LONGEST_NAME, WIDEST_PAIR = 60, 300, 20  # in characters


def escape(text: str) -> str:
    """Markup that shows the text as typed. Characters that XML cannot hold are spelled out."""
    text = text if len(text) <= LONGEST_NAME else text[:LONGEST_NAME] + "…"
    text = "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text
    )
    lines = textwrap.wrap(text, LONGEST_LINE, drop_whitespace=False) or [" "]
    # Graphviz reads \N, \G and the like as the names of things, even within markup.
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)


def number(x: Array, digits: int = 3) -> str:
    x = np.asarray(x).item()
    if not isinstance(x, float):
        return str(x)
    if math.isnan(x):
        return "NaN"
    if 10 ** (digits - 1) <= abs(x) < 1e6:
        return f"{x:.0f}"
    return f"{x + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def array_lines(values: Array, aligned_with: Iterable[Array] = ()) -> list[str]:
    """A small array whole, in aligned columns; a large one by its range, mean and NaNs.

    >>> array_lines([[1.0, -0.25], [10.0, 3.14159]])
    [' 1  -0.25', '10   3.14']
    """
    array = np.asarray(values)
    if array.size <= 1:
        return [number(array, 4) if array.size else "empty"]
    rows = array.reshape(-1, array.shape[-1])
    if array.ndim == 1 and MOST_COLUMNS < array.size <= 2 * MOST_COLUMNS:
        return textwrap.wrap("  ".join(map(number, array)), 40, break_on_hyphens=False)
    if len(rows) <= MOST_ROWS and rows.shape[1] <= MOST_COLUMNS:
        every_row = [row for x in (rows, *aligned_with) for row in np.reshape(x, rows.shape)]
        widths = [max(len(number(x)) for x in column) for column in zip(*every_row)]
        return ["  ".join(number(x).rjust(n) for x, n in zip(row, widths)) for row in rows]

    finite = array[np.isfinite(array)].astype(float)
    counts = {"NaN": np.isnan(array).sum(), "inf": np.isinf(array).sum()}
    lines = [f"{count:,} {kind}" for kind, count in counts.items() if count]
    if finite.size:
        mean = np.sum(finite / finite.size)  # divided first, so that the sum cannot overflow
        lines = [
            f"{number(finite.min())} to {number(finite.max())}",
            f"mean {number(mean)}",
            *lines,
        ]
    return lines


def largest(values: Array) -> float:
    """The size of a gradient: its largest element, without the sign."""
    return float(np.max(np.abs(values), initial=0))


class Scale:
    """A shade for each band of gradient sizes. The bands are even on a logarithmic scale."""

    def __init__(self, gradients: Iterable[Array]) -> None:
        sizes = [size for g in gradients if 1e-300 < (size := largest(g)) < math.inf] or [1.0]
        low, high = (math.floor(math.log10(size)) for size in (min(sizes), max(sizes)))
        if 2 * (high - low + 1) <= len(SHADES):
            edges = [float(f"{k}e{power}") for power in range(low, high + 1) for k in (1, 3)]
        else:
            step = math.ceil((high - low + 1) / len(SHADES))
            edges = [float(f"1e{power}") for power in range(low, high + 1, step)]
        self.edges = [edge for edge in edges if edge <= max(sizes)] or edges
        self.shades = SHADES[: len(self.edges)]

    def shade(self, gradient: Array) -> str:
        size = largest(gradient)
        return self.shades[max(bisect_right(self.edges, size) - 1, 0)] if size else "white"

    def legend(self) -> list[tuple[str, str]]:
        bands = [(f"≥ {number(edge)}", shade) for edge, shade in zip(self.edges, self.shades)]
        return [("0", "white"), *bands, ("NaN, inf", ALARM)]


def node_label(node: Node, scale: Scale, has_arrived: bool = True) -> str:
    """Name, op and shape above; value and gradient below.

    A gradient that has not arrived leaves its space blank, so that all frames have one layout.
    """
    fill = SHADES[2] if node.is_gradient else PLAIN
    if node.grad is not None and has_arrived:
        fill = scale.shade(node.grad)
    if has_nan(node) and (has_arrived or np.isnan(node.value).any()):
        fill = ALARM
    ink = "white" if fill in NEED_WHITE_TEXT else INK
    rows = [_cell(_heading(node, ink), bgcolor=fill)]
    if node.value is not None:
        rows.append(_cell(_numbers(node, has_arrived)))
    for p in node.inside:
        if p.op == "parameter":
            size = "" if p.grad is None else f", largest grad {number(largest(p.grad))}"
            line = _text(escape(f"{p.name} {p.shape}{size}"), FAINT, 10)
            rows.append(_cell(line, cellpadding=2, align="left"))
    border = ALARM if fill == ALARM else LINE
    return f"<{_table(rows, border=1, color=border, bgcolor='white', cellpadding=0)}>"


def _heading(node: Node, ink: str) -> str:
    cells = [_cell(_text(f"<b>{escape(node.name or node.op)}</b>", ink), align="left")]
    details = f"{node.op}  " if node.name else ""
    details += str(node.shape or "scalar")
    cells.append(_cell(_text(escape(details), ink, 11), align="right"))
    return _table(["".join(cells)], cellpadding=4)


def _numbers(node: Node, has_arrived: bool) -> str:
    """Value and gradient side by side or, if that would be wide, one above the other."""
    arrays = [node.value] if node.grad is None else [node.value, node.grad]
    blocks = [array_lines(x) for x in arrays]
    is_wide = sum(max(map(len, lines)) for lines in blocks) > WIDEST_PAIR
    if is_wide:
        blocks = [array_lines(x, aligned_with=arrays) for x in arrays]
    if not has_arrived:
        blocks[1] = [" " * len(line) for line in blocks[1]]
    cells = [
        _cell(_text(title, ink, 10), align="right") + _cell(_lines(lines, ink), align="left")
        for title, ink, lines in zip(("value", "grad"), (INK, GRADIENT_INK), blocks)
    ]
    return _table(cells if is_wide else ["".join(cells)], cellpadding=3)


def footer(notes: list[str], legend: list[tuple[str, str]]) -> str:
    """Lines of explanation, over a strip of colours."""
    rows = [_cell(" ")] + [_cell(_text(escape(note), INK, 11)) for note in notes]
    if legend:
        swatches = [
            _cell(_text(text, "white" if fill in NEED_WHITE_TEXT else INK, 10), bgcolor=fill)
            for text, fill in legend
        ]
        rows.append(_cell(_table(["".join(swatches)], cellborder=1, color=LINE, cellpadding=4)))
    return f"<{_table(rows)}>"


def _text(markup: str, colour: str, size: int = 12, face: str = SANS) -> str:
    return f'<font face="{face}" color="{colour}" point-size="{size}">{markup}</font>'


def _lines(lines: list[str], colour: str) -> str:
    return _text("".join(f'{line}<br align="left"/>' for line in lines), colour, 12, MONO)


def _tag(name: str, contents: str, attributes: dict[str, object]) -> str:
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{contents}</{name}>"


def _cell(contents: str, **attributes: object) -> str:
    return _tag("td", contents, attributes)


def _table(rows: list[str], **attributes: object) -> str:
    contents = "".join(f"<tr>{row}</tr>" for row in rows)
    return _tag("table", contents, {"border": 0, "cellborder": 0, "cellspacing": 0} | attributes)
