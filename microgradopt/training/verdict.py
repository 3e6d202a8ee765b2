"""Saying so when a fit ends worse than a constant answer, and naming the usual cause."""

import warnings

import numpy as np

from ..engine import no_grad
from ..engine.boundary import value_of
from ..engine.ops import Array
from ..engine.tensor import wrap
from .task import Task


def warn_if_worse_than_a_constant(task: Task, outputs: Array) -> None:
    """Any constant with a lower loss proves it, so the likeliest ones are tried."""
    y, outputs = task.y.value, np.asarray(value_of(outputs))
    w = None if task.sample_weight is None else task.sample_weight.value
    with np.errstate(all="ignore"), no_grad():
        constants = [outputs.mean(0)]
        if outputs.size == y.size:
            mean = np.average(y, 0, w)
            constants += [mean, np.log(mean / (1 - mean)) if task.cut == 0 else np.median(y, 0)]
        elif task.metric == "accuracy" and outputs.ndim == 2:
            counts = np.bincount(y.ravel().astype(int), w, outputs.shape[1]) + 1e-9
            constants += [np.log(counts) if outputs.min() < 0 else counts / counts.sum()]
        answers = [outputs, *(np.resize(c, outputs.shape[1:]) + 0 * outputs for c in constants)]
        loss, *losses = [task.loss_of(wrap(a), task.y, task.sample_weight).item() for a in answers]
    best = min(filter(np.isfinite, losses), default=loss)
    if loss > best + 1e-4 * abs(best) and np.any(y != y[0]):
        warnings.warn(
            f"the model ends worse than a constant answer: its loss is {loss:.4g}, against "
            f"{best:.4g}. {unscaled(task)}Try another learning rate, or more epochs",
            stacklevel=3,
        )


def unscaled(task: Task) -> str:
    """A sentence on the columns whose numbers are far from 1 in size, if there are any."""
    found = []
    for name, data, names in (
        ("X", task.X, task.model.columns_),
        ("y", task.y, task.model.targets_),
    ):
        is_labels = name == "y" and task.metric == "accuracy"
        if is_labels or (name == "X" and data.dtype.kind != "f" and task.is_library_code):
            continue
        columns = data.value.reshape(len(data), -1)
        sizes = np.maximum(abs(columns.mean(0)), columns.std(0))
        for k in np.flatnonzero((sizes > 10) | ((sizes < 1e-3) & (np.ptp(columns, 0) > 0))):
            label = repr(names[k]) if k < len(names) else f"column {k} of {name}"
            found.append(f"{label if data.ndim > 1 else name} (about {sizes[k]:.2g})")
    listed = ", ".join(found[:8]) + (f" and {len(found) - 8} more" if len(found) > 8 else "")
    return f"These are unscaled: {listed}. Use (x − mean) / std instead. " if found else ""
