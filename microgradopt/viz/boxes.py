"""Layers as boxes, and two ways to make a graph smaller: closing boxes, and leaving nodes out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from .nodes import Box, Node


def put_in_boxes(nodes: dict[Any, Node], model: Any = None) -> None:
    """Give each node the boxes of the Module calls that made it, and each parameter its place."""
    made = [x for x in nodes if isinstance(x, Tensor) and x.op is not None]
    serials = [x.serial for x in made]
    calls = [(entry, module, y) for y in made for module, entry in getattr(y, "layers", ())]
    places: dict[int, str] = {}
    owned: dict[int, set[Node | None]] = {}

    def learn(module: Any) -> None:
        parameters = module.named_parameters()
        owned[id(module)] = {nodes.get(p) for p in parameters.values()}
        if id(module) not in places:  # an outermost Module, by which the others are named
            places.update({id(inner): place for place, inner in module.named_modules().items()})
            for place, p in parameters.items():
                if p in nodes and (node := nodes[p]).op != "parameter":
                    node.name, node.op = _with_place(node.name, place), "parameter"

    if model is not None:
        learn(model)
    for entry, module, y in sorted(calls, key=lambda call: call[0]):  # outer calls begin first
        if id(module) not in owned:
            learn(module)
        box = Box(module, places[id(module)])
        for x in made[bisect_right(serials, entry) : bisect_right(serials, y.serial)]:
            nodes[x].boxes += (box,)

    for user in reversed(made):  # a parameter goes in the first layer that holds it and uses it
        for leaf in nodes[user].inputs:
            if leaf.op == "parameter":
                holders = tuple(box for box in nodes[user].boxes if leaf in owned[id(box.module)])
                leaf.boxes = holders or leaf.boxes


def _with_place(name: str, place: str) -> str:
    """The fuller of the two if one ends the other, as "layers.0.bias" and "bias" do. Else both."""
    short, full = sorted((name, place), key=len)
    return full if not short or f".{full}".endswith(f".{short}") else f"{name} ({place})"


def chooser(collapse: Any, nodes: list[Node]) -> Callable[[Box], bool]:
    """Which boxes to close: for True the innermost, or else by place, by Module or by class."""
    if collapse is None or isinstance(collapse, bool):
        outer = {box for node in nodes for box in node.boxes[:-1]}
        return lambda box: bool(collapse) and box not in outer

    def matches(box: Box, choice: Any) -> bool:
        if isinstance(choice, type):
            return isinstance(box.module, choice)
        return choice is box.module or (isinstance(choice, str) and choice == box.place)

    choices = list(collapse) if isinstance(collapse, (list, tuple, set)) else [collapse]
    boxes = dict.fromkeys(box for node in nodes for box in node.boxes)
    for choice in choices:
        if not any(matches(box, choice) for box in boxes):
            places = list(dict.fromkeys(box.place for box in boxes if box.place))
            raise ValueError(f"cannot collapse {choice!r}: the layers of this graph are {places}")
    return lambda box: any(matches(box, choice) for choice in choices)


def collapsed(nodes: list[Node], is_closed: Callable[[Box], bool]) -> list[Node]:
    """Each closed box becomes one node, which shows the layer's output."""
    closed = {node: next(filter(is_closed, node.boxes), None) for node in nodes}
    for node in nodes:  # a weight that is used elsewhere too stays in sight, or its arrows mislead
        for x in node.inputs:
            if x.op == "parameter" and (box := closed[x]) and box is not closed[node]:
                x.boxes, closed[x] = x.boxes[: x.boxes.index(box)], None
    members: dict[Box, list[Node]] = defaultdict(list)
    for node, box in closed.items():
        if box:
            members[box].append(node)
    stand_ins: dict[Node, Node] = {}
    for box, inside in members.items():
        output = inside[-1]
        around = output.boxes[: output.boxes.index(box)]
        layer = replace(output, op=kind_of(box), boxes=around, inside=inside, is_ordered=False)
        layer.name = _with_place(output.name, box.place)
        stand_ins |= dict.fromkeys(inside, layer)
    return _merged(nodes, stand_ins)


def shortened(nodes: list[Node], keep: int) -> list[Node]:
    """The first and last few nodes, and the first NaN. Each gap becomes a node that counts it."""
    first_bad = next((node for node in nodes if has_nan(node)), None)
    head = (keep - 1) // 3
    kept = {*nodes[:head], *nodes[len(nodes) - (keep - head - 1) :], first_bad}
    stand_ins: dict[Node, Node] = {}
    for is_kept, run in groupby(nodes, kept.__contains__):
        if not is_kept:
            gap = list(run)
            count = sum(len(node.inside) or 1 for node in gap)
            stand_ins |= dict.fromkeys(gap, Node(f"{count:,} nodes left out", ""))
    return _merged(nodes, stand_ins)


def _merged(nodes: list[Node], stand_ins: dict[Node, Node]) -> list[Node]:
    """A copy of the graph in which groups of nodes have given way to their stand-ins."""
    new = {node: stand_ins.get(node) or replace(node) for node in nodes}
    sources: dict[Node, dict[Node, None]] = defaultdict(dict)
    for node in nodes:
        inputs = [new[x] for x in node.inputs]
        if node in stand_ins:
            sources[new[node]] |= dict.fromkeys(x for x in inputs if x is not new[node])
        else:
            new[node].inputs = inputs
    for stand_in, found in sources.items():
        stand_in.inputs = list(found)
    return list(dict.fromkeys(reversed(new.values())))[::-1]


def has_nan(node: Node) -> bool:
    """Is there a NaN in its value or gradient, or an infinity in its gradient?"""
    return any(
        (x.value is not None and np.isnan(x.value).any())
        or (x.grad is not None and not np.isfinite(x.grad).all())
        for x in node.inside or [node]
    )


def kind_of(box: Box) -> str:
    """'Linear(2, 3)', or only the class's name if the Module has no short way to print itself."""
    text = repr(box.module)
    is_short = len(text) <= 24 and not text.startswith("<")
    return text if is_short else type(box.module).__name__
