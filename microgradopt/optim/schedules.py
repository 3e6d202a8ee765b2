"""Learning-rate schedules: functions from the number of steps taken, 0 at first, to a rate."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from .checks import non_negative, whole

Schedule = Callable[[int], float]


class Checked:
    """A schedule's settings are counts of steps or numbers, and are checked when it is made."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in ("every", "steps"):
                whole(name, value)
            elif not (name == "then" and callable(value)):
                non_negative(name, value)


@dataclass(frozen=True)
class StepDecay(Checked):
    """η·factor^⌊step/every⌋: a drop after every so many steps."""

    lr: float
    every: int
    factor: float = 0.1

    def __call__(self, step: int) -> float:
        return self.lr * self.factor ** (step // self.every)


@dataclass(frozen=True)
class ExponentialDecay(Checked):
    """η·factor^step."""

    lr: float
    factor: float

    def __call__(self, step: int) -> float:
        return self.lr * self.factor**step


@dataclass(frozen=True)
class CosineDecay(Checked):
    """Half a cosine wave from η down to `final` over `steps` steps, and `final` after that."""

    lr: float
    steps: int
    final: float = 0.0

    def __call__(self, step: int) -> float:
        wave = (1 + math.cos(math.pi * min(step / self.steps, 1))) / 2
        return self.final + (self.lr - self.final) * wave


@dataclass(frozen=True)
class WarmUp(Checked):
    """A straight climb over `steps` steps to `then`: a rate, or a schedule that starts there."""

    then: float | Schedule
    steps: int

    def __call__(self, step: int) -> float:
        rate = self.then(max(step - self.steps, 0)) if callable(self.then) else self.then
        return rate * min((step + 1) / self.steps, 1)
