"""The training loop: for each epoch, for each batch, a step.

`fit` checks its arguments and then calls `train`, with `train_epoch` as the way to run an epoch.
A compiled run does what `train_epoch` does, in machine code and for many epochs at a time.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..optim import FirstOrder
from .batches import Batches
from .history import History
from .task import Task


def train_epoch(task: Task, optimizer: FirstOrder, batches: Batches) -> float:
    """Go through the rows once, in a new random order, and return the mean loss."""
    losses = []
    # The order follows from the steps taken so far, so a run that resumes sees the same batches.
    for rows in batches.epoch(optimizer.steps):
        # The objective is loss(model(X[rows]), y[rows]), plus any L2 penalty. The optimizer
        # computes it, finds its gradient by backprop, and moves each weight a little downhill.
        loss = optimizer.step(partial(task.objective, rows))
        losses.append(loss.item())
    return float(np.dot(losses, batches.shares))  # a short last batch counts for less


def train(
    run_epochs: Callable[[int], list[float]],
    epochs: int,
    watchers: Sequence[Callable[[History], None]],
    history: History,
) -> None:
    """Run epochs into the history, until they are used up or something stops the run.

    `run_epochs(left)` runs from one epoch to `left` of them, and returns their mean losses.
    """
    while history.epochs < epochs and not history.has_stopped_early:
        start = time.perf_counter()
        losses = run_epochs(epochs - history.epochs)
        history.add(losses, seconds=time.perf_counter() - start)
        for watch in watchers:  # validation and early stopping, the progress bar, callbacks
            watch(history)
