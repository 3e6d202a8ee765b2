"""How far to go along a direction. A search sees only φ(α) = f(x + αp) and its slope."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..optim.checks import whole

GROWTH = 4  # of the step, while the function is still falling steeply


class Trial(NamedTuple):
    step: float  # α
    value: float  # φ(α)
    slope: float  # φ'(α)
    point: Any = None  # the caller's own, handed back with the chosen trial

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.slope)


Line = Callable[[float], Trial]


def rise(a: Trial, b: Trial, noise: float) -> float:
    """φ(b) − φ(a). Where that is lost in rounding, the slopes still tell: the trapezoid rule."""
    difference = b.value - a.value
    return (b.step - a.step) * (a.slope + b.slope) / 2 if abs(difference) <= noise else difference


@dataclass(frozen=True)
class Armijo:
    """Shorten the step until it gains enough: φ(α) ≤ φ(0) + c₁αφ'(0)."""

    c1: float = 1e-4
    max_trials: int = 50

    def __post_init__(self) -> None:
        whole("max_trials", self.max_trials)
        if not 0 < self.c1 < 1:
            raise ValueError(f"Armijo's condition needs 0 < c1 < 1, not {self.c1}")

    def __call__(self, line: Line, start: Trial, step: float = 1.0, noise: float = 0.0) -> Trial:
        """The chosen trial; `start` if none is lower."""
        for _ in range(self.max_trials):
            trial = line(step)
            if _gains_enough(start, trial, self.c1, noise):
                return trial
            step = min(_between(start, trial, noise), step / 2)
        return start


@dataclass(frozen=True)
class StrongWolfe:
    """Find a step that meets Armijo's condition, and where it is flatter: |φ'(α)| ≤ c₂|φ'(0)|.

    >>> parabola = lambda step: Trial(step, (step - 3) ** 2, 2 * (step - 3))
    >>> StrongWolfe(c2=0.1)(parabola, parabola(0.0)).step
    3.0
    """

    c1: float = 1e-4
    c2: float = 0.9
    max_trials: int = 50

    def __post_init__(self) -> None:
        whole("max_trials", self.max_trials)
        if not 0 < self.c1 < self.c2 < 1:
            raise ValueError(f"Wolfe's conditions need 0 < c1 < c2 < 1, not {self.c1}, {self.c2}")

    def __call__(self, line: Line, start: Trial, step: float = 1.0, noise: float = 0.0) -> Trial:
        """The chosen trial. If none is flat enough, the lowest that gains enough, or `start`."""
        low, far = start, None  # the best trial so far, and one with a minimum between the two
        for _ in range(self.max_trials):
            trial = line(step)
            if far is not None and (trial.value, trial.slope) == (low.value, low.slope):
                break  # the bracket is narrower than the spacing of floating-point numbers
            if not _gains_enough(start, trial, self.c1, noise) or rise(low, trial, noise) > 0:
                far = trial
            elif abs(trial.slope) <= self.c2 * abs(start.slope):
                return trial
            else:
                if trial.slope * (trial.step - low.step) > 0:  # it has passed a minimum
                    far = low
                low = trial
            step = low.step * GROWTH if far is None else _between(low, far, noise)
            if far is not None and step in (low.step, far.step):
                break
        return low


LineSearch = Armijo | StrongWolfe


def _gains_enough(start: Trial, trial: Trial, c1: float, noise: float) -> bool:
    return trial.is_finite and rise(start, trial, noise) <= c1 * trial.step * start.slope


def _between(low: Trial, far: Trial, noise: float) -> float:
    """Where the minimum between two trials should be, but never right beside either."""
    width, t = far.step - low.step, 0.1  # from a NaN or an infinity, back well away
    if far.is_finite:
        # With t from 0 at `low` to 1 at `far`, fit the cubic −t + bt² + ct³ to both ends.
        fall = -low.slope * width
        end, end_slope = (
            x / fall if fall else 0 for x in (rise(low, far, noise), far.slope * width)
        )
        b, c = 3 * end - end_slope + 2, end_slope - 2 * end - 1
        root = b + math.sqrt(max(b * b + 3 * c, 0))
        t = 1 / root if root > 0 else 0.5
        if end > 0:  # a cubic underrates a steep wall, so lean towards the parabola's minimum
            t = min(t, (t + 0.5 / (end + 1)) / 2)
    return low.step + width * (min(t, 0.9) if t > 0.02 else 0.02)
