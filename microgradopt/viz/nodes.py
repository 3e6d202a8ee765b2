"""What a drawing shows, as plain data, read from a graph of Tensors or from a program."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..engine import ops
from ..engine.backprop import ancestors
from ..engine.boundary import value_of
from ..engine.ops import Shape
from ..engine.tensor import Tensor
from ..engine.tracing.program import Program, Variable
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves

UNORDERED = (ops.add, ops.multiply, ops.maximum, ops.minimum, ops.equal, ops.not_equal)
SHOWN_BY_THE_SHAPE = ("shape", "keepdims")  # settings that would only repeat the node's shape


@dataclass(eq=False)
class Box:
    """One call of a Module, of a loss, or of a function of several ops, such as gelu."""

    maker: Any
    title: str  # such as "Linear(2, 3)" or "mse"
    place: str = ""  # in the outermost Module, such as "layers.0"
    kind: Literal["layer", "loss", "function"] = "layer"
    holds: Collection[int] = ()  # the ids of a Module's Tensors


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str  # for a leaf, its role: "parameter", "input", "target", "constant", "argument"
    shape: Shape | None = None  # None for the node that stands for those left out
    value: np.ndarray | None = None
    grads: list[np.ndarray] = field(default_factory=list)  # as it grew; the last is its gradient
    origin: Any = None  # the Tensor or array that it shows
    operands: list[Node | str] = field(default_factory=list)  # a plain number is only its text
    is_ordered: bool = False  # would its inputs, swapped, give something else?
    is_gradient: bool = False  # was it made by a backward pass?
    boxes: tuple[Box, ...] = ()  # outermost first
    inside: list[Node] = field(default_factory=list)  # of a collapsed box

    @property
    def inputs(self) -> list[Node]:
        """The operands that come by an arrow."""
        return [x for x in self.operands if isinstance(x, Node)]

    def has_nan(self, shares: int | None = None) -> bool:
        """Is its value NaN anywhere, or its gradient (after that many shares) not finite?"""
        is_nan = self.value is not None and bool(np.isnan(self.value).any())
        is_nan |= not all(np.isfinite(g).all() for g in self.grads[:shares][-1:])
        return is_nan or any(node.has_nan() for node in self.inside)


def outputs_of(y: Any) -> list[Tensor]:
    outputs = leaves(y)
    if not outputs or not all(isinstance(x, Tensor) for x in outputs):
        raise TypeError(
            f"a graph is drawn from Tensors, such as model(X) or a loss: not {type(y).__name__}. "
            "mg.grad and its kin return a Tensor when given one that has requires_grad=True"
        )
    if active_recording():
        raise RuntimeError("a function cannot draw while recorded: draw the compiled function")
    return outputs


def read_tensors(y: Any, names: Mapping[str, Any] | None = None) -> list[Node]:
    """A Node for each Tensor and each array behind y, every one after its inputs.

    The values are those that the forward pass used, even if a leaf's have changed since.
    """
    given = {**(names or {}), **(y if isinstance(y, dict) else {})}
    # A notebook's locals() hold its latest results under names such as `_` and `_3`.
    by_id = {id(x): name for name, x in given.items() if not re.fullmatch(r"_+\d*", str(name))}
    nodes: dict[object, Node] = {}

    def node_for(x: object, value: ArrayLike) -> Node:
        array, is_tracked = np.asarray(value), getattr(x, "requires_grad", False)
        # One array may be filled and used again, so an input is known by its contents too.
        key = id(x) if is_tracked else (id(x), hash(array.tobytes()))
        if key not in nodes:
            name = by_id.get(id(x), getattr(x, "name", None))
            role = "variable" if is_tracked else "input"
            nodes[key] = Node("" if name is None else str(name), role, array.shape, array, origin=x)
        return nodes[key]

    outputs = outputs_of(y)
    for out in ancestors(outputs):
        if out.op is not None:
            operands = [
                node_for(x, saved) if np.ndim(saved) or _has_identity(x) else saved
                for x, saved in zip(out.inputs, out.saved)
            ]
            _connect(node_for(out, value_of(out)), out.op, operands, out.settings)
    for out in outputs:
        node_for(out, value_of(out))
    return list(nodes.values())


def _has_identity(x: object) -> bool:
    """A number gets a node of its own only if it has a gradient or a name."""
    return isinstance(x, Tensor) and (x.requires_grad or x.name is not None)


def read_program(program: Program, inputs: Sequence[ArrayLike] | None = None) -> list[Node]:
    """A Node for each variable that leads to an output.

    With `inputs`, the arguments and then the state, the Nodes have values too.
    """
    given = dict(zip(program.arguments + program.state, inputs or ()))
    roles = dict.fromkeys(program.arguments, "argument") | dict.fromkeys(program.state, "state")
    nodes: dict[Variable, Node] = {}

    def node_for(x: Variable) -> Node:
        if x not in nodes:
            role, value = roles.get(x, "constant"), given.get(x, x.value)
            array = None if value is None else np.asarray(value)
            nodes[x] = Node(str(x.name or ""), role, x.shape, array, origin=value)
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
                values = [x.origin if isinstance(x, Node) else x for x in operands]
                node.origin = op.forward(*values, **settings)
                node.value = np.asarray(node.origin)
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
    node.operands = [x if isinstance(x, Node) else f"{np.asarray(x).item():.4g}" for x in operands]
    node.is_ordered = len(node.inputs) > 1 and op not in UNORDERED
    parts = ["·" if isinstance(x, Node) else x for x in node.operands]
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
