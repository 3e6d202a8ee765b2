"""A graph as Graphviz draws it: a table for each node, a cluster for each box, and the arrows."""

from bisect import bisect_right
from dataclasses import dataclass

import graphviz

from . import arrays, colours
from .colours import ALARM, BLACK, BLUE, FAINT, GREY, ORANGE, PALE_PURPLE, PLAIN, PURPLE, SHADES
from .markup import SANS, SIGN_LEGEND, cell, escape, monospaced, table, text
from .nodes import Box, Node
from .rendering import Drawing

DIRECTIONS = {"down": "TB", "right": "LR"}
FRAME = {"border": 1, "color": GREY}
GRADIENT_FRAME = {"border": 2, "color": PURPLE, "style": "dashed"}
BOX = {"style": "rounded,filled", "color": "#c3cad1", "labeljust": "l", "fontsize": "11"}
BOX_FILLS = ("#fafafa", "#eef2f6")
MOST_ACROSS = 14  # nodes that fit across a slide; a longer overview flows down the page
WIDEST_IN_A_PAIR, HEAT_MAP_SIDE = 10, 64  # in characters, and in points
# Steering long arrows around nodes can take minutes. Past this much of it, they are drawn straight.
MOST_DETOURS = 800
HASTY = {"splines": "line", "outputorder": "edgesfirst", "nslimit": "1", "mclimit": "0.1"}

View = tuple[list[list[str]], list[str]]  # an array's heat map, if it has one, and lines of text


@dataclass
class Picture:
    """The nodes of one graph, which share a scale of shades and a form."""

    nodes: list[Node]
    direction: str
    is_overview: bool = False  # of a large net: all arrays are heat maps
    is_stepped: bool = False  # the gradients are yet to arrive, along arrows long enough to see

    def __post_init__(self) -> None:
        if self.direction not in DIRECTIONS:
            raise ValueError(f"direction is 'down' or 'right', not {self.direction!r}")
        shown = [part for node in self.nodes for part in (node, *node.parameters)]
        self.ids = {node: f"n{k}" for k, node in enumerate(self.nodes)}
        self.bands = arrays.bands([arrays.largest(x.grads[-1]) for x in shown if x.grads])
        self.views = {node: self._views(node) for node in shown}
        self.labels = {x: self.label(x, 0 if self.is_stepped else len(x.grads)) for x in self.nodes}

    def _views(self, node: Node) -> list[View]:
        """Its value, then its gradient after each share."""
        if node.value is None:
            return []
        every = [node.value, *node.grads]
        if node.value.size <= 2 or (arrays.is_small(node.value) and not self.is_overview):
            return [([], lines) for lines in arrays.printed(*every)]
        # Squares take most of Graphviz's time, but a graph that fits a slide shows 16 × 16 whole.
        squares = 256 if len(self.nodes) <= MOST_ACROSS else max(700 // len(self.nodes), 16)
        return [(arrays.heat_map(x, squares), arrays.summary(x)) for x in every]

    def legend(self) -> list[tuple[str, str]]:
        legend = []
        if any(node.grads for node in self.nodes):
            names = [f"≥ {arrays.number(edge)}" for edge in self.bands]
            legend += [("≈ 0", "white"), *zip(names, SHADES)]
        if any(node.has_nan() for node in self.nodes):
            legend.append(("NaN, inf", ALARM))
        if any(heat_map for views in self.views.values() for heat_map, _ in views):
            legend += [("heat maps:", "white"), *SIGN_LEGEND]
        if any(node.is_gradient for node in self.nodes):
            legend.append(("dashed: the nodes of a gradient", PALE_PURPLE))
        return legend

    def shade(self, node: Node, shares: int) -> tuple[str, str]:
        """The fill and the ink of a node's heading, once that many shares have arrived."""
        fill = PALE_PURPLE if node.is_gradient else PLAIN
        if node.has_nan(shares):
            fill = ALARM
        elif shares:
            band = bisect_right(self.bands, arrays.largest(node.grads[shares - 1]))
            fill = ("white", *SHADES)[band]
        return fill, colours.ink_on(fill)

    def label(self, node: Node, shares: int) -> str:
        """Name, op and shape above; the value and the gradient below; then a layer's weights."""
        is_slim = self.is_overview and self.direction == "right"
        rows = self._rows(node, shares, is_slim)
        for parameter in node.parameters:
            rows += self._rows(parameter, len(parameter.grads), is_slim=False, is_part=True)
        frame = GRADIENT_FRAME if node.is_gradient else FRAME
        return f"<{table(rows, bgcolor='white', cellpadding=0, **frame)}>"

    def _rows(self, node: Node, shares: int, is_slim: bool, is_part: bool = False) -> list[str]:
        (fill, ink), views = self.shade(node, shares), self.views[node]
        title = text(node.name or node.op, ink, 11 if is_part else 13, is_bold=True)
        details = [node.op] if node.name and not is_part else []
        if node.shape or self.direction == "down" or not views:
            details.append(str(node.shape or "scalar"))
        if is_slim:
            heading = table([cell(title), *(cell(text(x, ink, 12)) for x in details)])
        else:
            beside = cell(text("  ".join(details), ink, 11), align="right")
            heading = table([cell(title, align="left") + beside], cellpadding=3)
        rows = [cell(heading, bgcolor=fill, cellpadding=1)]
        if not views:
            return rows
        blocks, (heat_map, lines) = [_block("value", views[0], BLACK)], views[0]
        if node.grads:  # it gets the room that it will ever need, so no node moves between frames
            room = max(len(line) for _, later in views[1:] for line in later)
            blocks.append(_block("grad", views[shares], BLUE, room, is_blank=not shares))
        if heat_map:
            is_stacked = is_slim and not node.parameters
        else:
            is_stacked = self.direction == "right" or len(lines[0]) > WIDEST_IN_A_PAIR
        return [*rows, cell(table(blocks if is_stacked else ["".join(blocks)], cellpadding=3))]

    def draw(self, caption: str = "", lit: tuple[Node, int] | None = None) -> Drawing:
        """A share is going back along the arrow `lit`, given as (its node, which input)."""
        font = {"fontname": SANS, "fontcolor": FAINT}
        drawing = Drawing(
            graph_attr=font
            | {"rankdir": DIRECTIONS[self.direction], "label": caption, "pad": "0.15"},
            node_attr=font | {"shape": "none", "margin": "0.04", "width": "0", "height": "0"},
            edge_attr=font | {"color": FAINT, "arrowsize": "0.7", "fontsize": "10"},
        )
        drawing.graph_attr.update(ranksep="0.4" if self.is_stepped else "0.2", nodesep="0.2")
        self._add_nodes(drawing, self.nodes)
        is_tangled = _detours(self.nodes) > MOST_DETOURS
        numbering = "headlabel" if is_tangled else "label"  # a label takes a row of its own
        for node in self.nodes:
            for k, source in enumerate(node.inputs):
                style = {"color": PURPLE} if node.is_gradient else {}
                if node.is_ordered:
                    style[numbering] = f" {k + 1}"
                if self.is_overview and k and source.op in ("input", "target") and not node.boxes:
                    style["minlen"] = "0"  # beside its loss, and not in a row of its own
                if (node, k) == lit:
                    style |= {"color": ORANGE, "penwidth": "3", "dir": "back"}
                    drawing.node(self.ids[source], style="filled", fillcolor=ORANGE)
                drawing.edge(self.ids[source], self.ids[node], id=f"{self.ids[node]}-{k}", **style)
        drawing.graph_attr.update(HASTY if is_tangled else {})
        return drawing

    def _add_nodes(self, graph: graphviz.Digraph, nodes: list[Node], depth: int = 0) -> None:
        inner: dict[Box, list[Node]] = {}
        for node in nodes:
            if len(node.boxes) > depth:
                inner.setdefault(node.boxes[depth], []).append(node)
            elif node.shape is None:
                graph.node(self.ids[node], node.name, shape="box", style="dashed", margin="0.2,0.1")
            else:
                graph.node(self.ids[node], self.labels[node], id=self.ids[node])
        for box, inside in inner.items():
            with graph.subgraph(name=f"cluster_{self.ids[inside[0]]}_{depth}") as cluster:
                space = "  " if len(inside) > 1 else "<br/>"  # a lone node's arrow needs the room
                title = space.join(escape(x) for x in (box.place, box.title) if x)
                cluster.attr(label=f"<{title}>", fillcolor=BOX_FILLS[depth % 2], **BOX)
                self._add_nodes(cluster, inside, depth + 1)


def _block(title: str, view: View, ink: str, room: int = 0, is_blank: bool = False) -> str:
    anchor = {"target": title, "tooltip": title}  # an <a> in the SVG, for the stepper's script
    heat_map, lines = view
    lines = [("" if is_blank else line).ljust(room) for line in lines]
    numbers = cell(monospaced(lines, ink, 10 if heat_map else 12), align="left", **anchor)
    if not heat_map:
        return cell(text(title, ink, 10), align="right") + numbers
    height, width = (min(HEAT_MAP_SIDE // n, 12) for n in (len(heat_map), len(heat_map[0])))
    square = cell("", width=width, height=height, bgcolor="white" if is_blank else "{}")
    squares = table(["".join(map(square.format, row)) for row in heat_map], cellpadding=0)
    rows = [cell(text(title, ink, 10)), cell(squares, **anchor), numbers]
    return cell(table(rows, cellpadding=0))


def _detours(nodes: list[Node]) -> int:
    """How many rows of nodes the arrows pass on their way, all told."""
    row = dict.fromkeys(nodes, 0)  # counted from the outputs
    for node in reversed(nodes):
        for source in node.inputs:
            row[source] = max(row[source], row[node] + 1)
    return sum(row[source] - row[node] - 1 for node in nodes for source in node.inputs)
