"""How training is going: the loss by epoch, and what flows through each layer."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .. import nn
from ..engine import Tensor, gradients, ops, random
from .boxes import collapsed, parts, put_in_boxes
from .canvas import (
    Axes,
    Canvas,
    Figure,
    Target,
    legend,
    literal,
    numbers,
    padded,
    spans_decades,
    tidy,
)
from .colours import BLUE, RED, line_style
from .nodes import Node, read_tensors

ACTIVATIONS = (ops.relu, ops.tanh, ops.sigmoid, ops.softplus)  # those that are a single op
BINS = 60


def learning_curve(history: Any, path: Target = None, *, ax: Axes | None = None) -> Figure:
    """The training loss by epoch and, if there is one, the validation loss with its lowest point.

    `history` is what `fit` returned, or a list of losses. A dict of those compares runs by name.
    """
    is_alone = not isinstance(history, Mapping)
    runs = {"training": history} if is_alone else history
    curves = {name: _losses(run) for name, run in runs.items()}
    if not curves:
        raise ValueError("there are no runs to plot")
    canvas = Canvas(path, ax)
    ax, lines = canvas.ax, []
    for position, (name, (training, validation)) in enumerate(curves.items()):
        epochs, colour = np.arange(1, len(training) + 1), line_style(position)["color"]
        lines += ax.plot(epochs, training, c=colour, marker="." * (len(training) < 20), label=name)
        if np.isfinite(validation).any():
            label, colour = ("validation", RED) if is_alone else (f"{name}, validation", colour)
            lines += ax.plot(epochs[: len(validation)], validation, "--", c=colour, label=label)
            best = int(np.nanargmin(validation)) + 1
            dot = ax.plot(
                best, validation[best - 1], "o", c=colour, label=f"lowest, at epoch {best}"
            )
            lines += dot if is_alone else []
    if spans_decades(np.concatenate([curve for pair in curves.values() for curve in pair])):
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True, nbins=6)
    tidy(ax, "epoch", "loss")
    legend(ax, lines, beside=len(lines) > 4)
    return canvas.finish()


def _losses(history: Any) -> tuple[np.ndarray, np.ndarray]:
    training = numbers(getattr(history, "loss", history))
    if training.ndim != 1:
        raise ValueError("a learning curve needs the History from `fit`, or a list of losses")
    return training, numbers(getattr(history, "val_loss", ()))


def layer_histograms(loss: Callable[[], Tensor], model: nn.Module, path: Target = None) -> Figure:
    """Each layer's outputs, and the sizes of the loss's gradient there. No `grad` is changed.

    `loss` is a closure, as for `step`. A layer that feeds an activation is shown after it.
    """
    if not callable(loss) or not isinstance(model, nn.Module):
        raise TypeError("layer_histograms takes a function that returns the loss, and the model")
    total = _as_in_training(loss, model)
    if not (layers := _layer_outputs(total, model)):
        raise ValueError("the loss was not computed from this model's layers, outside no_grad")
    names, outputs = list(layers.values()), list(layers)
    canvas = Canvas(path, None, (9, 1.6 + 0.55 * len(layers)))
    # The last layer gets axes of its own, or its logits would dwarf the hidden layers.
    groups = [rows for rows in np.split(np.arange(len(layers)), [-1]) if rows.size]
    grid = canvas.panels(len(groups), 2, height_ratios=list(map(len, groups)))
    slopes = gradients(total, outputs)
    for (left, right), rows in zip(grid, groups):
        _ridges(left, [numbers(outputs[k]) for k in rows], log=False)
        _ridges(right, [abs(numbers(slopes[k])) for k in rows], log=True)
        left.set_yticks(rows[0] - rows, [literal(names[k]) for k in rows], va="bottom")
    left.set_xlabel("activation")
    right.set_xlabel("size of the gradient, |∂loss/∂activation|")
    return canvas.finish()


def _as_in_training(loss: Callable[[], Tensor], model: nn.Module) -> Tensor:
    """The loss without dropout. A BatchNorm keeps its mode, for its averages may be untrained."""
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
    nodes = [x for x in collapsed(nodes, parts(nodes)) if x.operands and x.origin in mine]
    for node in nodes:
        box = node.inside[-1].boxes[-1] if node.inside else None
        if box is None:
            activates = node.origin.op in ACTIVATIONS
        else:
            activates = box.kind == "function" or isinstance(box.maker, nn.layers.Activation)
        if box or activates or node is nodes[-1]:
            kind = node.op.partition("(")[0] if box or activates else "output"
            fed_by = [found.pop(x) for x in node.inputs if activates and x in found]
            found[node] = f"{node.name} {kind}" if node.name else ", ".join([*fed_by, kind])
    return {node.origin: name for node, name in found.items()}


def _ridges(ax: Axes, samples: list[np.ndarray], log: bool) -> None:
    """A histogram for each layer, one under another. Zeros are counted, for they would dwarf it."""
    shown = [x[np.isfinite(x) & (x != 0)] for x in samples]
    shown = [np.log10(x) if log else x for x in shown]
    ends = [np.quantile(x, [0.005, 0.995]) for x in shown if x.size]
    low, high = padded(ends or 0, 0)
    low, high = (np.floor(low), np.ceil(high)) if log else (low, high)  # whole decades
    edges, colour = np.linspace(low, high, BINS + 1), RED if log else BLUE
    for row, (x, values) in enumerate(zip(samples, shown)):
        counts = np.histogram(values, edges)[0]
        tops = 0.7 * counts / max(counts.max(), 1) - row
        ax.stairs(tops, 10**edges if log else edges, baseline=-row, fill=True, color=colour)
        note = f"{np.mean(x == 0):.0%} zero, " * bool(np.any(x == 0))
        note += f"rms {np.sqrt(np.mean(x**2)):.2g}"
        ax.text(1, 0.74 - row, note, transform=ax.get_yaxis_transform(), ha="right", size=8)
    ax.set(xscale="log" if log else "linear", ylim=(1 - len(samples), 1), yticks=[], xmargin=0)
    ax.tick_params(which="minor", labelbottom=False)
    tidy(ax, "", "")
