"""Epochs of a first-order rule, eager or compiled. One that fails leaves no trace."""

import math
import re

import numpy as np

from ..engine.modes import using
from ..optim import FirstOrder
from .batches import Batches
from .checkpoint import checkpoint
from .compiled import CompiledEpochs
from .loop import train_epoch
from .task import Task
from .verdict import unscaled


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
                return list((self._compiled.run(epochs) @ self.batches.shares).tolist())
            except FloatingPointError:  # close in on the epoch: an eager run can name the cause
                epochs //= 2
        return [self._eager_epoch()]

    def _eager_epoch(self) -> float:
        go_back = checkpoint(self.task.model, self.optimizer.named_tensors().values())
        try:
            with using(check_nan=True), np.errstate(all="ignore"):
                loss = train_epoch(self.task, self.optimizer, self.batches)
            step, cause = self.optimizer.steps, "the loss had become infinite"
            if math.isfinite(loss):
                return loss
        except FloatingPointError as error:
            step, cause = (
                self.optimizer.steps + 1,
                re.sub(r".*?at step \d+. |, so the step.*", "", str(error)),
            )
        except BaseException:
            go_back()
            raise
        go_back()
        raise FloatingPointError(
            f"training diverged at step {step}: {cause}. The model keeps the finite weights of an "
            f"earlier epoch. {unscaled(self.task)}Try a lower learning rate, or clip_norm"
        )
