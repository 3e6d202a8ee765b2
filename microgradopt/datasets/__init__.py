"""Toy data, test functions for optimizers, and tables."""

from .toy import circles, curve, moons, spirals, xor

__all__ = ["circles", "curve", "moons", "spirals", "xor"]
