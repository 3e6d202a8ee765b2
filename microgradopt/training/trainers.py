"""Running epochs safely. A trainer's `run(most)` runs some, and returns their mean losses."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..engine.modes import mode, using
from ..engine.nans import is_finite
from ..engine.tensor import Tensor
from ..nn import BatchNorm, Module
from ..optim import FirstOrder
from ..optim.closures import loss_and_gradients
from ..second_order import Solver
from ..second_order.stopping.status import Status
from .batches import Batches
from .checkpoint import checkpoint
from .loop import train_epoch
from .task import Task
from .trial import changes_its_own_loss, trying
from .verdict import unscaled

SECONDS_AT_ONCE = 0.1  # so that a progress bar moves, and Ctrl-C loses little


class GradientTrainer:
    """A first-order rule runs unchecked, for speed. Epochs that diverge are undone and redone."""

    backend: str | None = None  # its steps run eagerly
    stopped = None  # it never knows that it has finished

    def __init__(self, task: Task, optimizer: FirstOrder, batches: Batches) -> None:
        self.task, self.optimizer, self.batches = task, optimizer, batches
        self.seconds_an_epoch = math.inf

    @using(check_nan=False)
    @np.errstate(all="ignore")
    def run(self, most: int) -> list[float]:
        epochs = min(most, max(1, int(SECONDS_AT_ONCE / self.seconds_an_epoch)))
        while epochs:
            state, start = self.prepare(), time.perf_counter()
            if losses := self._attempt(partial(self.train, epochs), state):
                self.seconds_an_epoch = max(time.perf_counter() - start, 1e-9) / len(losses)
                return losses
            epochs //= 2  # close in on the epoch that diverges
        losses = list(map(self._checked_step, self.batches.epoch(self.optimizer.steps)))
        return [float(np.dot(losses, self.batches.shares))]

    def prepare(self) -> Sequence[Module | Tensor]:
        """Get ready to train, and return all that `train` may change."""
        optimizer = self.optimizer
        return [self.task.model, *optimizer.parameters, *optimizer.named_tensors().values()]

    def train(self, epochs: int) -> list[float]:
        return [train_epoch(self.task, self.optimizer, self.batches) for _ in range(epochs)]

    def _attempt(self, train: Callable[[], list[float]], state: Sequence[Any]) -> list[float]:
        """The losses of `train()`, or none if it diverges. Unless it succeeds, it is undone."""
        go_back = checkpoint(*state)
        try:
            losses = train()
            if all(map(math.isfinite, losses)) and self._has_finite_weights():
                return losses
        except BaseException as error:  # a NaN may also be why the user's code has failed
            if not isinstance(error, FloatingPointError) and self._has_finite_weights():
                go_back()
                raise
        go_back()
        return []

    def _has_finite_weights(self) -> bool:
        return all(is_finite(p.value) for p in self.optimizer.parameters)

    def _checked_step(self, rows: np.ndarray | None) -> float:
        """One eager step. If it diverges it is undone, and the error says why."""
        objective, state = partial(self.task.objective, rows), GradientTrainer.prepare(self)
        if losses := self._attempt(lambda: [self.optimizer.step(objective).item()], state):
            return losses[0]
        raise FloatingPointError(
            f"training diverged at step {self.optimizer.steps + 1}: {self._cause(objective)}. "
            f"The model keeps its last finite weights. {unscaled(self.task)}"
            "Try a lower learning rate, or clip_norm"
        )

    def _cause(self, objective: Callable[[], Tensor]) -> str:
        try:
            with trying(self.task.model), using(check_nan=True):
                loss, _ = loss_and_gradients(objective, self.optimizer.parameters)
        except FloatingPointError as error:  # it names the op that made a NaN
            return str(error)
        return "a weight would not be finite" if is_finite(loss.value) else "the loss is infinite"


class SolverTrainer:
    """A solver tries many weights in each step, but a model's running statistics must move once."""

    def __init__(self, task: Task, solver: Solver, batches: Batches, backend: str | None):
        from .solver_epochs import SolverEpochs  # only now: its stopping tests are slow to import

        modules = task.model.named_modules().values() if batches.is_full else ()
        self._norms = [m for m in modules if isinstance(m, BatchNorm)]
        if not task.is_library_code and changes_its_own_loss(task):
            task, backend = copy.copy(task), None  # only Python can undo the user's changes
            task.model = Rewindable(task.model)
        self.backend, self._epochs = backend, SolverEpochs(task, solver, batches, backend)

    @property
    def stopped(self) -> Status | None:
        return self._epochs.stopped

    def run(self, epochs: int) -> list[float]:
        # One step can change every activation, so BatchNorm's averages would lag far behind. But a
        # full batch's statistics are exact, and with a momentum of 1 each step takes them.
        momenta = [layer.momentum for layer in self._norms]
        for layer in self._norms:
            layer.momentum = 1.0 if layer.momentum else 0.0
        try:
            return [self._epochs.run_epoch()]
        finally:
            for layer, momentum in zip(self._norms, momenta):
                layer.momentum = momentum


class Rewindable(Module):
    """A model whose whole state `random.rewound` puts back, as it does a dropout's stream."""

    def __init__(self, model: Module) -> None:
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        if mode.draws is not None and self not in mode.draws:
            mode.draws[self] = checkpoint(self.model)
        return self.model(x)

    def assign(self, go_back: Callable[[], None]) -> None:
        go_back()
