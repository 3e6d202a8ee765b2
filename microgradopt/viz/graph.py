"""`draw`: a computation graph with its values and gradients, a compiled program, or a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..engine.tracing.program import Program
from ..files import FilePath, format_of
from ..nn import Module
from .arrays import is_small
from .boxes import chosen, collapsed, parts, put_in_boxes, shortened
from .chain_rule import add_gradients, meaning
from .labels import Labels, footer
from .layout import lay_out
from .network import draw_network
from .nodes import Node, outputs_of, read_program, read_tensors
from .page import Page
from .rendering import FORMATS, Drawing
from .stepping import stepper

KEPT_NODES = 24  # of a graph that is too large: few enough to take in at a glance
MOST_ACROSS = 14  # nodes; a longer overview flows down the page


def draw(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    values: bool = True,
    gradients: bool = True,
    collapse: Any = None,
    direction: str | None = None,
    max_nodes: int | None = 300,
    args: Sequence[Any] | None = None,
) -> Drawing | Page:
    """The graph behind y as a `graphviz.Digraph`, written to `path` (.svg .png .pdf .dot) if given.

    y is a Tensor, a list or dict of them, a function made by `jit`, or a Module. A path that ends
    in .html gets `viz.stepper`'s page. Drawing changes no `grad` and no state.

    names: more names for Tensors and arrays, such as {"h": h} or `locals()`.
    model: names the parameters by their place, if y did not come from calling the model.
    values, gradients: False leaves them out.
    collapse: True makes each layer and loss one node. Or list them: by place, Module or class.
    direction: "down" or "right".
    max_nodes: a larger graph is cut down, and the picture says how. None draws it all.
    args: arguments to run a compiled function or a Module on.

    >>> from microgradopt import Tensor
    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    if max_nodes is not None and not max_nodes >= 4:
        raise ValueError(f"max_nodes is None, or at least 4: not {max_nodes!r}")
    if args is not None and not isinstance(y, (Module, Jitted, Program)):
        raise TypeError("args goes with a Module or a function made by mg.jit: draw f(*args)")
    if not isinstance(args, list | tuple | None):
        raise TypeError("args is a tuple of arguments, such as args=(x,)")
    if path is not None and format_of(path, (*FORMATS, "html")) == "html":
        if isinstance(y, (Module, Jitted, Program)):
            raise TypeError("a page steps through a result, such as model(X): draw this as .svg")
        if collapse or not (values and gradients):
            raise ValueError("a page shows every op and number: to leave some out, draw .svg")
        return stepper(y, path, names=names, model=model, direction=direction or "right")

    if isinstance(y, Module):
        return draw_network(y, args).write(path)
    if isinstance(y, (Jitted, Program)):
        nodes, notes = _program_nodes(y, args), []
    else:
        nodes = put_in_boxes(read_tensors(y, names), model)
        notes = _add_gradients(y, nodes) if values and gradients else []

    is_large = not all(node.value is None or is_small(node.value) for node in nodes)
    for node in nodes:
        node.value = node.value if values else None
    to_close = parts(nodes) if collapse is None and is_large else chosen(nodes, collapse or False)
    nodes = _at_most(max_nodes, collapsed(nodes, to_close), notes)
    is_overview = is_large and bool(to_close)
    direction = direction or ("right" if is_overview and len(nodes) <= MOST_ACROSS else "down")
    labels = Labels(nodes, direction, is_overview)
    shown = {node: labels.label(node, len(node.grads)) for node in nodes}
    return lay_out(labels, shown, footer(notes, labels.legend())).write(path)


def _at_most(most: int | None, nodes: list[Node], notes: list[str]) -> list[Node]:
    """Collapse the layers and, if that is not enough, leave out the middle. Add a note on it."""
    whole = len(nodes)
    if most is None or whole <= most:
        return nodes
    nodes = collapsed(nodes, chosen(nodes, True))
    how = ["layers are collapsed"] if len(nodes) < whole else []
    if len(nodes) > most:
        nodes = shortened(nodes, min(KEPT_NODES, most))
        how.append("its middle is left out")
    notes += [f"The graph has {whole:,} nodes, so {' and '.join(how)}."]
    notes += ["To see it all, pass max_nodes=None."]
    return nodes


def _program_nodes(function: Jitted | Program, args: Sequence[Any] | None) -> list[Node]:
    if args is None or isinstance(function, Program):
        return read_program(function if isinstance(function, Program) else function.program)
    variant, inputs = function.prepare(tuple(args), {})
    return read_program(variant.program, [*inputs, *variant.hidden_arguments(), *variant.state])


def _add_gradients(y: Any, nodes: list[Node]) -> list[str]:
    """Fill in the gradients, and say what they are the gradients of."""
    outputs = outputs_of(y)
    if not any(out.requires_grad for out in outputs):
        return ["No graph: nothing here came from a Tensor that requires grad."]
    # Many numbers have no one gradient, unless a backward pass has been through them.
    if all(out.size > 1 and out.grad is not None for out in outputs):
        for node in nodes:
            grad = getattr(node.origin, "grad", None)
            node.grads = [] if grad is None else [np.asarray(grad)]
        return ["grad is as backward() left it; colour shows the largest |grad|"]
    add_gradients(outputs, nodes)
    return [f"grad = ∂ {meaning(outputs, nodes)} / ∂ node; colour shows the largest |grad|"]
