"""How training is going: the loss and the curvature by epoch, and what flows through each layer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import nn
from ..engine import Tensor, gradients, ops, random
from . import canvas
from .boxes import collapsed, innermost, put_in_boxes
from .canvas import Axes, Figure, Target, axes_for, finish, legend, numbers, tidy
from .colours import BLACK, BLUE, RED, line_style
from .nodes import Node, read_tensors

ACTIVATIONS = (ops.relu, ops.tanh, ops.sigmoid, ops.softplus)  # those that are a single op
BINS = 60


def learning_curve(history: Any, path: Target = None, *, ax: Axes | None = None) -> Figure:
    """The training loss by epoch and, if there is one, the validation loss with its lowest point.

    `history` is what `fit` returned, or a list of losses. A dict of those compares runs by name.
    """
    is_alone = not isinstance(history, Mapping)
    runs = {"training": history} if is_alone else history
    losses = [numbers(getattr(run, "loss", run)) for run in runs.values()]
    if {loss.ndim for loss in losses} != {1}:
        raise ValueError("a learning curve needs the History from `fit`, or a list of losses")
    ax, lines = axes_for(path, ax), []
    for position, (name, loss) in enumerate(zip(runs, losses)):
        epochs, colour = np.arange(1, len(loss) + 1), line_style(position)["color"]
        lines += ax.plot(epochs, loss, c=colour, marker="." * (len(loss) < 20), label=name)
        if np.isfinite(validation := numbers(getattr(runs[name], "val_loss", ()))).any():
            label, colour = ("validation", RED) if is_alone else (f"{name}, validation", colour)
            lines += ax.plot(epochs[: len(validation)], validation, "--", c=colour, label=label)
            k = np.nanargmin(validation)
            dot = ax.plot(k + 1, validation[k], "o", c=colour, label=f"lowest, at epoch {k + 1}")
            lines += dot if is_alone else []
    if canvas.spans_decades(np.concatenate([line.get_ydata() for line in lines])):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, nbins=6)
    tidy(ax, "epoch", "loss")
    legend(ax, lines)
    return finish(ax, path)


def top_eigenvalue(
    values: ArrayLike,
    path: Target = None,
    *,
    ax: Axes | None = None,
    steps: ArrayLike | None = None,
    lr: float | None = None,
) -> Figure:
    """The Hessian's largest eigenvalue at `steps` of a run. Above 2/`lr`, descent is unstable."""
    if lr is not None and not lr > 0:
        raise ValueError(f"lr must be positive, not {lr}")
    ax, values = axes_for(path, ax), numbers(values).ravel()
    steps = np.arange(len(values)) if steps is None else numbers(steps)
    lines = ax.plot(steps, values, marker="." * (len(values) < 40), c=BLUE, label="top eigenvalue")
    if lr is not None:
        lines.append(ax.axhline(2 / lr, color=BLACK, ls="--", lw=1, label=f"2/η = {2 / lr:.3g}"))
    ax.locator_params(axis="x", integer=True, nbins=6)
    ax.set_ylim(bottom=min(0, ax.get_ylim()[0]))
    tidy(ax, "step", "top eigenvalue of the Hessian")
    legend(ax, lines)
    return finish(ax, path)


def layer_histograms(loss: Callable[[], Tensor], model: nn.Module, path: Any = None) -> Figure:
    """Each layer's outputs, and the sizes of the loss's gradient there. No `grad` is changed.

    `loss` is a closure, as for `step`. A layer that feeds an activation is shown after it.
    """
    if not callable(loss) or not isinstance(model, nn.Module):
        raise TypeError("layer_histograms takes a function that returns the loss, and the model")
    total = _without_dropout(loss, model)
    if not (layers := _layer_outputs(total, model)):
        raise ValueError("the loss was not computed from this model's layers, outside no_grad")
    rows = list(zip(layers.values(), layers, gradients(total, list(layers))))
    # The last layer gets axes of its own, or its logits would dwarf the hidden layers.
    groups = [group for group in (rows[:-1], rows[-1:]) if group]
    figure = canvas.new_figure((9, 1.6 + 0.55 * len(rows)), is_shown=path is None)
    grid = figure.subplots(len(groups), 2, squeeze=False, height_ratios=list(map(len, groups)))
    for (left, right), group in zip(grid, groups):
        names, outputs, slopes = zip(*group)
        _ridges(left, [numbers(x) for x in outputs], log=False)
        _ridges(right, [abs(numbers(g)) for g in slopes], log=True)
        left.set_yticks(-np.arange(len(group)), map(canvas.literal, names), va="bottom")
    left.set_xlabel("activation")
    right.set_xlabel("size of the gradient, |∂loss/∂activation|")
    return finish(left, path)


def _without_dropout(loss: Callable[[], Tensor], model: nn.Module) -> Tensor:
    """A BatchNorm keeps its mode, for its averages may be untrained."""
    modules = model.named_modules().values()
    paused = [x for x in modules if x.training and not isinstance(x, nn.BatchNorm)]
    try:
        for module in paused:
            module.training = False
        with random.rewound():
            return loss()
    finally:
        for module in paused:
            module.training = True


def _layer_outputs(total: Tensor, model: nn.Module) -> dict[Tensor, str]:
    """What the model's layers and activations gave, in order, and its own output."""
    modules = set(map(id, model.named_modules().values()))
    nodes, found = put_in_boxes(read_tensors(total), model), dict[Node, str]()
    mine = {x.origin for x in nodes if x.operands and any(id(b.maker) in modules for b in x.boxes)}
    nodes = [x for x in collapsed(nodes, innermost(nodes)) if x.operands and x.origin in mine]
    for node in nodes:
        box = node.inside[-1].boxes[-1] if node.inside else None
        if box is None:
            is_activation = node.origin.op in ACTIVATIONS
        else:
            is_activation = box.kind == "function" or isinstance(box.maker, nn.layers.Activation)
        kind = node.op.partition("(")[0]
        if is_activation:  # it takes the place of the layer that feeds it
            fed_by = [found.pop(x) for x in node.inputs if x in found]
            found[node] = f"{node.name} {kind}" if node.name else ", ".join([*fed_by, kind])
        elif box or node is nodes[-1]:
            found[node] = f"{node.name} {kind if box else 'output'}".strip()
    return {node.origin: name for node, name in found.items()}


def _ridges(ax: Axes, samples: list[np.ndarray], log: bool) -> None:
    """A histogram for each layer, one under another. Zeros are counted, for they would dwarf it."""
    shown = [x[np.isfinite(x) & (x != 0)] for x in samples]
    shown = [np.log10(x) if log else x for x in shown]
    low, high = canvas.padded([np.quantile(x, [0.005, 0.995]) for x in shown if x.size] or 0, 0)
    low, high = (np.floor(low), np.ceil(high)) if log else (low, high)  # whole decades
    edges, colour = np.linspace(low, high, BINS + 1), RED if log else BLUE
    for row, (x, values) in enumerate(zip(samples, shown)):
        counts = np.histogram(values, edges)[0]
        tops = 0.7 * counts / max(counts.max(), 1) - row
        ax.stairs(tops, 10**edges if log else edges, baseline=-row, fill=True, color=colour)
        zeros = "" if x.all() else f"{np.mean(x == 0):.0%} zero, "
        note = f"{zeros}rms {np.sqrt(np.mean(x**2)):.2g}"
        ax.text(1, 0.74 - row, note, transform=ax.get_yaxis_transform(), ha="right", size=8)
    ax.set(xscale="log" if log else "linear", ylim=(1 - len(samples), 1), yticks=[], xmargin=0)
    ax.tick_params(which="minor", labelbottom=False)
    tidy(ax, "", "")
