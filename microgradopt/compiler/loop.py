"""Calling a step many times over, with as little Python between the calls as can be."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from ..engine.ops import Array, Shape
from .jit import Jitted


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


def loop(
    step: Callable[..., Any], runs: Sequence[Run], streams: Sequence[Array], rounds: int
) -> Array:
    """Go through `runs` this many times, and return the one number that each call of `step` gave.

    Each argument of `step` is cut from its own stream, a flat array. A round is an epoch, say: a
    run of full batches, and then a run of one short batch. If `step` is jitted, its guards are
    checked once, and machine code makes the calls.
    """
    if not isinstance(step, Jitted):
        return np.array([float(step(*inputs)) for inputs in arguments(runs, streams, rounds)])

    examples = [tuple(next(arguments([run], streams, 1))) for run in runs]
    variants = [step.prepare(example, {})[0] for example in examples]
    programs: list[Any] = [variant.executable for variant in variants]
    if step.backend == "native" and all(program.is_all_native for program in programs):
        from .native import Repeater

        for variant, program in zip(variants, programs):
            program.load(variant.hidden_arguments(), variant.state, first=len(streams))
        return Repeater(programs, [run.calls for run in runs], len(streams))(streams, rounds)

    order = [variant for variant, run in zip(variants, runs) for _ in range(run.calls)]
    calls = zip(cycle(order), arguments(runs, streams, rounds))
    return np.array([float(variant.run(inputs)) for variant, inputs in calls])
