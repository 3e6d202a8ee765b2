"""Saying so when a fit ends worse than a constant answer, and naming the usual cause."""

import warnings

import numpy as np

from ..engine import no_grad
from ..engine.boundary import value_of
from ..engine.tensor import wrap
from .task import Task


def warn_if_worse_than_a_constant(task: Task, outputs: np.ndarray) -> None:
    """Any constant with a lower loss proves it, so the likeliest ones are tried."""
    y, w = task.y.value, value_of(task.sample_weight)

    def loss_at(answer: np.ndarray) -> float:
        given = [answer + np.zeros_like(outputs), y, w]
        if not task.has_library_loss:  # the user's loss is always given Tensors
            given = [x if x is None else wrap(x) for x in given]
        try:
            return float(task.loss_of(*given).item())
        except (ValueError, ArithmeticError):  # a user's loss need not take a constant
            return np.nan

    with np.errstate(all="ignore"), no_grad():
        constants = [outputs.mean(0)]
        if outputs.size == y.size:
            mean = np.average(y, 0, w).reshape(outputs.shape[1:])
            constants += [mean, np.log(mean / (1 - mean))] if task.cut == 0 else [mean]
        elif task.metric == "accuracy" and outputs.ndim == 2:
            counts = np.bincount(y.ravel().astype(int), w, outputs.shape[1]) + 1e-9
            constants += [np.log(counts) if outputs.min() < 0 else counts / counts.sum()]
        loss = loss_at(outputs)
        best = min(filter(np.isfinite, map(loss_at, constants)), default=loss)
    if loss > best + 1e-4 * abs(best) and np.any(y != y[0]):
        warnings.warn(
            f"the model ends worse than a constant answer: its loss is {loss:.4g}, against "
            f"{best:.4g}. {unscaled(task)}Try another learning rate, or more epochs",
            stacklevel=4,  # past `fit` and its decorator, to the caller
        )


def unscaled(task: Task) -> str:
    """A sentence on the columns whose numbers are far from 1 in size, if there are any."""
    found = []
    for side, data, names in ("X", task.X.value, task.columns), ("y", task.y.value, task.targets):
        columns = data.reshape(len(data), -1)
        sizes = np.maximum(abs(columns.mean(0)), columns.std(0))
        is_embedded = task.is_library_code and data.dtype.kind == "i"
        are_codes = is_embedded if side == "X" else task.metric == "accuracy"
        for k in () if are_codes else np.flatnonzero((sizes > 10) | ((sizes > 0) & (sizes < 1e-3))):
            place = f"column {k} of {side}" if data.ndim > 1 else side
            found.append(f"{repr(names[k]) if k < len(names) else place} (about {sizes[k]:.2g})")
    listed = ", ".join(found[:8]) + (f" and {len(found) - 8} more" if len(found) > 8 else "")
    return f"These are unscaled: {listed}. Use (x − mean) / std instead. " if found else ""
