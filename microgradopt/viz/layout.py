"""Nodes, boxes and arrows, put together as a Graphviz graph."""

from collections.abc import Collection

import graphviz

from . import labels
from .boxes import has_nan, kind_of
from .nodes import Box, Node
from .rendering import Drawing

DIRECTIONS = {"down": "TB", "right": "LR"}
BOX_FILLS = ("#fafafa", "#eef2f6")
# Steering long arrows around nodes can take minutes. Past this much of it, they are drawn straight.
MOST_DETOURS = 800
HASTY = {"splines": "line", "outputorder": "edgesfirst", "nslimit": "1", "mclimit": "0.1"}


def lay_out(
    nodes: list[Node],
    notes: list[str],
    direction: str,
    lit: Node | None = None,
    waiting: Collection[Node] = (),
) -> Drawing:
    """In a frame of backprop, `lit` has just got its gradient and those `waiting` have none yet."""
    if direction not in DIRECTIONS:
        raise ValueError(f"direction is 'down' or 'right', not {direction!r}")
    gradients = [node.grad for node in nodes if node.grad is not None]
    scale = labels.Scale(gradients)
    legend = scale.legend() if gradients else []
    if any(node.is_gradient for node in nodes):
        legend.append(("∇ a gradient", labels.SHADES[2]))
    if not gradients and any(map(has_nan, nodes)):
        legend.append(("NaN", labels.ALARM))

    font = {"fontname": labels.SANS, "fontcolor": labels.FAINT}
    drawing = Drawing(
        graph_attr=font | {"ranksep": "0.2", "nodesep": "0.15", "pad": "0.15"},
        node_attr=font | {"shape": "none", "margin": "0.04", "width": "0", "height": "0"},
        edge_attr=font | {"color": labels.FAINT, "arrowsize": "0.7", "fontsize": "10"},
    )
    ids = {node: f"n{position}" for position, node in enumerate(nodes)}

    def fill(graph: graphviz.Digraph, members: list[Node], depth: int) -> None:
        inner: dict[Box, list[Node]] = {}
        for node in members:
            if len(node.boxes) > depth:
                inner.setdefault(node.boxes[depth], []).append(node)
            elif node.shape is None:
                graph.node(ids[node], node.name, shape="box", style="dashed", margin="0.2,0.1")
            else:
                glow = {"style": "filled", "fillcolor": labels.SPOTLIGHT} if node is lit else {}
                graph.node(ids[node], labels.node_label(node, scale, node not in waiting), **glow)
        for box, inside in inner.items():
            with graph.subgraph(name=f"cluster_{ids[inside[0]]}_{depth}") as cluster:
                gap = "  " if len(inside) > 1 else "<br/>"  # a lone node's arrow needs the room
                title = gap.join(labels.escape(x) for x in (box.place, kind_of(box)) if x)
                cluster.attr(label=f"<{title}>", labeljust="l", labelloc="t", fontsize="11")
                cluster.attr(
                    style="rounded,filled", color="#c3cad1", fillcolor=BOX_FILLS[depth % 2]
                )
                fill(cluster, inside, depth + 1)

    fill(drawing, nodes, 0)
    is_tangled = _detours(nodes) > MOST_DETOURS
    drawing.graph_attr.update(HASTY if is_tangled else {})
    numbering = "headlabel" if is_tangled else "label"  # a label takes a row of its own
    for node in nodes:
        for position, source in enumerate(node.inputs, 1):
            style = {numbering: f" {position}"} if node.is_ordered else {}
            if source is lit:  # the gradient comes back along every arrow that left the node
                style |= {"color": labels.SPOTLIGHT, "penwidth": "3", "dir": "back"}
            drawing.edge(ids[source], ids[node], **style)
    drawing.graph_attr["rankdir"] = DIRECTIONS[direction]
    if notes or legend:
        drawing.graph_attr["label"] = labels.footer(notes, legend)
    return drawing


def _detours(nodes: list[Node]) -> int:
    """How many rows of nodes the arrows pass on their way, all told."""
    row = dict.fromkeys(nodes, 0)  # counted from the outputs
    for node in reversed(nodes):
        for source in node.inputs:
            row[source] = max(row[source], row[node] + 1)
    return sum(row[source] - row[node] - 1 for node in nodes for source in node.inputs)
