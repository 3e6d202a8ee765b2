"""Flat ground that is no minimum: a slope that has only faded below rounding, as exp(−x)'s does."""

import numpy as np

from ..engine.ops import Array
from .objective import Objective, Point

HALVINGS = 40
NUDGE = 0.01  # a move that is small, but far above rounding


def is_on_plateau(
    objective: Objective, point: Point, start: Point, sizes: Array, negligible: float
) -> bool:
    """Has some variable lost its effect on the loss, other than at a true edge such as relu's?

    `negligible` is a change in the loss that rounding would hide.
    """
    outwards = np.copysign(NUDGE * sizes, point.x)
    nearby = objective(point.x + outwards)
    idle = (nearby.gradient == 0) & (abs(point.gradient) * sizes <= negligible)
    if not idle.any():
        return False
    for home in (start.x, np.zeros_like(start.x)):  # where they may still have an effect
        way_back = np.where(idle, home - point.x, 0)
        if way_back.any() and (gain := _gain_at_edge(objective, point, way_back)) is not None:
            return gain <= negligible
    # No edge was found. If all is level, nothing speaks for a minimum, unless it is a loss of 0.
    return bool(idle.all() and point.loss != 0 and not objective(point.x - outwards).gradient.any())


def _gain_at_edge(objective: Objective, point: Point, way: Array) -> float | None:
    """How much the loss changes just past the end of the flat ground; None if it has no end."""

    def slope(t: float) -> float:
        return float(abs(objective(point.x + t * way).gradient) @ abs(way))

    flat, sloping = 0.0, 1.0
    if slope(sloping) == 0 and slope(sloping := 1 - NUDGE) == 0:
        return None
    for _ in range(HALVINGS):
        middle = (flat + sloping) / 2
        flat, sloping = (middle, sloping) if slope(middle) == 0 else (flat, middle)
    past = NUDGE * (1 - sloping)
    return slope(sloping + past) * past
