"""Calling a step many times over, with as little Python between the calls as can be."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ..engine.ops import Array, Shape
from .jit import Jitted
from .variant import Variant


class Run(NamedTuple):
    """So many calls in a row, whose arguments have these shapes."""

    calls: int
    shapes: Sequence[Shape]


def arguments(runs: Sequence[Run], streams: Sequence[Array], rounds: int) -> Iterator[list[Array]]:
    """The arguments of each call: the next piece of every stream."""
    positions = [0] * len(streams)
    for _ in range(rounds):
        for calls, shapes in runs:
            pieces = []
            for k, shape in enumerate(shapes):
                start, positions[k] = positions[k], positions[k] + calls * math.prod(shape)
                pieces.append(streams[k][start : positions[k]].reshape(calls, *shape))
            for call in range(calls):
                yield [piece[call, ...] for piece in pieces]


class Loop:
    """Goes through `runs` for some rounds, and returns the number that each call of `step` gave.

    Each argument of `step` is cut from its own stream, a flat array. A round is an epoch, say: a
    run of full batches, and then a run of one short batch. If `step` is jitted, its guards are
    checked once for all the rounds, and machine code makes the calls.
    """

    def __init__(self, step: Callable[..., Any], runs: Sequence[Run]) -> None:
        self.step, self.runs = step, runs
        self._variants: list[Variant] = []
        self._repeater: Callable[[Sequence[Array], int], Array] | None = None

    def __call__(self, streams: Sequence[Array], rounds: int) -> Array:
        if not isinstance(self.step, Jitted):
            return np.array([float(self.step(*x)) for x in arguments(self.runs, streams, rounds)])
        if not self._variants or not all(v.is_current() for v in self._variants):
            self._prepare(self.step, streams)
        if self._repeater is not None:
            for variant in self._variants:
                native: Any = variant.executable
                native.load(variant.hidden_arguments(), variant.state, first=len(streams))
            return self._repeater(streams, rounds)
        order = [v for v, run in zip(self._variants, self.runs) for _ in range(run.calls)]
        calls = zip(cycle(order), arguments(self.runs, streams, rounds))
        return np.array([float(variant.run(inputs)) for variant, inputs in calls])

    def _prepare(self, step: Jitted, streams: Sequence[Array]) -> None:
        examples = [tuple(next(arguments([run], streams, 1))) for run in self.runs]
        # Twice, so that a step that does not repeat itself is found out before it trains anything.
        for _ in range(2):
            self._variants = [step.prepare(example, {})[0] for example in examples]
        programs: list[Any] = [variant.executable for variant in self._variants]
        self._repeater = None
        # Python hands `grad` from one call to the next.
        if step.backend != "native" or any(variant.uses_grads for variant in self._variants):
            return
        if all(program.is_all_native for program in programs):
            from .native import Repeater

            self._repeater = Repeater(programs, [run.calls for run in self.runs], len(streams))
