"""Rows held out from training: choosing them, scoring them, and stopping when they get worse."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..datasets.splitting import hold_out
from ..second_order.stopping.status import Status
from .checkpoint import checkpoint
from .history import History
from .task import ROWS_AT_ONCE, Task


class Validator:
    """Scores the held-out rows after each epoch and, with `patience`, remembers the best model."""

    def __init__(self, task: Task, patience: int | None, backend: str | None) -> None:
        self._measure: Callable[[], Any] = task.measure
        if backend and len(task) <= ROWS_AT_ONCE:
            self._measure = Jitted(task.measure, backend)
        self._patience, self._lowest = patience, math.inf
        self.restore_best: Callable[[], None] = lambda: None

    def __call__(self, history: History) -> None:
        loss, score = map(float, self._measure())
        history.val_loss.append(loss)
        history.val_score.append(score)
        if loss < self._lowest:
            if self._patience:
                self.restore_best = checkpoint(history.model, *history.optimizer.parameters)
            self._lowest, history.best_epoch = loss, history.epochs - 1
        if self._patience and history.epochs - 1 - (history.best_epoch or 0) >= self._patience:
            history.stopped = Status.PATIENCE


def split(task: Task, validation: Any, seed: int | None) -> tuple[Task, Task | None]:
    """The task to train on, and the one that is held out."""
    if isinstance(validation, (tuple, list)) and len(validation) in (2, 3):
        held_out = copy.copy(task)
        held_out.set_data(*validation)
        held_out.check_targets()
        return task, held_out
    if validation is None or np.array_equal(validation, 0):
        return task, None
    if not isinstance(validation, (float, np.floating)) or not 0 < validation < 1 or len(task) < 2:
        raise ValueError(
            "validation is (X, y), (X, y, sample_weight), or a fraction between 0 and 1 of at "
            f"least two rows, not {validation!r} of {len(task)}"
        )
    training, held = hold_out(len(task), float(validation), seed)
    return task.on_rows(training), task.on_rows(held)
