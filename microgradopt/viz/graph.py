"""`draw`: a computation graph with its values and gradients, a compiled program, or a model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..engine.tracing.program import Program
from ..files import FilePath, format_of
from .arrays import is_small
from .boxes import chooser, collapsed, is_module, put_in_boxes, shortened
from .chain_rule import add_gradients, meaning
from .labels import Style, footer
from .layout import lay_out
from .network import draw_network
from .nodes import Node, outputs_of, read_program, read_tensors
from .rendering import FORMATS, Drawing
from .stepping import Stepper, stepper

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
) -> Drawing | Stepper:
    """The graph behind y as a `graphviz.Digraph`, written to `path` (.svg .png .pdf .dot) if given.

    y: a Tensor, a list or dict of them, a function made by `jit`, or a Module to see its neurons.
    path: if it ends in .html, the result is `viz.stepper`'s page.
    names: more names for Tensors and arrays, such as {"h": h} or `locals()`.
    model: names the parameters by their place, if y did not come from calling the model.
    values: False shows the shapes alone.
    gradients: False shows the forward pass alone. Drawing never changes any `grad`.
    collapse: True makes each layer and loss one node, as is the default if an array is too large
        to print. Or list them, by place, Module, class or as "loss".
    direction: "down" or "right".
    max_nodes: a larger graph is cut down, and the picture says how. None draws it all.
    args: arguments to run a compiled function or a Module on. No state is changed.

    >>> from microgradopt import Tensor
    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    if max_nodes is not None and not max_nodes >= 4:
        raise ValueError(f"max_nodes is None, or at least 4: not {max_nodes!r}")
    if args is not None and not (is_module(y) or isinstance(y, (Jitted, Program))):
        raise TypeError("args goes with a Module or a function made by mg.jit: draw f(*args)")
    if not isinstance(args, list | tuple | None):
        raise TypeError("args is a tuple of arguments, such as args=(x,)")
    if path is not None and format_of(path, (*FORMATS, "html")) == "html":
        if collapse or not (values and gradients):
            raise ValueError(f"{Path(path).name} would show every op with its value and gradient")
        return stepper(y, path, names=names, model=model, direction=direction or "right")

    if is_module(y):
        drawing = draw_network(y, args)
    else:
        if isinstance(y, (Jitted, Program)):
            nodes, notes = _program_nodes(y, args), []
        else:
            nodes = put_in_boxes(read_tensors(y, names), model)
            notes = _add_gradients(y, nodes) if values and gradients else []
        drawing = _picture(nodes, notes, values, collapse, direction, max_nodes)
    if path is not None:
        drawing.write(path)
    return drawing


def _picture(
    nodes: list[Node],
    notes: list[str],
    values: bool,
    collapse: Any,
    direction: str | None,
    max_nodes: int | None,
) -> Drawing:
    is_large = not all(x.value is None or is_small(x.value) for x in nodes)
    if not values:
        for node in nodes:
            node.value = None
    is_closed = chooser(is_large if collapse is None else collapse, nodes)
    # Unasked, a model is not shut up whole: there would be nothing left to see.
    nodes = collapsed(
        nodes, lambda box: is_closed(box) and bool(collapse or box.place or box.is_loss)
    )
    if max_nodes is not None and len(nodes) > max_nodes:
        whole = len(nodes)
        nodes = collapsed(nodes, chooser(True, nodes))
        how = ["layers are collapsed"] if len(nodes) < whole else []
        if len(nodes) > max_nodes:
            nodes = shortened(nodes, min(KEPT_NODES, max_nodes))
            how.append("its middle is left out")
        notes += [f"The graph has {whole:,} nodes, so {' and '.join(how)}."]
        notes += ["To see it all, pass max_nodes=None."]
    style = Style(nodes, is_overview=is_large and any(node.inside for node in nodes))
    if direction is None:
        direction = "right" if style.is_overview and len(nodes) <= MOST_ACROSS else "down"
    style.is_narrow = direction == "right"
    labels = {node: style.label(node, node.grad) for node in nodes}
    return lay_out(labels, footer(notes, style.legend()), direction)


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
            node.grad = None if grad is None else np.asarray(grad)
        return ["grad is as backward() left it; colour shows the largest |grad|"]
    add_gradients(outputs, nodes)
    return [f"grad = ∂ {meaning(outputs, nodes)} / ∂ node; colour shows the largest |grad|"]
