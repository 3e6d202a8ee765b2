"""Epochs of a first-order rule, eager or compiled. One that fails leaves no trace."""

import math
import re
import time

import numpy as np

from ..engine.modes import using
from ..optim import FirstOrder
from .batches import Batches
from .checkpoint import checkpoint
from .compiled import CompiledEpochs
from .loop import train_epoch
from .task import Task
from .verdict import unscaled

EAGER_SECONDS = 0.005  # of epochs between checkpoints, so that short ones do not pay for one each


class GradientEpochs:
    stopped = None  # a first-order rule never knows that it has finished

    def __init__(self, task: Task, optimizer: FirstOrder, batches: Batches, backend: str | None):
        """With no back end, the steps run eagerly."""
        self.task, self.optimizer, self.batches = task, optimizer, batches
        self._compiled = CompiledEpochs(task, optimizer, batches, backend) if backend else None

    def run(self, most: int) -> list[float]:
        """Run from one to `most` epochs, and return their mean losses."""
        epochs = min(most, self._compiled.most_epochs()) if self._compiled else 0
        while self._compiled and epochs:
            try:
                return list((self._compiled.run(epochs) * self.batches.shares).sum(1).tolist())
            except FloatingPointError:  # close in on the epoch: an eager run can name the cause
                epochs //= 2
        return self._eagerly(most)

    def _eagerly(self, most: int) -> list[float]:
        task, optimizer, end = self.task, self.optimizer, time.perf_counter() + EAGER_SECONDS
        go_back = checkpoint(task.model, optimizer.named_tensors().values())
        losses: list[float] = []
        try:
            with using(check_nan=True), np.errstate(all="ignore"):
                while not losses or (len(losses) < most and time.perf_counter() < end):
                    if not math.isfinite(loss := train_epoch(task, optimizer, self.batches)):
                        raise FloatingPointError(f"at step {optimizer.steps}, the loss is infinite")
                    losses.append(loss)
            return losses
        except BaseException as error:
            named = re.search(r"at step (\d+). (.*?)(, so the step|$)", str(error), re.DOTALL)
            go_back()
            if not (named and isinstance(error, FloatingPointError)):
                raise
        if losses:  # these epochs were sound, so they are run again and kept
            return self._eagerly(len(losses))
        raise FloatingPointError(
            f"training diverged at step {named[1]}: {named[2]}. The model keeps the weights of its "
            f"last finite epoch. {unscaled(task)}Try a lower learning rate, or clip_norm"
        )
