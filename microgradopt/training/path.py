"""The points that a run went through, kept within a fixed amount of memory."""

import time
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from ..engine.ops import Array
from ..second_order.objective import Point, length

MOST_NUMBERS = 2**22  # in the points of one path: 32 MiB

Item = TypeVar("Item")


class Thinned(Generic[Item]):
    """Keeps every item until it is full, then every second one, every fourth... and the latest.

    >>> path = Thinned(size=1, most=4)
    >>> for step in range(11):
    ...     path.add(step)
    >>> path.items
    [0, 4, 8, 10]
    """

    def __init__(self, size: int, most: int = MOST_NUMBERS) -> None:
        """Each item holds `size` numbers, and all together may hold about `most`."""
        self.items: list[Item] = []
        self._room, self._stride, self._count = max(most // size // 2, 1) * 2, 1, 0

    def add(self, item: Item) -> None:
        if self._count and (self._count - 1) % self._stride:
            self.items.pop()  # it was kept only for being the latest
        if len(self.items) == self._room:
            self.items, self._stride = self.items[::2], self._stride * 2
        self.items.append(item)
        self._count += 1


class Trace(NamedTuple):
    """One figure for each point of a path. Evaluations and seconds count from the start."""

    iteration: Array
    loss: Array
    gradient_norm: Array
    evaluations: Array
    seconds: Array


class Path:
    """Keeps every point until it is full, then every second one, every fourth... and the latest."""

    def __init__(self, size: int) -> None:
        self._room, self._stride = max(MOST_NUMBERS // size, 2), 1
        self._kept: list[tuple[Trace, Array]] = []
        self._began = time.perf_counter()

    def add(self, iteration: int, point: Point, evaluations: int) -> None:
        latest = self._kept[-1][0].iteration if self._kept else None
        if latest is not None and (latest % self._stride or latest == iteration):
            self._kept.pop()  # it was kept only for being the latest, or is being corrected
        if len(self._kept) >= self._room:
            self._kept, self._stride = self._kept[::2], self._stride * 2
        seconds = time.perf_counter() - self._began
        figures = Trace(iteration, point.loss, length(point.gradient), evaluations, seconds)
        self._kept.append((figures, point.x))

    def points(self) -> Array:
        return np.array([x for _, x in self._kept])

    def trace(self) -> Trace:
        return Trace(*map(np.array, zip(*(figures for figures, _ in self._kept))))
