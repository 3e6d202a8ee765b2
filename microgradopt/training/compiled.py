"""What `loop.train_epoch` does, compiled, and for many epochs at a time.

The row numbers and the scheduled rates of all their steps are worked out first, as flat streams.
Machine code then feeds each step the next piece of each stream, with no Python in between.
"""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..compiler.native import Repeater
from ..compiler.variant import Variant
from ..engine import bookkeeping
from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..nn import Module
from ..optim import FirstOrder
from .batches import Batches
from .task import Task
from .trainers import GradientTrainer

ROWS_AT_ONCE = 2**16  # so that the stream of row numbers stays in the processor's cache


def _step(task: Task, optimizer: FirstOrder, is_full: bool, *inputs: Array) -> Tensor | None:
    """The inputs are the batch's row numbers, unless it is full, and the rate, if it is fed."""
    rows, *rate = (None, *inputs) if is_full else inputs
    options = {"lr": bookkeeping.number(rate[0])} if rate else {}
    return optimizer.step(partial(task.objective, rows), **options)


class CompiledTrainer(GradientTrainer):
    def __init__(self, task: Task, optimizer: FirstOrder, batches: Batches, backend: str) -> None:
        super().__init__(task, optimizer, batches)
        self.backend, self._feeds_rates = backend, False
        # A schedule is Python, so the compiled step has an optimizer without one, and is fed rates.
        can_feed = type(optimizer).step is FirstOrder.step
        self._stepper = copy.copy(optimizer) if can_feed else optimizer
        self._step = Jitted(partial(_step, task, self._stepper, batches.is_full), backend)
        self._variants: list[Variant] = []  # for the full batches, and for any short last one
        self._repeater: Repeater | None = None
        if task.is_library_code:  # a generous first guess, so that a short run takes one call
            weights = sum(p.size for p in optimizer.parameters)
            self.seconds_an_epoch = 1e-4 * len(batches) + 1e-9 * len(task) * weights

    def prepare(self) -> Sequence[Module | Tensor]:
        optimizer, fed_rates = self.optimizer, self._feeds_rates
        vars(self._stepper).update(vars(optimizer))  # a callback may have changed a setting
        self._feeds_rates = callable(optimizer.lr) and self._stepper is not optimizer
        if self._feeds_rates:
            self._stepper.lr = optimizer.named_tensors()["lr"].item()
        is_current = self._variants and all(x.is_current() for x in self._variants)
        if not is_current or fed_rates != self._feeds_rates:
            self._record()
        if self._needs_python:
            return super().prepare()
        return [x for variant in self._variants for x in variant.written]

    def _record(self) -> None:
        counts = Counter(self.batches.sizes.tolist())
        rows = [] if self.batches.is_full else [np.arange(max(counts)) % len(self.task)]
        rates = [np.array([self._stepper.lr])] if self._feeds_rates else []
        examples = [next(self._inputs(rows + rates, [size])) for size in counts]
        self._variants = [self._step.prepare(example, {})[0] for example in examples]
        self._needs_python, self._repeater = any(x.needs_python for x in self._variants), None
        if self.backend == "native" and not self._needs_python:
            programs: list[Any] = [variant.executable for variant in self._variants]
            if all(x.is_all_native for x in programs):
                self._repeater = Repeater(programs, list(counts.values()), len(rows + rates))

    def train(self, epochs: int) -> list[float]:
        batches, first, streams = self.batches, self.optimizer.steps, []
        epochs = min(epochs, ROWS_AT_ONCE // (1 if batches.is_full else len(self.task)) or 1)
        if not batches.is_full:
            streams.append(batches.draw(first, epochs))
        if self._feeds_rates:
            steps = range(first, first + epochs * len(batches))
            streams.append(np.array([self.optimizer.rate_at(step) for step in steps], float))
        if self._repeater:
            for variant in self._variants:
                program: Any = variant.executable
                program.load(variant.hidden_arguments(), variant.state, first=len(streams))
            losses = self._repeater(streams, epochs)
        else:
            inputs = self._inputs(streams, batches.sizes.tolist() * epochs)
            losses = np.array([self._step(*each).item() for each in inputs])
        return list((losses.reshape(epochs, -1) * batches.shares).sum(1).tolist())

    def _inputs(self, streams: list[np.ndarray], sizes: list[int]) -> Iterator[tuple[Any, ...]]:
        """Each step's piece of each stream."""
        for step, (size, end) in enumerate(zip(sizes, accumulate(sizes))):
            rows = [] if self.batches.is_full else [streams[0][end - size : end]]
            yield *rows, *([streams[-1][step, ...]] if self._feeds_rates else [])
