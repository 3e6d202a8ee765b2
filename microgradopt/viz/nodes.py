"""What a drawing shows, as plain data, read from a graph of Tensors or from a program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..engine import ops
from ..engine.backprop import backprop
from ..engine.ops import Array, Shape
from ..engine.pullback import nodes_between
from ..engine.tensor import Tensor
from ..engine.tracing.program import Program, Variable

UNORDERED = (ops.add, ops.multiply, ops.maximum, ops.minimum, ops.equal, ops.not_equal)
SHOWN_BY_THE_SHAPE = ("shape", "keepdims")  # settings that would only repeat the node's shape


@dataclass(eq=False)
class Box:
    """One call of a Module."""

    module: Any
    place: str  # in the outermost Module, such as "layers.0"


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str  # for a leaf, its role: "parameter", "constant", "argument"
    shape: Shape | None = None  # None for the node that stands for those left out
    value: Array = None
    grad: Array = None
    inputs: list[Node] = field(default_factory=list)
    is_ordered: bool = False  # would its inputs, swapped, give something else?
    is_gradient: bool = False  # in a program, a gradient is a node of its own
    boxes: tuple[Box, ...] = ()  # outermost first
    inside: list[Node] = field(default_factory=list)  # of a collapsed box


def read_tensors(outputs: Sequence[Tensor], names: Mapping[int, str]) -> dict[Any, Node]:
    """A Node for each Tensor and each array behind `outputs`, every one after its inputs.

    `names` goes by id. The values are those that the forward pass used, even if a leaf's have
    changed since.
    """
    nodes: dict[Any, Node] = {}

    def node_for(x: Array, value: Array) -> Node:
        is_tracked = getattr(x, "requires_grad", False)
        # One array may be filled and used again, so a constant is known by its contents too.
        key = x if is_tracked else (id(x), hash(np.asarray(value).tobytes()))
        if key not in nodes:
            name = names.get(id(x), getattr(x, "name", None))
            role = "variable" if is_tracked else "constant"
            nodes[key] = Node("" if name is None else str(name), role, np.shape(value), value)
        return nodes[key]

    for y in nodes_between(outputs):
        if y.op is not None:
            operands = [
                saved if np.ndim(saved) == 0 and not _has_identity(x) else node_for(x, saved)
                for x, saved in zip(y.inputs, y.saved)
            ]
            _connect(node_for(y, y.value), y.op, operands, y.settings)
    for y in outputs:
        node_for(y, y.value)
    return nodes


def _has_identity(x: Array) -> bool:
    """A number gets a node of its own only if it has a gradient or a name."""
    return isinstance(x, Tensor) and (x.requires_grad or x.name is not None)


def gradients_by_arrival(outputs: Sequence[Tensor]) -> dict[Tensor, Array]:
    """The gradient of the sum of `outputs` at each node, in backprop's order. `grad` is not set."""
    seeds = {y: np.ones(y.shape, y.dtype)[()] for y in outputs if y.requires_grad}
    with np.errstate(all="ignore"):  # a NaN is to be drawn, not raised
        return dict(backprop(nodes_between(outputs), seeds))


def read_program(program: Program, inputs: Sequence[Array] | None = None) -> list[Node]:
    """A Node for each variable that leads to an output.

    With `inputs`, the arguments and then the state, the Nodes have values too.
    """
    given = dict(zip(program.arguments + program.state, inputs or ()))
    roles = dict.fromkeys(program.arguments, "argument") | dict.fromkeys(program.state, "state")
    nodes: dict[Variable, Node] = {}

    def node_for(x: Variable) -> Node:
        if x not in nodes:
            role = roles.get(x, "constant")
            nodes[x] = Node(str(x.name or ""), role, x.shape, given.get(x, x.value))
        return nodes[x]

    needed = {*program.results, *program.updates.values()}
    for step in reversed(program.instructions):  # the rest only check for bad values
        needed.update(step.inputs if step.output in needed else ())
    for op, variables, settings, output in program.instructions:
        if output not in needed:
            continue
        operands = [
            x.value if x.shape == () and x.value is not None else node_for(x) for x in variables
        ]
        node = node_for(output)
        _connect(node, op, operands, settings)
        if inputs is not None:
            with np.errstate(all="ignore"):
                values = [x.value if isinstance(x, Node) else x for x in operands]
                node.value = op.forward(*values, **settings)
        if output.gradient_of is not None:
            node.is_gradient = True
            node.name = node.name or (f"∇ {of}" if (of := output.gradient_of.name) else "∇")
    for old, new in program.updates.items():
        node_for(new).name = f"new {old.name or 'state'}"
    for position, result in enumerate(program.results, 1):
        title = "result" if len(program.results) == 1 else f"result {position}"
        node = node_for(result)
        node.name = f"{title}: {node.name}" if node.name not in ("", "∇") else title
    return list(nodes.values())


def _connect(node: Node, op: ops.Op, operands: list[Any], settings: dict[str, Any]) -> None:
    """Arrows bring the operands that are Nodes. Numbers are written in: `power(·, 2)`."""
    node.inputs = [x for x in operands if isinstance(x, Node)]
    node.is_ordered = len(node.inputs) > 1 and op not in UNORDERED
    parts = ["·" if isinstance(x, Node) else f"{np.asarray(x).item():.4g}" for x in operands]
    parts = parts if len(node.inputs) < len(operands) else []
    if op in (ops.index, ops.scatter_add):
        node.op = f"{op.name}[{', '.join(map(_index_text, settings['key']))}]"
        node.is_ordered = False
        return
    if not (node.shape == () and "keepdims" in settings):
        parts += [f"{k}={_setting(x)}" for k, x in settings.items() if k not in SHOWN_BY_THE_SHAPE]
    node.op = f"{op.name}({', '.join(parts)})" if parts else str(op.name)


def _setting(value: Any) -> str:
    text = str(value[0] if isinstance(value, tuple) and len(value) == 1 else value)
    return text if len(text) <= 16 else "…"


def _index_text(part: Any) -> str:
    if isinstance(part, slice):
        bounds = ["" if k is None else str(k) for k in (part.start, part.stop, part.step)]
        return ":".join(bounds).removesuffix(":")
    return "·" if part == ops.HOLE else "..." if part is ... else str(part)
