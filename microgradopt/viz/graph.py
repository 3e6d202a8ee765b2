"""`draw`: the computation graph, with its values and gradients."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..compiler import Jitted
from ..engine.tensor import Tensor
from ..engine.tracing.program import Program
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves
from ..files import FilePath, format_of
from .boxes import chooser, collapsed, put_in_boxes, shortened
from .layout import lay_out
from .nodes import Node, gradients_by_arrival, read_program, read_tensors
from .rendering import FORMATS, Drawing

MOST_NODES = 300
KEPT_NODES = 24  # of a graph that is too large: few enough to take in at a glance


def draw(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    gradients: bool = True,
    collapse: Any = False,
    direction: str = "down",
    max_nodes: int | None = MOST_NODES,
    args: Sequence[Any] | None = None,
) -> Drawing:
    """The graph behind y as a `graphviz.Digraph`, written to `path` (.svg .png .pdf .dot) if given.

    y: a Tensor, a list or dict of them, or a function made by `jit`.
    names: more names for Tensors and arrays, such as {"h": h} or `locals()`.
    model: names the parameters by their place, if y did not come from calling the model.
    gradients: False shows the forward pass alone. Drawing never changes any `grad`.
    collapse: True makes each layer one node. Or list layers, by place, Module or class.
    direction: "down" or "right".
    max_nodes: a larger graph is cut down, and the picture says how. None draws it all.
    args: for a compiled function, the arguments whose values to show. No state is changed.

    >>> x = Tensor(3.0, requires_grad=True, name="x")
    >>> draw(x * x).source.count("->")
    2
    """
    if max_nodes is not None and not max_nodes >= 4:
        raise ValueError(f"max_nodes is None, or at least 4: not {max_nodes!r}")
    if isinstance(y, (Jitted, Program)):
        nodes, notes = _program_nodes(y, args), []
    elif args is not None:
        raise TypeError("args goes with a function made by mg.jit: otherwise, draw f(*args)")
    else:
        outputs, by_tensor = _tensor_nodes(y, names, model)
        notes = _add_gradients(outputs, by_tensor) if gradients else []
        nodes = list(by_tensor.values())

    nodes = collapsed(nodes, chooser(collapse, nodes))
    if max_nodes is not None and len(nodes) > max_nodes:
        whole = len(nodes)
        nodes = collapsed(nodes, chooser(True, nodes))
        how = ["layers are collapsed"] if len(nodes) < whole else []
        if len(nodes) > max_nodes:
            nodes = shortened(nodes, min(KEPT_NODES, max_nodes))
            how.append("its middle is left out")
        notes += [f"The graph has {whole:,} nodes, so {' and '.join(how)}."]
        notes += ["To see it all, pass max_nodes=None."]
    drawing = lay_out(nodes, notes, direction)
    if path is not None:
        drawing.write(path)
    return drawing


def backprop_frames(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    direction: str = "down",
) -> list[Drawing]:
    """Backprop step by step: a drawing for each node as its gradient arrives, all in one layout.

    With the path "step.png", it writes step-01.png, step-02.png and so on.
    """
    outputs, by_tensor = _tensor_nodes(y, names, model)
    if len(by_tensor) > MOST_NODES:
        raise ValueError(
            f"frames are for graphs of up to {MOST_NODES} nodes, not {len(by_tensor):,}: use draw"
        )
    waiting = []
    for x, g in gradients_by_arrival(outputs).items():
        by_tensor[x].grad = g
        waiting.append(by_tensor[x])
    if not waiting:
        raise ValueError("there is no backprop to show: no Tensor here has requires_grad=True")
    nodes, legend = list(by_tensor.values()), _meaning(outputs, by_tensor)
    frames = [
        lay_out(nodes, [f"step {k} of {len(waiting)}", *legend], direction, node, set(waiting[k:]))
        for k, node in enumerate(waiting, 1)
    ]
    if path is not None:
        format_of(path, FORMATS)
        digits = max(2, len(str(len(frames))))
        for k, frame in enumerate(frames, 1):
            frame.write(Path(path).with_stem(f"{Path(path).stem}-{k:0{digits}}"))
    return frames


def _tensor_nodes(
    y: Any, names: Mapping[str, Any] | None, model: Any
) -> tuple[list[Tensor], dict[Any, Node]]:
    outputs = leaves(y)
    if not outputs or not all(isinstance(x, Tensor) for x in outputs):
        raise TypeError(
            "draw takes Tensors, such as model(X) or a loss, or a function made by mg.jit: not "
            f"{type(y).__name__}. mg.grad and its kin return a Tensor when given one that has "
            "requires_grad=True"
        )
    if active_recording():
        raise RuntimeError(
            "a function cannot draw while it is recorded: draw the compiled function"
        )
    given = {**(names or {}), **(y if isinstance(y, dict) else {})}
    # A notebook's locals() hold its latest results under names such as `_` and `_3`.
    by_id = {id(x): str(name) for name, x in given.items() if not re.fullmatch(r"_+\d*", str(name))}
    nodes = read_tensors(outputs, by_id)
    put_in_boxes(nodes, model)
    return outputs, nodes


def _program_nodes(function: Jitted | Program, args: Sequence[Any] | None) -> list[Node]:
    if args is None or isinstance(function, Program):
        return read_program(function if isinstance(function, Program) else function.program)
    if not isinstance(args, (list, tuple)):
        raise TypeError("args is a tuple of the function's arguments, such as args=(x,)")
    variant, inputs = function.prepare(tuple(args), {})
    return read_program(variant.program, [*inputs, *variant.hidden_arguments(), *variant.state])


def _add_gradients(outputs: list[Tensor], nodes: dict[Any, Node]) -> list[str]:
    """Fill in the gradients, and say what they are the gradients of."""
    if not any(y.requires_grad for y in outputs):
        return ["No graph: nothing here came from a Tensor that requires grad."]
    # Many numbers have no one gradient, unless a backward pass has been through them.
    if all(y.size > 1 and y.grad is not None for y in outputs):
        found = {x: x.grad for x in nodes if isinstance(x, Tensor)}
        notes = ["grad is as backward() left it; colour shows the largest |grad|"]
    else:
        found, notes = gradients_by_arrival(outputs), _meaning(outputs, nodes)
    for x, g in found.items():
        nodes[x].grad = g
    return notes


def _meaning(outputs: list[Tensor], nodes: dict[Any, Node]) -> list[str]:
    y = outputs[0]
    name = (nodes[y].name or "output") if len(outputs) == 1 else "outputs"
    name = name if len(outputs) == y.size == 1 else f"sum({name})"
    return [f"grad = ∂ {name} / ∂ node; colour shows the largest |grad|"]
