"""A model as a textbook draws it: columns of neurons, and a line for each weight.

The columns are read from the graph of one forward pass, so a user's own Module needs no help.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.modes import using
from ..nn import Module
from . import arrays
from .boxes import innermost, put_in_boxes
from .colours import BLACK, FAINT, signed
from .markup import SANS, SIGN_LEGEND, cell, footer, table, text
from .nodes import Node, read_tensors
from .rendering import Drawing

MOST_NEURONS, AT_EACH_END = 16, 5  # a wider layer shows only its ends
ACROSS, DOWN, CAPTION = 220, 23, 90  # points: between columns, between neurons, under a column
CARRIED = {"style": "dashed", "color": FAINT, "arrowsize": "0.7"}  # passed on with no weights
NEURON = {"shape": "circle", "label": "", "width": "0.25", "color": FAINT, "fontname": SANS}
# The layout "nop" leaves each node at its given position.
PAPER = {"layout": "nop", "pad": "0.2", "outputorder": "edgesfirst", "fontname": SANS}


@dataclass(eq=False)
class Column:
    id: str
    size: int
    captions: list[str]  # what made it, and what was then done to it
    sources: list["Column"] = field(default_factory=list)
    weights: np.ndarray | None = None  # (source's size, size); None where sources are only joined
    bias: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.depth: int = max((source.depth + 1 for source in self.sources), default=0)
        ends = [*range(AT_EACH_END), *range(self.size - AT_EACH_END, self.size)]
        self.shown = ends if self.size > MOST_NEURONS else [*range(self.size)]
        self.height = DOWN * (len(self.shown) + (self.size > MOST_NEURONS))
        self.largest = 1.0 if self.weights is None else arrays.extent(self.weights)


def draw_network(model: Module, args: Sequence[Any] | None) -> Drawing:
    columns = _columns(_forward_pass(model, args)) if model.named_tensors() else []
    if all(column.weights is None for column in columns):
        raise ValueError("this model has no matrix of weights to draw as neurons: draw model(X)")
    count = sum(p.size for p in model.parameters())
    notes = [f"{count:,} parameters. Lines are weights, and fills are biases."]
    drawing = Drawing(graph_attr=PAPER | {"label": footer(notes, SIGN_LEGEND)}, node_attr=NEURON)
    tallest = max(column.height for column in columns)
    for k, column in enumerate(columns):
        above = sum(other.depth == column.depth for other in columns[:k])  # parallel branches
        _add_neurons(drawing, column, -above * (tallest + CAPTION), tallest)
        for source in column.sources:
            _add_lines(drawing, source, column, tallest / 2)
    return drawing


def _add_neurons(drawing: Drawing, column: Column, middle: float, tallest: float) -> None:
    x, y = ACROSS * column.depth, middle + column.height / 2
    bias = np.zeros(column.size) if column.bias is None else column.bias
    for k, fill in zip(column.shown, signed(bias[column.shown] / column.largest)):
        if k == column.size - AT_EACH_END and column.size > MOST_NEURONS:
            drawing.node(f"{column.id}_gap", "⋮", pos=f"{x},{y}", shape="plain", fontsize="20")
            y -= DOWN
        drawing.node(f"{column.id}_{k}", pos=f"{x},{y}", style="filled", fillcolor=fill)
        y -= DOWN
    lines = [text(f"{column.size:,}", BLACK, 15, is_bold=True)]
    lines += [text(caption, BLACK, 15) for caption in column.captions[:4]]
    caption, y = table(list(map(cell, lines)), cellpadding=0), middle - tallest / 2 - 8 * len(lines)
    drawing.node(column.id, f"<{caption}>", shape="plain", pos=f"{x},{y}")


def _add_lines(drawing: Drawing, source: Column, column: Column, top: float) -> None:
    tail, head, span = source.id, column.id, column.depth - source.depth
    if column.weights is not None:
        levels = column.weights[np.ix_(source.shown, column.shown)].ravel() / column.largest
        inks, strengths = signed(np.sign(levels)), np.fmin(np.abs(levels), 1)
        for (i, j), ink, strength in zip(product(source.shown, column.shown), inks, strengths):
            colour, width = f"{ink}{round(50 + 205 * strength):02x}", f"{0.3 + 2.5 * strength:.2f}"
            drawing.edge(f"{tail}_{i}", f"{head}_{j}", color=colour, penwidth=width, dir="none")
    elif span == 1 and source.size == column.size:
        for k in column.shown:
            drawing.edge(f"{tail}_{k}", f"{head}_{k}", **CARRIED)
    elif span == 1:
        i, j = (x.shown[len(x.shown) // 2] for x in (source, column))
        drawing.edge(f"{tail}_{i}", f"{head}_{j}", **CARRIED)
    else:  # one arrow over the top, clear of any columns in between
        apex = f"{ACROSS * (source.depth + span / 2)},{top + DOWN * span}"
        drawing.node(tail + head, shape="point", width="0", pos=apex)
        drawing.edge(f"{tail}_0", tail + head, dir="none", **CARRIED)
        drawing.edge(tail + head, f"{head}_0", **CARRIED)


def _forward_pass(model: Module, args: Sequence[Any] | None) -> list[Node]:
    """The graph of a copy of the model, on `args` or else on the first rows of zeros it takes."""
    model = copy.deepcopy(model).eval()
    tensors = [x for x in model.named_tensors().values() if x.dtype.kind == "f"]
    for x in tensors:
        x.requires_grad = True  # so that frozen layers are in the graph too
    widths = dict.fromkeys([*(n for x in tensors for n in x.shape), *range(1, 65)])
    guesses = ([np.zeros((2, n), kind)] for n in widths for kind in (float, int))
    refusals = []
    for arguments in guesses if args is None else [args]:
        try:
            with using(grad_enabled=True), np.errstate(all="ignore"):
                return put_in_boxes(read_tensors(model(*arguments)), model)
        except Exception as error:  # a user's forward may refuse a guess in any way
            refusals.append(error)
    raise ValueError(f"pass args=(X,), with an X that the model takes: {refusals[0]}")


def _columns(nodes: list[Node]) -> list[Column]:
    """A product with weights starts a column, as does a join of columns. Other ops caption one."""
    columns: list[Column] = []
    layers = innermost(nodes)
    home: dict[Node, Column] = {}  # a node that is made of parameters alone has none

    def start(node: Node, size: int, caption: str, *links: Any) -> Column:
        home[node] = Column(f"c{len(columns)}", size, [caption], *links)
        columns.append(home[node])
        return home[node]

    for node in nodes:
        flowing = [x for x in node.inputs if x in home or x.op == "input"]
        if not flowing:
            continue
        op, box = node.origin.op, next((box for box in node.boxes if box in layers), None)
        name = box.title.removesuffix("()") if box else op.name
        fixed = np.asarray(next((x.value for x in node.inputs if x not in flowing), 0))
        if op in (ops.matmul, ops.index) and fixed.ndim in (1, 2):
            x, is_on_the_left = flowing[0], op is ops.matmul and flowing[0] is node.inputs[1]
            weights = np.atleast_2d(fixed if is_on_the_left else fixed.T).T  # a vector is a column
            if x not in home:  # to look up a row is to multiply by a one-hot vector
                start(x, len(weights), "one-hot input" if op is ops.index else "input")
            elif home[x].size != len(weights):
                start(x, len(weights), x.op, [home[x]])
            start(node, weights.shape[1], name, [home[x]], weights)
            continue
        sources = [home.get(x) or start(x, _width(x), "input") for x in flowing]
        home[node] = column = sources[0]
        if len(set(sources)) > 1:
            start(node, _width(node), op.name, list(dict.fromkeys(sources)))
        elif op is ops.add and flowing[0].op == "matmul" and fixed.size == column.size:
            column.bias = fixed.ravel()
        elif name not in column.captions:
            column.captions.append(name)
    return columns


def _width(node: Node) -> int:
    return node.shape[-1] if node.shape else 1
