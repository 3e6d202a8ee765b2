"""How far to go along a direction. A search sees only φ(α) = f(x + αp) and its slope."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy import array_equal, ndarray

from ..optim.checks import whole
from .objective import Objective, Point

GROWTH = 4  # of the step, while the function is still falling steeply


class Trial(NamedTuple):
    step: float  # α
    value: float  # φ(α)
    slope: float  # φ'(α)
    point: Any = None  # the caller's own, handed back with the chosen trial

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.value) and math.isfinite(self.slope)

    @property
    def is_downhill(self) -> bool:
        return -math.inf < self.slope < 0


class Line:
    """φ(α) = f(x + αp). Calling it with α gives a Trial."""

    def __init__(self, f: Objective, point: Point, p: ndarray) -> None:
        self._f, self._x, self._p = f, point.x, p
        self.start = Trial(0.0, point.loss, float(point.gradient.dot(p)), point)

    def __call__(self, step: float) -> Trial:
        new = self._f(self._x + step * self._p)
        if new.loss == self.start.value and array_equal(new.x, self._x):
            new = self.start.point  # the step was lost in rounding
        return Trial(step, new.loss, float(new.gradient.dot(self._p)), new)


Phi = Callable[[float], Trial]


def rise(a: Trial, b: Trial, noise: float) -> float:
    """φ(b) − φ(a). Where that is lost in rounding, the slopes still tell: the trapezoid rule."""
    difference = b.value - a.value
    return (b.step - a.step) * (a.slope + b.slope) / 2 if abs(difference) <= noise else difference


def gains_enough(start: Trial, trial: Trial, c1: float, noise: float = 0.0) -> bool:
    """Armijo's condition: φ(α) − φ(0) ≤ c₁αφ'(0)."""
    return trial.is_finite and rise(start, trial, noise) <= c1 * trial.step * start.slope


@dataclass(frozen=True)
class Armijo:
    """Shorten the step until it gains enough."""

    c1: float = 1e-4
    max_trials: int = 50

    def __post_init__(self) -> None:
        whole("max_trials", self.max_trials)
        if not 0 < self.c1 < 1:
            raise ValueError(f"Armijo's condition needs 0 < c1 < 1, not {self.c1}")

    def __call__(self, line: Phi, start: Trial, step: float = 1.0, noise: float = 0.0) -> Trial:
        """The chosen trial; `start` if none is lower. Rounding blurs the values by `noise`."""
        for _ in range(self.max_trials if start.is_downhill else 0):
            trial = line(step)
            if gains_enough(start, trial, self.c1, noise):
                return trial
            step = min(_between(start, trial, noise), step / 2)
        return start


@dataclass(frozen=True)
class Wolfe:
    """Find a step that meets Armijo's condition, and where the fall has eased: φ'(α) ≥ c₂φ'(0).

    The step may end on a steep rise. So it can cross a kink, where no slope is small, and a
    quasi-Newton method learns of the other side (Lewis and Overton 2013).
    """

    c1: float = 1e-4
    c2: float = 0.9
    max_trials: int = 50
    strong: bool = False  # must the slope be as small uphill, too?

    def __post_init__(self) -> None:
        whole("max_trials", self.max_trials)
        if not 0 < self.c1 < self.c2 < 1:
            raise ValueError(f"Wolfe's conditions need 0 < c1 < c2 < 1, not {self.c1}, {self.c2}")

    def is_flat_enough(self, start: Trial, trial: Trial) -> bool:
        return (abs(trial.slope) if self.strong else -trial.slope) <= self.c2 * -start.slope

    def __call__(self, line: Phi, start: Trial, step: float = 1.0, noise: float = 0.0) -> Trial:
        """The chosen trial. If none is flat enough, the lowest that gains enough, or `start`."""
        low, far = start, None  # the best trial so far, and one with a minimum between the two
        for count in range(self.max_trials if start.is_downhill else 0):
            trial = line(step)
            # If the first trial ends on a steep rise, one more will usually find a better step.
            has_overshot = not count and trial.slope > -self.c2 * start.slope
            if far is not None and (trial.value, trial.slope) == (low.value, low.slope):
                break  # the bracket is narrower than the spacing of floating-point numbers
            has_gained = gains_enough(start, trial, self.c1, noise)
            if has_gained and self.is_flat_enough(start, trial) and not has_overshot:
                return trial
            if not has_gained or rise(low, trial, noise) > 0:
                far = trial
            else:
                if trial.slope * (trial.step - low.step) > 0:  # it has passed a minimum
                    far = low
                low = trial
            step = low.step * GROWTH if far is None else _between(low, far, noise)
            if far is not None and step in (low.step, far.step):
                break
        return low


@dataclass(frozen=True)
class StrongWolfe(Wolfe):
    """Wolfe's search, for a step near a minimum of the line: |φ'(α)| ≤ c₂|φ'(0)|.

    >>> parabola = lambda step: Trial(step, (step - 3) ** 2, 2 * (step - 3))
    >>> StrongWolfe(c2=0.1)(parabola, parabola(0.0)).step
    3.0
    """

    strong: bool = True


LineSearch = Armijo | Wolfe


def choose(search: str | LineSearch | Mapping[str, Any], wolfe: Wolfe | None = None) -> LineSearch:
    """A line search, from its name or its saved fields. "wolfe" means a method's own `wolfe`."""
    if isinstance(search, LineSearch):
        return search
    if isinstance(search, Mapping):
        kind = StrongWolfe if search.get("strong", True) else Wolfe
        return kind(**search) if "c2" in search else Armijo(**search)
    wolfe = wolfe or StrongWolfe()
    named: dict[str, LineSearch] = {
        "armijo": Armijo(),
        "wolfe": wolfe,
        "weakwolfe": Wolfe(wolfe.c1, wolfe.c2),
        "strongwolfe": StrongWolfe(wolfe.c1, wolfe.c2),
    }
    name = "".join(filter(str.isalpha, str(search).lower()))
    if name not in named:
        raise ValueError(
            "line_search is 'wolfe', 'weak-wolfe', 'strong-wolfe', 'armijo', a Wolfe, StrongWolfe "
            f"or Armijo, or None, not {search!r}"
        )
    return named[name]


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
