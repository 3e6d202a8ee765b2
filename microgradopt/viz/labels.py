"""How a node looks: a table, in the markup of Graphviz's HTML-like labels.

All text enters the markup through `escape`.
"""

import html
import textwrap
import unicodedata
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from . import arrays
from .colours import ALARM, BLACK, BLUE, GREY, PALE_PURPLE, PLAIN, PURPLE, ink_on, signed
from .nodes import Node

SANS = "Helvetica,Arial,DejaVu Sans,sans-serif"
MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
FRAME = {"border": 1, "color": GREY}
GRADIENT_FRAME = {"border": 2, "color": PURPLE, "style": "dashed"}
LONGEST_LINE, LONGEST_NAME, WIDEST_IN_A_PAIR = 60, 300, 10  # in characters
HEAT_MAP_POINTS = 64
SIGN_LEGEND = list(zip(("negative", "positive"), signed(np.array([-0.6, 0.6]))))


@lru_cache(256)  # most nodes repeat an op and a shape
def escape(text: str) -> str:
    """Markup that shows the text as typed. Characters that XML cannot hold are spelled out."""
    text = text if len(text) <= LONGEST_NAME else text[:LONGEST_NAME] + "…"
    text = "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text
    )
    lines = textwrap.wrap(text, LONGEST_LINE, drop_whitespace=False) or [" "]
    # Graphviz reads \N, \G and the like as the names of things, even within markup.
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)


class View(NamedTuple):
    """An array as it is shown."""

    heat_map: list[list[str]]  # no rows if the array is printed whole
    lines: list[str]


class Labels:
    """The labels of one picture's nodes, which share a scale of shades and a form."""

    def __init__(self, nodes: list[Node], direction: str, is_overview: bool = False) -> None:
        self.nodes, self.direction, self.is_overview = nodes, direction, is_overview
        parts = [*nodes, *(p for node in nodes for p in _parameters(node))]
        self.scale = arrays.Scale(g for node in parts for g in node.grads[-1:])
        self.views = {node: self._views(node) for node in parts}

    def _views(self, node: Node) -> list[View]:
        """Its value, then each of its gradients."""
        if node.value is None:
            return []
        every = [node.value, *node.grads]
        if node.value.size <= 2 or (arrays.is_small(node.value) and not self.is_overview):
            return [View([], lines) for lines in arrays.printed(*every)]
        side = 16 if len(self.nodes) <= 50 else 6  # many fine maps would make a slow picture
        return [View(arrays.heat_map(x, side), arrays.summary(x)) for x in every]

    def legend(self) -> list[tuple[str, str]]:
        legend = self.scale.legend() if any(node.grads for node in self.nodes) else []
        if any(node.has_nan() for node in self.nodes):
            legend.append(("NaN, inf", ALARM))
        if any(view.heat_map for views in self.views.values() for view in views):
            legend += [("heat maps:", ""), *SIGN_LEGEND]
        if any(node.is_gradient for node in self.nodes):
            legend += [("", ""), ("dashed: the nodes of a gradient", PALE_PURPLE)]
        return legend

    def shade(self, node: Node, shares: int) -> tuple[str, str]:
        """The fill and the ink of a node's heading, once that many shares have arrived."""
        fill = PALE_PURPLE if node.is_gradient else PLAIN
        fill = self.scale.shade(node.grads[shares - 1]) if shares else fill
        fill = ALARM if node.has_nan(shares) else fill
        return fill, ink_on(fill)

    def label(self, node: Node, shares: int) -> str:
        """Name, op and shape above; the value and the gradient below; then a layer's weights."""
        rows = self._rows(node, shares)
        for p in _parameters(node):
            rows += self._rows(p, len(p.grads), is_part=True)
        frame = GRADIENT_FRAME if node.is_gradient else FRAME
        return f"<{table(rows, bgcolor='white', cellpadding=0, **frame)}>"

    def _rows(self, node: Node, shares: int, is_part: bool = False) -> list[str]:
        (fill, ink), views = self.shade(node, shares), self.views[node]
        is_narrow = self.direction == "right"
        title = text(f"<b>{escape(node.name or node.op)}</b>", ink, 11 if is_part else 13)
        details = [node.op] if node.name and not is_part else []
        if node.shape or not (is_narrow and views):
            details.append(str(node.shape or "scalar"))
        if self.is_overview and is_narrow and not is_part:
            lines = [title, *(text(escape(x), ink, 12) for x in details)]
            heading = table([cell(line) for line in lines], cellpadding=1)
        else:
            beside = cell(text(escape("  ".join(details)), ink, 11), align="right")
            heading = table([cell(title, align="left") + beside], cellpadding=3)
        rows = [cell(heading, bgcolor=fill, cellpadding=1)]
        if not views:
            return rows
        blocks = [_block("value", views[0], BLACK)]
        if node.grads:  # it gets the room that it will ever need, so no node moves between frames
            room = max(len(line) for view in views[1:] for line in view.lines)
            blocks.append(_block("grad", views[shares], BLUE, room, is_blank=not shares))
        if views[0].heat_map:
            is_stacked = is_narrow and self.is_overview and not (is_part or _parameters(node))
        else:
            is_stacked = is_narrow or len(views[0].lines[0]) > WIDEST_IN_A_PAIR
        return [*rows, cell(table(blocks if is_stacked else ["".join(blocks)], cellpadding=3))]


def _block(title: str, view: View, ink: str, room: int = 0, is_blank: bool = False) -> str:
    # These become an <a> in the SVG, which the stepper's script looks for.
    anchored = partial(cell, target=title, tooltip=title)
    grid, lines = view.heat_map, [("" if is_blank else line).ljust(room) for line in view.lines]
    numbers = anchored(text_lines(lines, ink, 10 if grid else 12), align="left")
    if not grid:
        return cell(text(title, ink, 10), align="right") + numbers
    height, width = (min(HEAT_MAP_POINTS // n, 12) for n in (len(grid), len(grid[0])))
    square = partial(cell, "", width=width, height=height)
    squares = ["".join(square(bgcolor="white" if is_blank else x) for x in row) for row in grid]
    rows = [cell(text(title, ink, 10)), anchored(table(squares, cellpadding=0)), numbers]
    return cell(table(rows, cellpadding=0))


def _parameters(node: Node) -> list[Node]:
    return [p for p in node.inside if p.op == "parameter"]


def footer(notes: list[str], legend: list[tuple[str, str]]) -> str:
    """Lines of explanation, over a strip of colours."""
    rows = [cell(" ")] + [cell(text(escape(note), BLACK, 12)) for note in notes]
    swatches = [
        cell(text(name, ink_on(fill), 11), bgcolor=fill, border=1)
        if fill
        else cell(text(f"   {name}", BLACK, 11))
        for name, fill in legend
    ]
    if swatches:
        rows.append(cell(table(["".join(swatches)], color=GREY, cellpadding=3)))
    return f"<{table(rows)}>"


def text(markup: str, colour: str, size: int, face: str = SANS) -> str:
    return f'<font face="{face}" color="{colour}" point-size="{size}">{markup}</font>'


def text_lines(lines: list[str], colour: str, size: int) -> str:
    return text("".join(f'{line}<br align="left"/>' for line in lines), colour, size, MONO)


def _tag(name: str, contents: str, **attributes: object) -> str:
    listed = "".join(f' {key}="{value}"' for key, value in attributes.items())
    return f"<{name}{listed}>{contents}</{name}>"


cell = partial(_tag, "td")


def table(rows: list[str], border: object = 0, **attributes: object) -> str:
    contents = "".join(f"<tr>{row}</tr>" for row in rows)
    return _tag("table", contents, border=border, cellborder=0, cellspacing=0, **attributes)
