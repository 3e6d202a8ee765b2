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
    places = {} if model is None else _name_parameters(model, by_id)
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
                places |= _name_parameters(maker, by_id)
            title = repr(maker)
            title = title if len(title) <= 24 and "\n" not in title else type(maker).__name__
            box = Box(maker, "layer", title, places[id(maker)])
        elif result.boxes and isinstance(result.boxes[-1].maker, nn.layers.Activation):
            continue  # nn.GELU needs no box for gelu inside it
        else:
            is_loss = maker.__module__ == nn.losses.__name__
            box = Box(maker, "loss" if is_loss else "function", maker.__name__)
        for node in inside:
            node.boxes += (box,)
    _place_leaves(made)
    return nodes


def _name_parameters(model: nn.Module, by_id: dict[int, Node]) -> dict[int, str]:
    """Name the model's Tensors by their places. Return the places of its Modules, by id."""
    for place, x in model.named_tensors().items():
        if (node := by_id.get(id(x))) and node.op != "parameter":
            node.name = _with_place(node.name, place)
            node.op = "parameter" if x.requires_grad else "constant"
    return {id(module): place for place, module in model.named_modules().items()}


def _with_place(name: str, place: str) -> str:
    """The fuller of the two if one ends the other, as "layers.0.bias" and "bias" do. Else both."""
    short, full = sorted((name, place), key=len)
    return full if not short or f".{full}".endswith(f".{short}") else f"{name} ({place})"


def _place_leaves(made: list[Node]) -> None:
    """A leaf's first use tells its role. A weight goes in the boxes that hold all of its uses."""
    uses = defaultdict(list)
    for node in made:
        for x in node.inputs:
            uses[x].append(node)
    without_target = {box for node in made for box in node.boxes if box.kind == "loss"}
    for leaf, (first, *others) in [(x, users) for x, users in uses.items() if not x.operands]:
        is_midway = first.origin.op.elementwise and any(x.operands for x in first.inputs)
        is_internal = first.is_gradient or (first.boxes and is_midway)
        if leaf.op == "input" and without_target & {*first.boxes}:
            without_target -= {*first.boxes}
            leaf.op = "target"
        elif leaf.op == "input" and is_internal and not leaf.name:
            leaf.op = "constant"  # such as dropout's mask
        if leaf.op in ("parameter", "constant"):
            leaf.boxes = tuple(box for box in first.boxes if all(box in x.boxes for x in others))


def innermost(nodes: list[Node], or_whole: bool = False) -> set[Box]:
    """The boxes that hold no layer or loss. A whole model is among them only if `or_whole`."""
    nests = [[box for box in node.boxes if box.kind != "function"] for node in nodes]
    boxes = {box for node in nodes for box in node.boxes if or_whole or _name(box)}
    return boxes - {box for nest in nests for box in nest[:-1]}


def chosen(nodes: list[Node], collapse: Any) -> set[Box]:
    """The boxes that `draw`'s argument asks to close."""
    if collapse is None or isinstance(collapse, bool):
        return innermost(nodes, or_whole=True) if collapse else set()
    boxes, found = [box for node in nodes for box in node.boxes], set()
    for choice in collapse if isinstance(collapse, (list, tuple, set)) else [collapse]:
        kind = choice if isinstance(choice, type) else ()
        matches = {x for x in boxes if choice in (_name(x), x.maker) or isinstance(x.maker, kind)}
        if not matches:
            names = list(filter(None, dict.fromkeys(map(_name, boxes))))
            raise ValueError(f"cannot collapse {choice!r}: the layers of this graph are {names}")
        found |= matches
    return found


def _name(box: Box) -> str:
    return {"layer": box.place, "loss": "loss", "function": box.title}[box.kind]


def collapsed(nodes: list[Node], to_close: set[Box]) -> list[Node]:
    """Each closed box becomes one node, which shows the box's output."""
    contents = defaultdict(list)
    for node in nodes:
        if outermost := next((box for box in node.boxes if box in to_close), None):
            contents[outermost].append(node)
    layers = []
    for box, inside in contents.items():
        output = inside[-1]
        name, around = _with_place(output.name, box.place), output.boxes[: output.boxes.index(box)]
        layers.append(replace(output, name=name, op=box.title, boxes=around, inside=inside))
    return _merged(nodes, layers)


def shortened(nodes: list[Node], keep: int) -> list[Node]:
    """The first and last few nodes, and the first NaN. Each gap becomes a node that counts it."""
    first_bad = next((node for node in nodes if node.has_nan()), None)
    head = (keep - 1) // 3
    kept = {*nodes[:head], *nodes[len(nodes) - (keep - head - 1) :], first_bad}
    gaps = [list(run) for is_kept, run in groupby(nodes, kept.__contains__) if not is_kept]
    counts = [sum(len(node.inside) or 1 for node in gap) for gap in gaps]
    stand_ins = [Node(f"{n:,} nodes left out", "", inside=gap) for n, gap in zip(counts, gaps)]
    return _merged(nodes, stand_ins)


def _merged(nodes: list[Node], stand_ins: list[Node]) -> list[Node]:
    """Each stand-in takes over the arrows of the nodes inside it, and the place of the last."""
    new = {node: stand_in for stand_in in stand_ins for node in stand_in.inside}
    for node in nodes:
        node.operands = [new.get(x, x) if isinstance(x, Node) else x for x in node.operands]
    for stand_in in stand_ins:
        sources = dict.fromkeys(x for node in stand_in.inside for x in node.inputs)
        stand_in.operands = [x for x in sources if x is not stand_in]
    return [new.get(x, x) for x in nodes if x not in new or x is new[x].inside[-1]]
