"""Epochs of a second-order method: one step on all the rows, or one on each batch."""

import math

import numpy as np

from .. import nn
from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..nn.losses import residuals
from ..second_order import Solver
from ..second_order.descent import Descent
from ..second_order.objective import Objective
from ..second_order.residuals import FlatResiduals
from .batches import Batches
from .task import Task


class SolverEpochs:
    stopped: str | None = None

    def __init__(self, task: Task, solver: Solver, batches: Batches, backend: str | None) -> None:
        """With no back end, the loss and its derivatives run eagerly."""
        self.solver, self.batches = solver, batches
        # The batch is a Tensor, so that compiled code reads it afresh.
        self._rows = rows = None if batches.is_full else Tensor(np.zeros(1, np.int64))
        wants_residuals = solver.function_type is FlatResiduals
        if wants_residuals and task.loss is not nn.mse:
            raise ValueError(
                "Levenberg-Marquardt needs residuals, so it fits only loss='mse': for another loss "
                "choose another method, such as 'lbfgs'"
            )

        def closure() -> Array:
            return _residuals(task, rows) if wants_residuals else task.objective(rows)

        self._objective = Objective(solver.function_type(closure, solver.parameters), backend)
        self._is_never_negative = task.has_library_loss
        self._descent: Descent | None = None

    def run(self, epochs: int) -> list[float]:
        """Train, and return each epoch's mean loss before its steps."""
        losses: list[float] = []
        earlier = self.solver.evaluations - self._objective.evaluations
        while len(losses) < epochs and not self.stopped:
            losses.append(self._full_epoch() if self._rows is None else self._epoch(self._rows))
        self.solver.evaluations = earlier + self._objective.evaluations
        return losses

    def _epoch(self, rows: Tensor) -> float:
        order, sizes = self.batches.draw(self.solver.steps, 1), self.batches.sizes
        losses = []
        for batch in np.split(order, np.cumsum(sizes)[:-1]):
            rows.data = batch
            losses.append(self.solver.step_on(self._objective).loss)
        return float(np.average(losses, weights=sizes))

    def _full_epoch(self) -> float:
        """While the loss stays the same function, the driver can tell when to stop."""
        objective, descent = self._objective, self._descent
        if objective.function.is_random:
            return self.solver.step_on(objective).loss
        if descent is None or not np.array_equal(descent.point.x, objective.function.read()):
            descent = self._descent = Descent(self.solver, objective)  # a callback may move weights
            if objective.function.is_random:
                return self._full_epoch()
        loss = descent.point.loss
        if loss == 0 and self._is_never_negative:  # going on would only inflate the weights
            self.stopped = "converged"
            return 0.0
        if descent.step():
            objective.finish_step(descent.point.x)
            self.solver.steps += 1
        elif descent.status == "diverged":
            raise self.solver.divergence()
        self.stopped = descent.status
        return loss


def _residuals(task: Task, rows: Tensor | None) -> list[Array]:
    """Residuals r such that ½‖r‖² is the task's objective: the mean squared error, plus L2."""
    X, y = (task.X, task.y) if rows is None else (task.X[rows], task.y[rows])
    errors = residuals(task.model(X), y)
    return [
        errors * math.sqrt(2 / errors.size),
        *(w * math.sqrt(task.l2) for w in task.penalised()),
    ]
