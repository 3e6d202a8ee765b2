"""What a drawing shows, as plain data, read from a graph of Tensors or from a program."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..compiler.simplify import needed_for
from ..compiler.source import key_text
from ..engine import bookkeeping, ops
from ..engine.backprop import ancestors
from ..engine.boundary import value_of
from ..engine.tensor import Tensor
from ..engine.tracing.program import Program, Variable
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves

UNORDERED = ("add", "multiply", "maximum", "minimum", "equal", "not_equal")


@dataclass(eq=False)
class Box:
    """One call of a Module, of a loss, or of a function of several ops, such as gelu."""

    maker: Any
    kind: Literal["layer", "loss", "function"]
    title: str  # such as "Linear(2, 3)" or "mse"
    place: str = ""  # of a layer in the outermost Module, such as "layers.0"


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str  # for a leaf, its role: "parameter", "input", "target", "constant", "argument"
    shape: ops.Shape | None = None  # None for the node that stands for those left out
    value: np.ndarray | None = None
    origin: Any = None  # the Tensor or array that it shows
    grads: list[np.ndarray] = field(default_factory=list)  # as it grew; the last is its gradient
    operands: list["Node | str"] = field(default_factory=list)  # a plain number is only its text
    is_gradient: bool = False  # was it made by a backward pass?
    boxes: tuple[Box, ...] = ()  # outermost first
    inside: list["Node"] = field(default_factory=list)  # the nodes that it stands for

    @property
    def inputs(self) -> list["Node"]:
        """The operands that come by an arrow."""
        return [x for x in self.operands if isinstance(x, Node)]

    @property
    def is_ordered(self) -> bool:
        return len(self.inputs) > 1 and self.op not in UNORDERED and not self.inside

    @property
    def parameters(self) -> list["Node"]:
        return [x for x in self.inside if x.op == "parameter" and self.shape is not None]

    def has_nan(self, shares: int | None = None) -> bool:
        """Is its value NaN anywhere, or its gradient (after that many shares) not finite?"""
        is_nan = self.value is not None and bool(np.isnan(self.value).any())
        is_nan |= not all(np.isfinite(g).all() for g in self.grads[:shares][-1:])
        return is_nan or any(node.has_nan() for node in self.inside)

    def connect(self, op: ops.Op, operands: list[Any], settings: dict[str, Any]) -> None:
        """Arrows bring the operands that are Nodes. Numbers are written in: `power(·, 2)`."""
        self.operands = [x if isinstance(x, Node) else f"{float(x):.4g}" for x in operands]
        parts = ["·" if isinstance(x, Node) else x for x in self.operands]
        parts = parts if len(self.inputs) < len(operands) else []
        if self.shape:  # which already tells the other two settings
            settings = {k: x for k, x in settings.items() if k not in ("shape", "keepdims")}
            parts += [f"{k}={_setting(x)}" for k, x in settings.items()]
        self.op = f"{op.name}({', '.join(parts)})" if parts else str(op.name)
        if op in (ops.index, ops.scatter_add):
            self.op = f"{op.name}[{', '.join(map(_setting, settings['key']))}]"


def _setting(x: Any) -> str:
    """A keyword argument, or a part of an index, in a few characters."""
    if isinstance(x, slice):
        return key_text(x)
    text = str(x[0] if isinstance(x, tuple) and len(x) == 1 else x)
    return "·" if text == ops.HOLE else "…" if x is ... or len(text) > 16 else text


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
    """A Node for each Tensor and array behind y, after its inputs, with the value that was used."""
    given = {**(names or {}), **(y if isinstance(y, dict) else {})}
    # A notebook's locals() hold its latest results under names such as `_` and `_3`.
    by_id = {id(x): name for name, x in given.items() if not re.fullmatch(r"_+\d*", str(name))}
    nodes: dict[object, Node] = {}

    def node_for(x: object, value: ArrayLike) -> Node:
        array, is_tracked = np.asarray(value), getattr(x, "requires_grad", False)
        # One array may be filled and used again, so an input is known by its contents too.
        key = id(x) if is_tracked else (id(x), hash(array.tobytes()))
        name = str(by_id.get(id(x), getattr(x, "name", None) or ""))
        role = "variable" if is_tracked else "input"
        return nodes.setdefault(key, Node(name, role, array.shape, array, x))

    def operand(x: object, value: ArrayLike) -> Any:
        """A single number gets a node of its own only if it has a gradient or a name."""
        matters = isinstance(x, Tensor) and (x.requires_grad or x.name is not None)
        return node_for(x, value) if matters or np.ndim(value) else value

    for out in ancestors(outputs := outputs_of(y)):
        if out.op is not None:
            operands = list(map(operand, out.inputs, out.saved))
            node_for(out, value_of(out)).connect(out.op, operands, out.settings)
    for out in outputs:
        node_for(out, value_of(out))
    return list(nodes.values())


def read_program(program: Program, inputs: Sequence[ArrayLike] | None = None) -> list[Node]:
    """A Node for each variable that leads to an output. `inputs` gives them values too."""
    values = dict(zip(program.arguments + program.state, inputs or ()))
    roles = dict.fromkeys(program.arguments, "argument") | dict.fromkeys(program.state, "state")
    nodes: dict[Variable, Node] = {}

    def node_for(x: Variable) -> Node:
        value = None if (known := values.get(x, x.value)) is None else np.asarray(known)
        node = Node(str(x.name or ""), roles.get(x, "constant"), x.shape, value)
        return nodes.setdefault(x, node)

    wanted = [*program.results, *program.updates.values()]
    without_checks = [step for step in program.instructions if step.op is not bookkeeping.forbid]
    for op, xs, settings, output in needed_for(wanted, without_checks):
        if inputs is not None:
            with np.errstate(all="ignore"):
                values[output] = op.forward(*(values.get(x, x.value) for x in xs), **settings)
        operands = [node_for(x) if x.shape or x.value is None else x.value for x in xs]
        (node := node_for(output)).connect(op, operands, settings)
        if output.gradient_of is not None:
            node.is_gradient = True
            node.name = node.name or f"∇ {output.gradient_of.name or ''}".strip()
    for old, new in program.updates.items():
        node_for(new).name = f"new {old.name or 'state'}"
    for position, node in enumerate(map(node_for, program.results), 1):
        title = "result" if len(program.results) == 1 else f"result {position}"
        node.name = title if node.name in ("", "∇") else f"{title}: {node.name}"
    return list(nodes.values())
