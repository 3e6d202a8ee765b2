"""Layers and the like as boxes, and how a graph is made smaller: boxes closed, nodes left out."""

from bisect import bisect_right
from collections import defaultdict
from dataclasses import replace
from itertools import groupby
from typing import Any

from .. import nn
from ..engine import ops
from ..engine.tensor import Tensor
from .nodes import Box, Node


def put_in_boxes(nodes: list[Node], model: Any = None) -> list[Node]:
    """Read the marks that Modules, losses and backward passes left on their results.

    A mark has the serial at which the work began, so it covers every node made from then on.
    """
    made = [node for node in nodes if node.operands]
    serials = [node.origin.serial for node in made]
    marks = [(m[0], m[1], node) for node in made for m in getattr(node.origin, "layers", ())]
    by_id = {id(node.origin): node for node in nodes}
    places: dict[int, str] = {}

    def learn(outermost: Any) -> None:
        places.update({id(inner): place for place, inner in outermost.named_modules().items()})
        for place, x in outermost.named_tensors().items():
            if (node := by_id.get(id(x))) and node.op != "parameter":
                node.name = _with_place(node.name, place)
                node.op = "parameter" if x.requires_grad else "constant"

    if model is not None:
        learn(model)
    for maker, entry, result in sorted(marks, key=lambda mark: mark[1]):  # outer calls first
        inside = made[bisect_right(serials, entry) : bisect_right(serials, result.origin.serial)]
        if isinstance(maker, Tensor):  # the result is its gradient
            x = maker.inputs[0] if maker.op is ops.identity else maker  # as `grad` wraps it
            of = by_id.get(id(x), x).name
            result.name = result.name or (f"∇ {of}" if of else "")
            for node in inside:
                node.is_gradient = True
            continue
        if isinstance(maker, nn.Module):
            if id(maker) not in places:
                learn(maker)
            holds = set(map(id, maker.named_tensors().values()))
            box = Box(maker, _title(maker), places[id(maker)], holds=holds)
        elif result.boxes and isinstance(result.boxes[-1].maker, nn.layers.Activation):
            continue  # nn.GELU needs no box for gelu inside it
        else:
            is_loss = maker.__module__ == nn.losses.__name__
            box = Box(maker, maker.__name__, kind="loss" if is_loss else "function")
        for node in inside:
            node.boxes += (box,)
    _place_leaves(made)
    return nodes


def _place_leaves(made: list[Node]) -> None:
    """A leaf's first use tells its role. A parameter goes in the first layer that holds it."""
    first_user: dict[Node, Node] = {}
    for user in made:
        first_user |= {x: user for x in user.inputs if not x.operands and x not in first_user}
    losses = {box for node in made for box in node.boxes if box.kind == "loss"}  # with no target
    for leaf, user in first_user.items():
        is_midway = any(x.operands for x in user.inputs) and user.origin.op.elementwise
        if leaf.op != "input":
            leaf.boxes = tuple(box for box in user.boxes if id(leaf.origin) in box.holds)
        elif losses & {*user.boxes}:
            losses -= {*user.boxes}
            leaf.op = "target"
        elif not leaf.name and (user.is_gradient or (user.boxes and is_midway)):
            leaf.op, leaf.boxes = "constant", user.boxes  # such as dropout's mask


def _title(module: object) -> str:
    """'Linear(2, 3)', or only the class's name if the Module has no short way to print itself."""
    text = repr(module)
    is_short = len(text) <= 24 and not text.startswith("<") and "\n" not in text
    return text if is_short else type(module).__name__


def _with_place(name: str, place: str) -> str:
    """The fuller of the two if one ends the other, as "layers.0.bias" and "bias" do. Else both."""
    short, full = sorted((name, place), key=len)
    return full if not short or f".{full}".endswith(f".{short}") else f"{name} ({place})"


def chosen(nodes: list[Node], collapse: Any) -> set[Box]:
    """Which boxes to close: for True all that hold no layer or loss, or else those listed."""
    boxes = dict.fromkeys(box for node in nodes for box in node.boxes)
    if isinstance(collapse, bool):
        nests = [[box for box in node.boxes if box.kind != "function"] for node in nodes]
        return {*boxes} - {box for nest in nests for box in nest[:-1]} if collapse else set()
    found = set()
    for choice in collapse if isinstance(collapse, (list, tuple, set)) else [collapse]:
        if not (matches := {box for box in boxes if _matches(box, choice)}):
            places = list(filter(None, dict.fromkeys(map(_name, boxes))))
            raise ValueError(f"cannot collapse {choice!r}: the layers of this graph are {places}")
        found |= matches
    return found


def parts(nodes: list[Node]) -> set[Box]:
    """The innermost boxes, but for a whole model: with that closed, nothing would be left."""
    return {box for box in chosen(nodes, True) if _name(box)}


def _name(box: Box) -> str:
    return {"layer": box.place, "loss": "loss", "function": box.title}[box.kind]


def _matches(box: Box, choice: Any) -> bool:
    if isinstance(choice, str):
        return choice == _name(box)
    return isinstance(box.maker, choice) if isinstance(choice, type) else choice is box.maker


def collapsed(nodes: list[Node], to_close: set[Box]) -> list[Node]:
    """Each closed box becomes one node, which shows the layer's output."""
    closed = {node: next((box for box in node.boxes if box in to_close), None) for node in nodes}
    for node in nodes:  # a weight that is used elsewhere too stays in sight, or its arrows mislead
        for x in node.inputs:
            if x.op == "parameter" and (box := closed[x]) and box is not closed[node]:
                x.boxes, closed[x] = x.boxes[: x.boxes.index(box)], None
    layers: dict[Box, Node] = {}
    for node in reversed(nodes):  # so a box's output comes first
        if box := closed[node]:
            if box not in layers:
                name = _with_place(node.name, box.place)
                around = node.boxes[: node.boxes.index(box)]
                layers[box] = replace(node, name=name, op=box.title, boxes=around, inside=[])
            layers[box].inside.insert(0, node)
    stand_ins = {node: layers[box] for node, box in closed.items() if box}
    return _merged(nodes, stand_ins)


def shortened(nodes: list[Node], keep: int) -> list[Node]:
    """The first and last few nodes, and the first NaN. Each gap becomes a node that counts it."""
    first_bad = next((node for node in nodes if node.has_nan()), None)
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
            new[node].operands = [*inputs]
    for stand_in, found in sources.items():
        stand_in.operands, stand_in.is_ordered = list(found), False
    return list(dict.fromkeys(reversed(new.values())))[::-1]
