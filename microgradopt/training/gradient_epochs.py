"""Epochs of a first-order optimizer: many steps at a time, and one look at the results after."""

from typing import NoReturn

import numpy as np

from ..compiler import Jitted
from ..compiler.loop import Loop, Run, arguments
from ..engine import allow_nan, bookkeeping, gradients
from ..engine.modes import using
from ..engine.nans import is_finite
from ..engine.ops import Array
from ..optim import FirstOrder
from .batches import Batches
from .task import Task, is_library_code


class GradientEpochs:
    stopped: str | None = None  # a first-order rule never knows that it has finished

    def __init__(
        self, task: Task, optimizer: FirstOrder, batches: Batches, backend: str | None
    ) -> None:
        """With no back end, the steps run eagerly."""
        self.task, self.optimizer, self.batches = task, optimizer, batches
        self._tensors = [*task.model.named_tensors().values(), *optimizer.named_tensors().values()]
        # A schedule is Python, so its rates are worked out beforehand and fed to the steps.
        self._feeds_rates = callable(optimizer.lr) and type(optimizer).step is FirstOrder.step
        self._runs = [Run(n, [*shapes, *[()] * self._feeds_rates]) for n, shapes in batches.runs]
        takes_rows, feeds_rates = not batches.is_full, self._feeds_rates

        def step(*inputs: Array) -> Array:
            rows = inputs[0] if takes_rows else None
            rate = {"lr": bookkeeping.number(inputs[-1])} if feeds_rates else {}
            return optimizer.step(lambda: task.objective(rows), **rate)

        self._step = (
            step if backend is None else Jitted(step, backend, is_library_code(task, optimizer))
        )
        self._loop = Loop(self._step, self._runs)
        self._shares = batches.sizes / batches.sizes.sum()

    def run(self, epochs: int) -> list[float]:
        """Train, and return each epoch's mean loss. If interrupted, none of these epochs counts."""
        first = self.optimizer.steps
        streams = self.batches.draw(first, epochs)
        if self._feeds_rates:
            steps = range(first, first + epochs * len(self.batches))
            streams.append(np.array([self.optimizer.rate_at(step) for step in steps]))
        before = self._save()
        try:
            with allow_nan(), np.errstate(all="ignore"):
                losses = self._loop(streams, epochs)
        except BaseException:
            self._restore(before)
            raise
        if not self._all_finite(losses):
            self._restore(before)
            self._find_divergence(streams, epochs)
        means: list[float] = (losses.reshape(epochs, -1) * self._shares).sum(1).tolist()
        return means

    def _save(self) -> list[Array]:
        return [np.array(x.value) for x in self._tensors]

    def _restore(self, saved: list[Array]) -> None:
        for tensor, array in zip(self._tensors, saved):
            tensor.assign(array)

    def _all_finite(self, losses: Array) -> bool:
        return is_finite(losses) and all(is_finite(p.value) for p in self.optimizer.parameters)

    def _cause(self, inputs: list[Array]) -> str:
        """Why a step fails. An eager pass can name the op that makes a NaN."""
        with using(grad_enabled=True, check_nan=True):
            loss = self.task.objective(None if self.batches.is_full else inputs[0])
            if np.isinf(loss):
                return "the loss became infinite"
            try:
                gradients(loss, self.optimizer.parameters)
            except FloatingPointError as error:
                return str(error)
        return "the step would make a weight infinite or NaN"

    def _find_divergence(self, streams: list[Array], epochs: int) -> NoReturn:
        """Take the same steps again, one at a time, and stop just short of the one that fails."""
        cause = "the loss or a weight was no longer finite"
        with np.errstate(all="ignore"):
            for inputs in arguments(self._runs, streams, epochs):
                before = self._save()
                with allow_nan():
                    loss = float(self._step(*inputs))
                if not self._all_finite(loss):
                    self._restore(before)
                    cause = self._cause(inputs)
                    self._restore(before)
                    break
        raise FloatingPointError(
            f"training diverged at step {self.optimizer.steps + 1}: {cause}. The model keeps its "
            "last finite weights. Try a lower learning rate, clip_norm, or scaled inputs"
        )
