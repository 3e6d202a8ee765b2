"""Learning-rate schedules: functions from the number of steps taken, 0 at first, to a rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .checks import non_negative, whole

Schedule = Callable[[int], float]


@dataclass(frozen=True)
class StepDecay:
    """η·factor^⌊step/every⌋: a drop after every so many steps."""

    lr: float
    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        non_negative("lr", self.lr)
        whole("every", self.every)
        non_negative("factor", self.factor)

    def __call__(self, step: int) -> float:
        return self.lr * self.factor ** (step // self.every)


@dataclass(frozen=True)
class ExponentialDecay:
    """η·factor^step."""

    lr: float
    factor: float

    def __post_init__(self) -> None:
        non_negative("lr", self.lr)
        non_negative("factor", self.factor)

    def __call__(self, step: int) -> float:
        return self.lr * self.factor**step


@dataclass(frozen=True)
class CosineDecay:
    """Half a cosine wave from η down to `final` over `steps` steps, and `final` after that."""

    lr: float
    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        non_negative("lr", self.lr)
        whole("steps", self.steps)
        non_negative("final", self.final)

    def __call__(self, step: int) -> float:
        wave = (1 + math.cos(math.pi * min(step / self.steps, 1))) / 2
        return self.final + (self.lr - self.final) * wave


@dataclass(frozen=True)
class WarmUp:
    """A straight climb over `steps` steps to `then`: a rate, or a schedule that starts there."""

    then: float | Schedule
    steps: int

    def __post_init__(self) -> None:
        whole("steps", self.steps)
        non_negative("lr", self(self.steps))

    def __call__(self, step: int) -> float:
        rate = self.then(max(step - self.steps, 0)) if callable(self.then) else self.then
        return rate * min((step + 1) / self.steps, 1)
