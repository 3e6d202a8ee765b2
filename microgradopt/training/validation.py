"""Rows held out from training: choosing them, scoring them, and stopping when they get worse."""

import math
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..engine.ops import Array
from .history import History
from .task import ROWS_AT_ONCE, Task


class Validator:
    """Scores the held-out rows after each epoch, and remembers the best weights."""

    def __init__(self, task: Task, patience: int | None, backend: str | None) -> None:
        compiles = backend is not None and len(task) <= ROWS_AT_ONCE
        self._measure = (
            Jitted(task.measure, backend, task.is_library_code) if compiles else task.measure
        )
        self._patience = patience
        self._tensors = list(task.model.named_tensors().values())
        self._lowest = math.inf
        self._best: list[Array] = []

    def is_out_of_patience(self, history: History) -> bool:
        loss, score = map(float, self._measure())
        history.val_loss.append(loss)
        history.val_score.append(score)
        if loss < self._lowest:
            self._lowest, history.best_epoch = loss, history.epochs - 1
            if self._patience is not None:
                self._best = [p.data.copy() for p in self._tensors]
        waited = history.epochs - 1 - (history.best_epoch or 0)
        return self._patience is not None and waited >= self._patience

    def restore_best(self) -> None:
        for tensor, best in zip(self._tensors, self._best):
            tensor.assign(best)


def split(task: Task, validation: Any, seed: int | None) -> tuple[Task, Task | None]:
    if isinstance(validation, (tuple, list)) and len(validation) == 2:
        return task, Task(task.model, validation[0], validation[1], task.loss)
    if validation is None or validation == 0:
        return task, None
    if not isinstance(validation, (float, np.floating)) or not 0 < validation < 1 or len(task) < 2:
        raise ValueError(
            "validation is a pair (X, y), or a fraction between 0 and 1 of at least two rows, "
            f"not {validation!r} of {len(task)}"
        )
    count = min(max(round(float(validation) * len(task)), 1), len(task) - 1)
    order = np.random.default_rng(seed).permutation(len(task))
    return task.on_rows(np.sort(order[count:])), task.on_rows(np.sort(order[:count]))
