"""The compiled way to train and to predict.

`CompiledEpochs` does what `loop.train_epoch` does, for many epochs at a time. The row numbers and
the scheduled rates of all their steps are worked out first, as flat streams. Machine code then
feeds each step the next piece of each stream, with no Python in between.
"""

import copy
import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..compiler import Jitted
from ..compiler.native import Repeater
from ..compiler.variant import Variant
from ..engine import bookkeeping
from ..engine.modes import using
from ..engine.nans import is_finite
from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..nn import Module
from ..optim import FirstOrder
from .batches import Batches

SECONDS_AT_ONCE = 0.05  # so that a progress bar moves, and Ctrl-C loses little
ROWS_AT_ONCE = 2**16  # so that the stream of row numbers stays in the processor's cache
PREDICTED_AT_ONCE = 2**13


class CompiledEpochs:
    def __init__(self, task: Any, optimizer: FirstOrder, batches: Batches, backend: str) -> None:
        self.optimizer, self.batches = optimizer, batches
        # A schedule is Python, so the compiled step has an optimizer without one, and is fed rates.
        self._can_feed = type(optimizer).step is FirstOrder.step
        self._stepper = copy.copy(optimizer) if self._can_feed else optimizer
        self._step = Jitted(partial(_step, task, self._stepper, batches.is_full), backend)
        size, last = int(batches.sizes[0]), int(batches.sizes[-1])
        # An epoch is a run of full batches, and perhaps a run of one short batch: (count, size).
        self._runs = (
            [(len(batches), size)] if size == last else [(len(batches) - 1, size), (1, last)]
        )
        self._variants: list[Variant] = []
        self._repeater: Repeater | None = None
        self._feeds_rates = False
        self._seconds_an_epoch = math.inf

    def most_epochs(self) -> int:
        rows = 1 if self.batches.is_full else int(self.batches.sizes.sum())
        return max(1, min(ROWS_AT_ONCE // rows, int(SECONDS_AT_ONCE / self._seconds_an_epoch)))

    @using(check_nan=False)
    def run(self, epochs: int) -> np.ndarray:
        """Train, and return the loss of each step of each epoch.

        After an error, Ctrl-C, or a loss or weight that is not finite, none of the epochs counts.
        """
        streams = self._streams(epochs)
        if self._repeater is None or not all(x.is_current() for x in self._variants):
            self._prepare(streams)
        start, state = time.perf_counter(), {x for v in self._variants for x in v.written}
        before = [(x, x.value.copy()) for x in state]
        try:
            losses = self._take_steps(streams, epochs)
            if not all(map(is_finite, [losses, *[p.value for p in self.optimizer.parameters]])):
                raise FloatingPointError("a loss or a weight is no longer finite")
        except BaseException:
            for tensor, values in before:
                tensor.assign(values)
            raise
        self._seconds_an_epoch = max(time.perf_counter() - start, 1e-9) / epochs
        return losses.reshape(epochs, -1)

    def _streams(self, epochs: int) -> list[np.ndarray]:
        optimizer, first = self.optimizer, self.optimizer.steps
        streams = [] if self.batches.is_full else [self.batches.draw(first, epochs)]
        vars(self._stepper).update(vars(optimizer))  # a callback may have changed a setting
        feeds_rates = self._can_feed and callable(optimizer.lr)
        if feeds_rates != self._feeds_rates:
            self._feeds_rates, self._repeater = feeds_rates, None
        if feeds_rates:
            self._stepper.lr = optimizer.named_tensors()["lr"].item()
            steps = range(first, first + epochs * len(self.batches))
            streams.append(np.array([optimizer.rate_at(step) for step in steps], float))
        return streams

    def _arguments(self, streams: list[np.ndarray], sizes: list[int]) -> Iterator[tuple[Any, ...]]:
        """For each step, its row numbers and its rate: whichever of the two there is."""
        start = 0
        for step, size in enumerate(sizes):
            rows = [] if self.batches.is_full else [streams[0][start : start + size]]
            yield *rows, *([streams[-1][step, ...]] if self._feeds_rates else [])
            start += size

    def _prepare(self, streams: list[np.ndarray]) -> None:
        examples = [next(self._arguments(streams, [size])) for _, size in self._runs]
        self._repeater = None
        for _ in range(2):  # the user's code must repeat itself before it trains anything
            self._variants = [self._step.prepare(example, {})[0] for example in examples]
        if self._step.backend != "native" or any(x.needs_python for x in self._variants):
            return
        programs: list[Any] = [variant.executable for variant in self._variants]
        if all(x.is_all_native for x in programs):
            self._repeater = Repeater(programs, [count for count, _ in self._runs], len(streams))

    def _take_steps(self, streams: list[np.ndarray], epochs: int) -> np.ndarray:
        if self._repeater is None:
            steps = self._arguments(streams, self.batches.sizes.tolist() * epochs)
            return np.array([self._step(*arguments).item() for arguments in steps])
        for variant in self._variants:
            program: Any = variant.executable
            program.load(variant.hidden_arguments(), variant.state, first=len(streams))
        return np.asarray(self._repeater(streams, epochs))


def _step(task: Any, optimizer: FirstOrder, is_full: bool, *inputs: Array) -> Tensor | None:
    rows, *rate = (None, *inputs) if is_full else inputs
    options = {"lr": bookkeeping.number(rate[0])} if rate else {}
    return optimizer.step(partial(task.objective, rows), **options)


@using(grad_enabled=False, evaluating=True)
def compiled_predict(model: Module, X: np.ndarray) -> np.ndarray:
    """The outputs of a model that treats each row alone.

    The last piece overlaps the one before it, so that one program serves any large number of rows.
    """
    forward, last = Jitted(model), max(len(X) - PREDICTED_AT_ONCE, 0)
    end = np.asarray(forward(X[last:]))
    outputs = np.empty((len(X), *end.shape[1:]), end.dtype)
    for start in range(0, last, PREDICTED_AT_ONCE):
        piece = slice(start, start + PREDICTED_AT_ONCE)
        outputs[piece] = forward(X[piece])
    outputs[last:] = end
    return outputs
