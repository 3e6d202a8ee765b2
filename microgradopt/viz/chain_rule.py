"""Backprop told an edge at a time. The words are written here; every number is the engine's."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..engine import ops
from ..engine.backprop import ancestors, backprop, on_arrays
from ..engine.tensor import Tensor
from . import arrays
from .nodes import Node

SIGNS = {
    ops.add: " + ",
    ops.subtract: " − ",
    ops.multiply: " × ",
    ops.divide: " / ",
    ops.power: "^",
    ops.matmul: " @ ",
}
# The derivative of out = op(x, y) by each input, as a lecturer writes it.
LOCAL = {
    ops.add: ("1", "1"),
    ops.subtract: ("1", "−1"),
    ops.multiply: ("{y}", "{x}"),
    ops.divide: ("1 / {y}", "−{out} / {y}"),
    ops.power: ("{y} × {x}^({y} − 1)", "{out} × log({x})"),
    ops.negative: ("−1",),
    ops.absolute: ("sign({x})",),
    ops.sqrt: ("0.5 / {out}",),
    ops.exp: ("{out}",),
    ops.log: ("1 / {x}",),
    ops.sin: ("cos({x})",),
    ops.cos: ("−sin({x})",),
    ops.tanh: ("1 − {out}²",),
    ops.relu: ("({x} > 0)",),
    ops.sigmoid: ("{out} × (1 − {out})",),
    ops.softplus: ("sigmoid({x})",),
}
# Where elements mix, the local derivative is a Jacobian. It is never built: a rule gives the share.
RULES = {
    ops.matmul: ("g @ {y}ᵀ", "{x}ᵀ @ g"),
    ops.total: ("g, copied to each term",),
    ops.amax: ("g, sent to the largest",),
    ops.amin: ("g, sent to the smallest",),
    ops.log_softmax: ("g − exp({out}) × sum(g)",),
    ops.reshape: ("g, reshaped back",),
    ops.transpose: ("g, transposed back",),
    ops.index: ("g, added where it was picked",),
    ops.concatenate: ("its own piece of g",) * ops.MAX_PIECES,
}
# A vector has no transpose, so a matrix product with one has other rules, by the operands' axes.
VECTOR_RULES: dict[ops.Shape, tuple[str, str]] = {
    (1, 2): ("{y} @ g", "{x} ⊗ g"),
    (2, 1): ("g ⊗ {y}", "g @ {x}"),
}


class Term(NamedTuple):
    """One card of an equation, and the sign before it."""

    sign: str
    title: str
    formula: str
    lines: list[str]


class Step(NamedTuple):
    node: Node  # the one that gets its value, or whose gradient grows
    sentence: str
    terms: list[Term]
    shares: int = 0  # how many have now reached it: none on the way forward
    arrow: tuple[Node, int] | None = None  # the node that sent the share, and by which input


def add_gradients(outputs: list[Tensor], nodes: list[Node], on_edge: Any = None) -> None:
    """Give each node the gradient of the sum of `outputs`. No Tensor's `grad` is touched."""
    by_id = {id(node.origin): node for node in nodes}
    seeds = {y: np.ones(y.shape, y.dtype)[()] for y in outputs if y.requires_grad}
    with np.errstate(all="ignore"):  # a NaN is to be drawn, not raised
        for x, g in backprop(ancestors(outputs), seeds, on_edge=on_edge):
            by_id[id(x)].grads[-1:] = [np.asarray(g)]


def meaning(outputs: list[Tensor], nodes: list[Node]) -> str:
    """The name of the one number that the gradients are of."""
    if len(outputs) > 1:
        return "sum(outputs)"
    name = nodes[-1].name or "output"
    return name if outputs[0].size == 1 else f"sum({name})"


def forward_step(node: Node) -> Step:
    terms = [Term("", x.name, "", _lines(x.value)) for x in node.inputs[:4]]
    terms.append(Term("→", node.name, _formula(node), _lines(node.value)))
    return Step(node, f"Forward: {node.name} = {_formula(node)}", terms)


def backward_steps(outputs: list[Tensor], nodes: list[Node]) -> list[Step]:
    """The seeds, then each edge in the order in which the backward loop takes it."""
    by_id, loss = {id(node.origin): node for node in nodes}, meaning(outputs, nodes)
    steps = []
    for node in dict.fromkeys(by_id[id(y)] for y in outputs if y.requires_grad):
        node.grads.append(seed := np.ones(node.origin.shape))
        term = Term("", "seed", f"∂{loss}/∂{node.name}", _lines(seed))
        steps.append(Step(node, f"Backward: the chain starts at {node.name}", [term], 1))

    def on_edge(out: Tensor, k: int, g: np.ndarray, share: np.ndarray, total: np.ndarray) -> None:
        node, x = by_id[id(out)], by_id[id(out.inputs[k])]
        before = "0" if not x.grads else "so far" if x.shape else _lines(x.grads[-1])[0]
        # An operand that was broadcast gets the sum of its copies' shares.
        added = "share" if share.size == total.size else "Σ share over copies"
        terms = [
            Term("", "upstream g", f"∂{loss}/∂{node.name}", _lines(g)),
            _local(node, k, x),
            Term("=", "share", f"to {x.name}", _lines(share)),
            Term("→", f"grad of {x.name}", f"{before} + {added}", _lines(total)),
        ]
        x.grads.append(np.asarray(total))
        arrow = node, sum(isinstance(other, Node) for other in node.operands[:k])
        sentence = f"Back through {node.name} = {_formula(node)}, to {x.name}"
        steps.append(Step(x, sentence, terms, len(x.grads), arrow))

    add_gradients(outputs, nodes, on_edge)
    return steps


def _local(node: Node, k: int, x: Node) -> Term:
    """The derivative of the node by x, its operand k; or the rule that stands for a Jacobian."""
    out, derivative = node.origin, f"∂{node.name}/∂{x.name}"
    names = dict(zip("xy", map(_name, node.operands)), out=node.name)
    if out.size == 1 or out.op.elementwise:
        local = on_arrays(out, k, np.ones(out.shape, out.dtype)[()])  # the share of a g of 1
        if out.op in LOCAL:
            is_square = out.op is ops.power and names["y"] == "2"
            derivative += " = " + ("2 × {x}" if is_square else LOCAL[out.op][k]).format(**names)
        return Term("×", "local", derivative, _lines(local))
    rules = RULES.get(out.op)
    if out.op is ops.matmul and 1 in (ndims := tuple(map(np.ndim, out.saved))):
        rules = VECTOR_RULES.get(ndims)
    shapes = [f"{y.name}: {y.shape or 'scalar'}" for y in node.inputs[:4]]
    return Term("→", "rule", rules[k].format(**names) if rules else f"g · {derivative}", shapes)


def _formula(node: Node) -> str:
    names, op = [_name(x) for x in node.operands], node.origin.op
    if op is ops.power and names[1] == "2":
        return f"{names[0]}²"
    return SIGNS[op].join(names) if op in SIGNS else f"{op.name}({', '.join(names)})"


def _name(operand: Node | str) -> str:
    if isinstance(operand, Node):
        return operand.name
    return f"({operand})" if operand.startswith("-") else operand


def _lines(values: ArrayLike | None) -> list[str]:
    """The numbers if they fit on a card. Else the shape and the range."""
    array = np.asarray(values)
    if array.size <= 12 and arrays.is_small(array) and array.shape[-1:] <= (4,):
        return arrays.printed(array)[0]
    return [f"shape {array.shape}", *(arrays.summary(array) if array.size else [])]
