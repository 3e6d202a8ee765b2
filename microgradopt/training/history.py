"""The record of a run of `fit`."""

from dataclasses import dataclass, field

import numpy as np

from ..nn import Module
from ..optim import Optimizer
from ..second_order.stopping.status import Status


def means_stop(answer: object) -> bool:
    """Only True from a callback stops a run, not whatever its last call happened to return."""
    return answer is True or answer is np.True_


@dataclass(repr=False)
class History:
    """Each list has one figure an epoch; the validation lists are empty without validation."""

    model: Module
    optimizer: Optimizer  # pass it to `fit` again to carry on
    metric: str  # what the scores are: "accuracy" or "r2"
    loss: list[float] = field(default_factory=list)  # the mean over the epoch's steps, with L2
    val_loss: list[float] = field(default_factory=list)
    val_score: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # spent in training steps, so far
    score: float | None = None  # of the final weights, on the training rows
    best_epoch: int | None = None  # the index of the lowest validation loss
    stopped: Status = Status.OUT_OF_EPOCHS  # or "patience", "callback", "interrupted", a solver's

    @property
    def epochs(self) -> int:
        return len(self.loss)

    @property
    def stopped_early(self) -> bool:
        return self.stopped != Status.OUT_OF_EPOCHS

    def add(self, losses: list[float], seconds: float) -> None:
        """Note some more epochs, which took this long together."""
        before, each = self.seconds[-1] if self.seconds else 0.0, seconds / max(len(losses), 1)
        self.seconds += [before + each * k for k in range(1, len(losses) + 1)]
        self.loss += losses

    def add_validation(self, loss: float, score: float) -> int:
        """Note how the last epoch did on the held-out rows. Returns the epochs since the best."""
        lowest = np.inf if self.best_epoch is None else self.val_loss[self.best_epoch]
        self.val_loss.append(float(loss))
        self.val_score.append(float(score))
        if self.val_loss[-1] < lowest:
            self.best_epoch = self.epochs - 1
        return self.epochs if self.best_epoch is None else self.epochs - 1 - self.best_epoch

    def latest(self) -> str:
        """The last epoch's figures, in a line."""
        names = "loss", "val_loss", f"val_{self.metric}"
        figures = zip(names, (self.loss, self.val_loss, self.val_score))
        return ", ".join(f"{name}={values[-1]:.4g}" for name, values in figures if values)

    def __repr__(self) -> str:
        return f"History({self.epochs} epochs, {self.stopped}: {self.latest()})"
