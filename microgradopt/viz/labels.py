"""How a node looks: a table, in the markup of Graphviz's HTML-like labels.

All text enters the markup through `escape`.
"""

import html
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from . import arrays
from .boxes import has_nan
from .nodes import Node

SANS = "Helvetica,Arial,DejaVu Sans,sans-serif"
MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
INK, FAINT, LINE, PLAIN = "#1b1b1b", "#666666", "#8a949e", "#ececec"
GRADIENT_INK, SPOTLIGHT, BACKWARD, BACKWARD_FILL = "#08519c", "#e69f00", "#7b3fb5", "#eadcf8"
NEED_WHITE_TEXT = (*arrays.SHADES[-2:], arrays.ALARM)
LONGEST_LINE, LONGEST_NAME, WIDEST_IN_A_PAIR = 60, 300, 10  # in characters
HEAT_MAP_POINTS = 64
SIGN_LEGEND = list(zip(("negative", "positive"), arrays.colours(np.array([-0.6, 0.6]))))


def escape(text: str) -> str:
    """Markup that shows the text as typed. Characters that XML cannot hold are spelled out."""
    text = text if len(text) <= LONGEST_NAME else text[:LONGEST_NAME] + "…"
    text = "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text
    )
    lines = textwrap.wrap(text, LONGEST_LINE, drop_whitespace=False) or [" "]
    # Graphviz reads \N, \G and the like as the names of things, even within markup.
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)


@dataclass
class Style:
    """What the nodes of one picture have in common."""

    nodes: list[Node]
    is_overview: bool = False  # a heat map for all but the smallest arrays
    is_narrow: bool = False  # the gradient goes under the value, for a graph that flows right
    # Each gradient as it grows. Room is kept for them all, so that no node moves between frames.
    totals: Mapping[Node, Sequence[np.ndarray]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.parts = [*self.nodes, *(p for node in self.nodes for p in _parameters(node))]
        self.scale = arrays.Scale(x.grad for x in self.parts if x.grad is not None)
        self.side = 16 if len(self.nodes) <= 50 else 6  # many fine maps would make a slow picture

    def legend(self) -> list[tuple[str, str]]:
        nodes = self.parts
        legend = self.scale.legend() if any(x.grad is not None for x in nodes) else []
        if any(map(has_nan, self.nodes)):
            legend.append(("NaN, inf", arrays.ALARM))
        if any(x.value is not None and self.is_mapped(x.value) for x in nodes):
            legend += [("heat maps:", ""), *SIGN_LEGEND]
        if any(x.is_gradient for x in nodes):
            legend += [("", ""), ("dashed: the nodes of a gradient", BACKWARD_FILL)]
        return legend

    def is_mapped(self, array: np.ndarray) -> bool:
        return array.size > 2 if self.is_overview else not arrays.is_small(array)

    def view(self, node: Node, array: np.ndarray) -> tuple[list[list[str]], list[str]]:
        """A node's value or gradient: the colours of its heat map, if any, and its text."""
        if self.is_mapped(array):
            return arrays.heat_map(array, self.side), arrays.summary(array)
        others = [x for x in (node.value, node.grad) if x is not None]
        return [], arrays.printed(array, [*others, *self.totals.get(node, ())])

    def shade(self, node: Node, grad: np.ndarray | None) -> tuple[str, str]:
        """The fill and the ink of a node's heading."""
        fill = BACKWARD_FILL if node.is_gradient else PLAIN
        if grad is not None:
            fill = self.scale.shade(grad)
        if has_nan(node if node.inside else replace(node, grad=grad)):
            fill = arrays.ALARM
        return fill, "white" if fill in NEED_WHITE_TEXT else INK

    def label(self, node: Node, grad: np.ndarray | None) -> str:
        """Name, op and shape above; the value, and the gradient so far, below."""
        rows = self._rows(node, grad)
        for p in _parameters(node):
            rows += self._rows(p, p.grad, is_part=True)
        frame: dict[str, object] = {"border": 1, "color": LINE}
        if node.is_gradient:
            frame = {"border": 2, "color": BACKWARD, "style": "dashed"}
        return f"<{table(rows, bgcolor='white', cellpadding=0, **frame)}>"

    def _rows(self, node: Node, grad: np.ndarray | None, is_part: bool = False) -> list[str]:
        fill, ink = self.shade(node, grad)
        title = text(f"<b>{escape(node.name or node.op)}</b>", ink, 11 if is_part else 13)
        details = [node.op] if node.name and not is_part else []
        if node.shape or not (self.is_narrow and node.value is not None):
            details.append(str(node.shape or "scalar"))
        if self.is_overview and not is_part:
            parts = [title, *(text(escape(x), ink, 12) for x in details)]
            heading = table([cell(x) for x in parts], cellpadding=1)
        else:
            beside = cell(text(escape("  ".join(details)), ink, 11), align="right")
            heading = table([cell(title, align="left") + beside], cellpadding=3)
        rows = [cell(heading, bgcolor=fill, cellpadding=1)]
        if node.value is None:
            return rows
        blocks = [self._block(node, "value", node.value)]
        if node.grad is not None:
            blocks.append(
                self._block(node, "grad", node.grad if grad is None else grad, grad is None)
            )
        if self.is_mapped(node.value):
            is_stacked = self.is_narrow and self.is_overview and not (is_part or _parameters(node))
        else:
            is_stacked = self.is_narrow or len(self.view(node, node.value)[1][0]) > WIDEST_IN_A_PAIR
        return [*rows, cell(table(blocks if is_stacked else ["".join(blocks)], cellpadding=2))]

    def _block(self, node: Node, title: str, array: np.ndarray, is_blank: bool = False) -> str:
        """The stepper's script finds a block by its tooltip."""
        ink = INK if title == "value" else GRADIENT_INK
        grid, lines = self.view(node, array)
        later = (line for g in self.totals.get(node, ()) for line in self.view(node, g)[1])
        widest = max(map(len, [*lines, *later]))
        lines = [("" if is_blank else line).ljust(widest) for line in lines]
        numbers = text_lines(lines, ink, 10 if grid else 12)
        if not grid:
            return cell(text(title, ink, 10), align="right") + cell(
                numbers, align="left", tooltip=title
            )
        height, width = (min(HEAT_MAP_POINTS // n, 12) for n in (len(grid), len(grid[0])))
        square = partial(cell, "", width=width, height=height)
        squares = ["".join(square(bgcolor="white" if is_blank else x) for x in row) for row in grid]
        rows = [cell(text(title, ink, 10)), cell(table(squares, cellpadding=0), tooltip=title)]
        return cell(table([*rows, cell(numbers, tooltip=title)], cellpadding=0), colspan=2)


def _parameters(node: Node) -> list[Node]:
    return [p for p in node.inside if p.op == "parameter"]


def footer(notes: list[str], legend: list[tuple[str, str]]) -> str:
    """Lines of explanation, over a strip of colours."""
    rows = [cell(" ")] + [cell(text(escape(note), INK, 12)) for note in notes]
    swatches = [
        cell(text(name, "white" if fill in NEED_WHITE_TEXT else INK, 11), bgcolor=fill, border=1)
        if fill
        else cell(text(f"   {name}", INK, 11))
        for name, fill in legend
    ]
    if swatches:
        rows.append(cell(table(["".join(swatches)], color=LINE, cellpadding=3)))
    return f"<{table(rows)}>"


def text(markup: str, colour: str, size: int, face: str = SANS) -> str:
    return f'<font face="{face}" color="{colour}" point-size="{size}">{markup}</font>'


def text_lines(lines: list[str], colour: str, size: int) -> str:
    return text("".join(f'{line}<br align="left"/>' for line in lines), colour, size, MONO)


def cell(contents: str, **attributes: object) -> str:
    return _tag("td", contents, attributes)


def table(rows: list[str], **attributes: object) -> str:
    contents = "".join(f"<tr>{row}</tr>" for row in rows)
    return _tag("table", contents, {"border": 0, "cellborder": 0, "cellspacing": 0} | attributes)


def _tag(name: str, contents: str, attributes: dict[str, object]) -> str:
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{contents}</{name}>"
