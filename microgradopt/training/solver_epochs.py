"""Epochs of a second-order method: one step on all the rows, or one on each batch."""

from functools import partial

import numpy as np

from .. import nn
from ..engine.flat import read_flat
from ..engine.tensor import Tensor
from ..second_order import Solver
from ..second_order.checks import divergence
from ..second_order.residuals import SumOfSquares
from ..second_order.stopping.descent import Descent
from ..second_order.stopping.status import Status
from .batches import Batches
from .task import Task


class SolverEpochs:
    stopped: Status | None = None

    def __init__(self, task: Task, solver: Solver, batches: Batches, backend: str | None) -> None:
        """With no back end, the loss and its derivatives run eagerly."""
        self.solver, self.batches = solver, batches
        wants_residuals = solver.objective_type is SumOfSquares
        if wants_residuals and task.loss is not nn.mse:
            raise ValueError(
                "Levenberg-Marquardt needs residuals, so it fits only loss='mse': for another loss "
                "choose another method, such as 'lbfgs'"
            )
        # The batch is a Tensor, so that compiled code reads it afresh.
        self._rows = None if batches.is_full else Tensor(np.zeros(1, np.int64))
        closure = partial(task.residuals if wants_residuals else task.objective, self._rows)
        self._f = solver.objective_type(closure, solver.parameters, backend)
        self._is_never_negative = task.has_library_loss
        self._descent: Descent | None = None

    def run(self, epochs: int) -> list[float]:
        """Train, and return each epoch's mean loss before its steps."""
        f, descent = self._f, self._descent
        earlier = self.solver.evaluations - f.evaluations
        is_current = descent and np.array_equal(descent.point.x, read_flat(f.parameters))
        if self._rows is None and not f.is_random and not is_current:  # a callback may move weights
            descent = self._descent = Descent(self.solver, f)
        if descent and not f.is_random:
            losses = self._descend(descent, epochs)
        else:
            losses = [self._epoch() for _ in range(epochs)]
        self.solver.evaluations = earlier + f.evaluations
        return losses

    def _epoch(self) -> float:
        """With batches or dropout each step's loss is another function, which has no end."""
        losses = []
        for rows in self.batches.epoch(self.solver.steps):
            if self._rows is not None and rows is not None:
                self._rows.data = rows
            losses.append(self.solver.step_on(self._f).loss)
        return float(np.average(losses, weights=self.batches.sizes))

    def _descend(self, descent: Descent, epochs: int) -> list[float]:
        losses: list[float] = []
        try:
            while len(losses) < epochs and not descent.status:
                losses.append(descent.point.loss)
                if losses[-1] == 0 and self._is_never_negative:
                    descent.status = Status.CONVERGED  # going on would only inflate the weights
                descent.advance(1, lambda point: None)
        finally:
            self._f.finish_step(descent.point.x)
        if descent.status == Status.DIVERGED:
            raise divergence(self.solver.steps + 1)
        self.stopped = descent.status
        return losses
