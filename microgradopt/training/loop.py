"""The training loop: for each epoch, for each batch, a step."""

import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..optim import FirstOrder
from ..second_order.stopping.status import Status
from .batches import Batches
from .checkpoint import checkpoint
from .history import History, means_stop
from .task import Task

Callback = Callable[[History], object]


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
    history: History,
    run_epochs: Callable[[int], list[float]],
    epochs: int,
    validate: Callable[[], tuple[float, float]] | None,
    patience: int | None,
    callbacks: Sequence[Callback],
) -> None:
    """Train the history's model until the epochs are used up, or something stops the run.

    `run_epochs(n)` does `train_epoch` up to n times, in Python or as machine code, and returns
    the losses. `validate()` returns the loss and the score on the held-out rows. The run stops
    after `patience` epochs without a lower such loss, and the best weights are put back.
    """
    model, back_to_best = history.model, None
    model.train()  # this only sets the mode: dropout is on
    try:
        while history.epochs < epochs and not history.stopped_early:
            start = time.perf_counter()
            losses = run_epochs(1 if validate or callbacks else epochs - history.epochs)
            history.add(losses, seconds=time.perf_counter() - start)

            if validate:
                epochs_since_best = history.add_validation(*validate())
                if patience and epochs_since_best == 0:
                    # A function that will restore the weights as they are now.
                    back_to_best = checkpoint(model, *history.optimizer.parameters)
                if patience and epochs_since_best >= patience:
                    history.stopped = Status.PATIENCE  # this makes `stopped_early` true

            for callback in callbacks:
                if means_stop(callback(history)):
                    history.stopped = Status.CALLBACK
                if not model.training:  # the callback called eval(), which turns dropout off
                    model.train()
    finally:  # however the run ends, the model is left ready to use
        if back_to_best:
            back_to_best()
        model.eval()
