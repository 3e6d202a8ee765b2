"""Random numbers as a formula of a counter, so eager and compiled code draw the same ones."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .modes import mode, using
from .ops import Array, Shape
from .tensor import Tensor

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ divided by the golden ratio


def scramble(z: Array) -> Array:
    """The SplitMix64 mixer (Steele, Lea and Flood 2014): near inputs give unrelated outputs."""
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> 31)


def new_stream(seed: "int | np.random.Generator | None") -> Tensor:
    """The state of a random stream: one counter, starting where the seed says."""
    return Tensor(np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64))


@contextmanager
def rewound() -> Iterator[dict[Tensor, Array]]:
    """Streams and running statistics are put back after the block, so it can be repeated."""
    starts: dict[Tensor, Array] = {}
    try:
        with using(draws=starts):
            yield starts
    finally:
        for stream, start in starts.items():
            stream.assign(start)


def remember(state: Tensor) -> None:
    """Call this before a forward pass changes a Tensor, so that `rewound` can put it back."""
    if mode.draws is not None and state not in mode.draws:
        mode.draws[state] = state.data.copy()


def bernoulli(stream: Tensor, probability: float, shape: Shape) -> Array:
    """An array of independent booleans, each true with this probability. Advances the stream."""
    remember(stream)
    size = math.prod(shape)
    counters = stream.data + np.arange(1, size + 1, dtype=np.uint64).reshape(shape) * GOLDEN
    stream.assign(stream.data + np.uint64(size * int(GOLDEN) % 2**64))
    threshold = np.uint64(min(int(probability * 2**64), 2**64 - 1))
    return (scramble(counters) <= threshold).reshape(shape)
