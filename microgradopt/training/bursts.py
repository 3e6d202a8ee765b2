"""Compiled epochs, many at a time."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..compiler.loop import Loop, Run
from ..engine import allow_nan, bookkeeping
from ..optim import FirstOrder
from .checkpoint import checkpoint


def compiled(function: Callable[..., Any], task: Any, backend: str) -> Callable[[], Any]:
    return Jitted(partial(function, task), backend, task.is_library_code)


class CompiledEpochs:
    def __init__(self, task: Any, optimizer: FirstOrder, batches: Any, backend: str) -> None:
        self.task, self.optimizer, self.batches, self._each = task, optimizer, batches, 1.0
        feeds = self._feeds = callable(optimizer.lr) and type(optimizer).step is FirstOrder.step
        takes_rows = not batches.is_full
        sizes, counts = (x[::-1].tolist() for x in np.unique(batches.sizes, return_counts=True))
        runs = [Run(n, [(size,)] * takes_rows + [()] * feeds) for size, n in zip(sizes, counts)]

        def step(*inputs: Any) -> Any:
            rate = {"lr": bookkeeping.number(inputs[-1])} if feeds else {}
            return optimizer.step(lambda: task.objective(inputs[0] if takes_rows else None), **rate)

        trusted = task.is_library_code and type(optimizer).__module__.startswith("microgradopt.")
        self._loop = Loop(Jitted(step, backend, trusted), runs)

    def most_epochs(self) -> int:
        rows = 1 if self.batches.is_full else len(self.task)
        return max(1, min(2**16 // rows, int(0.05 / self._each)))

    def run(self, epochs: int) -> np.ndarray:
        first, start = self.optimizer.steps, time.perf_counter()
        streams = [] if self.batches.is_full else [self.batches.draw(first, epochs)]
        if self._feeds:
            steps = range(first, first + epochs * len(self.batches))
            streams.append(np.array([self.optimizer.rate_at(step) for step in steps]))
        go_back = checkpoint(self.task.model, self.optimizer.named_tensors().values())
        try:
            with allow_nan(), np.errstate(all="ignore"):
                losses = self._loop(streams, epochs)
            weights = [p.value for p in self.optimizer.parameters]
            if not all(np.isfinite(x).all() for x in [losses, *weights]):
                raise FloatingPointError
        except BaseException:
            go_back()
            raise
        self._each = (time.perf_counter() - start) / epochs
        return np.reshape(losses, (epochs, -1))
