"""The points that a run went through, kept within a fixed amount of memory."""

import time
from typing import NamedTuple

import numpy as np

from ..engine.ops import Array
from ..second_order.objective import Point, length

MOST_NUMBERS = 2**22  # in the points of one path: 32 MiB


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
