"""Epochs of a second-order method: one step on all the rows, or one on each batch."""

from functools import partial

import numpy as np

from .. import nn
from ..engine.flat import read_flat
from ..engine.tensor import Tensor
from ..second_order import Solver
from ..second_order.checks import divergence, start_of
from ..second_order.evaluation import Function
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
        function = Function(closure, solver.parameters)
        self._f = solver.objective_type(function, backend is not None, backend)
        self._is_never_negative = task.has_library_loss
        self._descent: Descent | None = None

    def run_epoch(self) -> float:
        """Train for an epoch, and return its mean loss before its steps."""
        f, descent, counted = self._f, self._descent, self._f.evaluate.count
        is_current = descent and np.array_equal(descent.point.x, read_flat(f.parameters))
        if self._rows is None and not (f.evaluate.is_random or is_current):
            descent = self._descent = Descent(self.solver, f)  # or a callback has moved the weights
        loss = self._descend(descent) if descent and not f.evaluate.is_random else self._batches()
        self.solver.evaluations += f.evaluate.count - counted
        return loss

    def _batches(self) -> float:
        """With batches or dropout each step's loss is another function, which has no end."""
        losses = []
        for rows in self.batches.epoch(self.solver.steps):
            if self._rows is not None and rows is not None:
                self._rows.data = rows
            point = start_of(self._f, self.solver.first_point)
            self.solver.step_from(self._f, point)
            losses.append(point.loss)
        return float(np.average(losses, weights=self.batches.sizes))

    def _descend(self, descent: Descent) -> float:
        loss = descent.point.loss
        if loss == 0 and self._is_never_negative:
            descent.status = Status.CONVERGED  # going on would only inflate the weights
        descent.advance(1, lambda point: None)
        self._f.finish_step(descent.point.x)
        if descent.status == Status.DIVERGED:
            raise divergence(self.solver.steps + 1)
        self.stopped = descent.status
        return loss
