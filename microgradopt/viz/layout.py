"""Nodes, boxes and arrows, put together as a Graphviz graph."""

import graphviz

from .colours import FAINT, ORANGE, PURPLE
from .labels import SANS, Labels, escape
from .nodes import Box, Node
from .rendering import Drawing

DIRECTIONS = {"down": "TB", "right": "LR"}
BOX = {"style": "rounded,filled", "color": "#c3cad1", "labeljust": "l", "fontsize": "11"}
BOX_FILLS = ("#fafafa", "#eef2f6")
# Steering long arrows around nodes can take minutes. Past this much of it, they are drawn straight.
MOST_DETOURS = 800
HASTY = {"splines": "line", "outputorder": "edgesfirst", "nslimit": "1", "mclimit": "0.1"}


def lay_out(
    labels: Labels, shown: dict[Node, str], footer: str, lit: tuple[Node, int] | None = None
) -> Drawing:
    """A gradient is going back along the arrow `lit`, given as (its node, which input)."""
    if labels.direction not in DIRECTIONS:
        raise ValueError(f"direction is 'down' or 'right', not {labels.direction!r}")
    nodes = labels.nodes
    font = {"fontname": SANS, "fontcolor": FAINT}
    drawing = Drawing(
        graph_attr=font | {"ranksep": "0.2", "nodesep": "0.2", "pad": "0.15"},
        node_attr=font | {"shape": "none", "margin": "0.04", "width": "0", "height": "0"},
        edge_attr=font | {"color": FAINT, "arrowsize": "0.7", "fontsize": "10"},
    )
    ids = {node: f"n{position}" for position, node in enumerate(nodes)}
    reached = lit[0].inputs[lit[1]] if lit else None

    def fill(graph: graphviz.Digraph, members: list[Node], depth: int) -> None:
        inner: dict[Box, list[Node]] = {}
        for node in members:
            if len(node.boxes) > depth:
                inner.setdefault(node.boxes[depth], []).append(node)
            elif node.shape is None:
                graph.node(ids[node], node.name, shape="box", style="dashed", margin="0.2,0.1")
            else:
                glow = {"style": "filled", "fillcolor": ORANGE} if node is reached else {}
                graph.node(ids[node], shown[node], id=ids[node], **glow)
        for box, inside in inner.items():
            with graph.subgraph(name=f"cluster_{ids[inside[0]]}_{depth}") as cluster:
                space = "  " if len(inside) > 1 else "<br/>"  # a lone node's arrow needs the room
                title = space.join(escape(x) for x in (box.place, box.title) if x)
                paper = BOX_FILLS[depth % 2]
                cluster.attr(label=f"<{title}>", labelloc="t", fillcolor=paper, **BOX)
                fill(cluster, inside, depth + 1)

    fill(drawing, nodes, 0)
    is_tangled = _detours(nodes) > MOST_DETOURS
    drawing.graph_attr.update(HASTY if is_tangled else {})
    numbering = "headlabel" if is_tangled else "label"  # a label takes a row of its own
    for node in nodes:
        for k, source in enumerate(node.inputs):
            style = {numbering: f" {k + 1}"} if node.is_ordered else {}
            if labels.is_overview and k and source.op in ("input", "target") and not node.boxes:
                style["minlen"] = "0"  # beside its loss, and not in a row of its own
            if (node, k) == lit:
                style |= {"color": ORANGE, "penwidth": "3", "dir": "back"}
            elif node.is_gradient:
                style |= {"color": PURPLE}
            drawing.edge(ids[source], ids[node], id=f"{ids[node]}-{k}", **style)
    drawing.graph_attr.update(rankdir=DIRECTIONS[labels.direction], label=footer)
    return drawing


def _detours(nodes: list[Node]) -> int:
    """How many rows of nodes the arrows pass on their way, all told."""
    row = dict.fromkeys(nodes, 0)  # counted from the outputs
    for node in reversed(nodes):
        for source in node.inputs:
            row[source] = max(row[source], row[node] + 1)
    return sum(row[source] - row[node] - 1 for node in nodes for source in node.inputs)
