"""`draw`: a computation graph with its values and gradients, a compiled program, or a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..files import FilePath, format_of
from ..nn import Module
from .arrays import is_small
from .boxes import chosen, collapsed, innermost, put_in_boxes, shortened
from .chain_rule import add_gradients, meaning
from .markup import footer
from .network import draw_network
from .nodes import Node, outputs_of, read_program, read_tensors
from .page import Page
from .picture import MOST_ACROSS, Picture
from .rendering import FORMATS, Drawing
from .stepping import stepper

KEPT_NODES = 24  # of a graph that is too large: few enough to take in at a glance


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
    if args is not None and not (isinstance(y, Module | Jitted) and isinstance(args, list | tuple)):
        raise TypeError("args goes with a Module or a function made by mg.jit, as in args=(x,)")
    if path is not None and format_of(path, (*FORMATS, "html")) == "html":
        if collapse or not (values and gradients):
            raise ValueError("a page shows every op and number: to leave some out, draw .svg")
        return stepper(y, path, names=names, model=model, direction=direction or "right")
    if isinstance(y, Module):
        return draw_network(y, args).write(path)

    notes = []
    if not isinstance(y, Jitted):
        nodes = put_in_boxes(read_tensors(y, names), model)
        notes += [_add_gradients(y, nodes)] if values and gradients else []
    elif args is None:
        nodes = read_program(y.program)
    else:
        variant, inputs = y.prepare(tuple(args), {})
        inputs = [*inputs, *variant.hidden_arguments(), *variant.state]
        nodes = read_program(variant.program, inputs)
    is_large = not all(node.value is None or is_small(node.value) for node in nodes)
    for node in nodes:
        node.value = node.value if values else None

    to_close = innermost(nodes) if collapse is None and is_large else chosen(nodes, collapse)
    nodes, is_overview = collapsed(nodes, to_close), is_large and bool(to_close)
    if max_nodes is not None and (whole := len(nodes)) > max_nodes:
        nodes, how = collapsed(nodes, chosen(nodes, True)), "layers are collapsed"
        if len(nodes) > max_nodes:
            nodes, how = shortened(nodes, min(KEPT_NODES, max_nodes)), "its middle is left out"
        notes += [
            f"The graph has {whole:,} nodes, so {how}.",
            "To see it all, pass max_nodes=None.",
        ]
    direction = direction or ("right" if is_overview and len(nodes) <= MOST_ACROSS else "down")
    picture = Picture(nodes, direction, is_overview)
    return picture.draw(footer(notes, picture.legend())).write(path)


def _add_gradients(y: Any, nodes: list[Node]) -> str:
    """Fill in the gradients, and say what they are the gradients of."""
    outputs = outputs_of(y)
    if not any(out.requires_grad for out in outputs):
        return "No graph: nothing here came from a Tensor that requires grad."
    # Many numbers have no one gradient, unless a backward pass has been through them.
    if all(out.size > 1 and out.grad is not None for out in outputs):
        for node in nodes:
            grad = getattr(node.origin, "grad", None)
            node.grads = [] if grad is None else [np.asarray(grad)]
        return "grad is as backward() left it; colour shows the largest |grad|"
    add_gradients(outputs, nodes)
    return f"grad = ∂ {meaning(outputs, nodes)} / ∂ node; colour shows the largest |grad|"
