"""Toy data, test functions for optimizers, and tables."""

from .functions import FUNCTIONS, beale, bowl, himmelblau, rosenbrock, saddle
from .toy import circles, curve, moons, spirals, xor

__all__ = [
    "FUNCTIONS", "beale", "bowl", "circles", "curve", "himmelblau", "moons", "rosenbrock", "saddle",
    "spirals", "xor",
]  # fmt: skip
