"""Where the curvature cannot tell, look at the ground round a point. Is any of it lower?"""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from ...engine import ops
from ...engine.backprop import unbroadcast
from ...engine.flat import flatten
from ...engine.modes import no_grad
from ...engine.pullback import nodes_between, pull_back
from ...engine.tensor import Tensor, as_tensor
from ...engine.trees import leaves
from ..objective import Objective, Point
from ..quasi_newton import two_loops
from .survey import Survey
from .tolerances import Tolerances

NUDGE = 0.01  # of a variable's size: a move that is small, but far above rounding
PIECEWISE = (ops.where, ops.maximum, ops.minimum, ops.relu)  # truly flat, where they are flat


class Surroundings:
    """`lower` is a clearly lower point, if one is found. If not, `is_minimum` is the verdict."""

    def __init__(self, f: Objective, point: Point, found: Survey, tol: Tolerances) -> None:
        self._f, self._point, self._found, self._tol = f, point, found, tol
        self._sizes = tol.sizes(point)
        self.lower: Point | None = None
        # Terms that cancel make the rounding of a loss far larger than its last digit: measure it.
        shifts = np.random.default_rng(0).normal(0, 4 * f.eps, (3, f.size))
        scatter = [abs(new.loss - point.loss) for new in map(f, point.x * (1 + shifts))]
        self._noise = max(f.noise(point), 8 * max(np.nan_to_num(scatter, posinf=0)))
        is_coarse = f.eps * abs(point.x).max() > 1e-4 * tol.unit  # far out, floats are far apart
        is_blurred = is_coarse and self._noise > tol.loss_scale(point) / 1000
        self.is_minimum = found.is_complete and not (is_blurred and point.gradient.any())
        # To be lower than this point is not enough: it must beat the minimum just beside it.
        gain = -float(point.gradient @ found.newton_step(math.sqrt(f.eps))) / 2
        self._floor = point.loss - self._noise - 4 * gain

    def _consider(self, new: Point) -> Point:
        if new.is_finite and new.loss < (self.lower.loss if self.lower else self._floor):
            self.lower = new
        return new

    # ---- Variables with no effect here: unused, clipped away, or saturated as exp(−x) is. ----

    def probe_variables(self) -> ndarray:
        """Look beyond the flat ground of each such variable. Return which have an effect."""
        f, point, sizes = self._f, self._point, self._sizes
        nudged = f(point.x + np.copysign(NUDGE * sizes, point.x))
        slopes = abs(point.gradient) + abs(nudged.gradient)
        idle = slopes * sizes <= self._noise
        if idle.any():  # a slope that has only faded below rounding has not ended
            has_faded = (slopes != 0) | f.evaluate(_saturated, point.x, eagerly=True)
            self.is_minimum &= not (idle & has_faded).any()
        for sign in (1, -1):
            if (way := sign * sizes * (idle | (point.gradient == 0))).any():
                self._look_past_edges(way, idle)
        return ~idle

    def _look_past_edges(self, way: ndarray, idle: ndarray) -> None:
        """Find where, along `way`, each variable gains a slope. Does that lead down?"""
        f, x, fine = self._f, self._point.x, self._tol.rough * abs(way)
        flat, sloping, is_open = x, x, way != 0
        for distance in 4.0 ** np.arange(-6, 7):
            if (is_open | idle).any():
                new = self._consider(f(x + distance * way * (is_open | idle)))
                woken = is_open & (new.gradient != 0)
                sloping, is_open = np.where(woken, new.x, sloping), is_open & ~woken
                flat = np.where(is_open, new.x, flat)
        flat = np.where(is_open, x, flat)
        while (abs(sloping - flat) > fine + self._tol.rough * abs(sloping)).any():
            middle = (flat + sloping) / 2
            woken = f(middle).gradient != 0
            flat, sloping = np.where(woken, flat, middle), np.where(woken, middle, sloping)
        if (is_downhill := ~is_open & (f(sloping).gradient * way < 0)).any():
            for beyond in (10 * self._tol.rough, NUDGE):
                self._consider(f(np.where(is_downhill, sloping + beyond * way, x)))

    # ---- Flat directions: a minimum, a level valley, or one that falls? ----

    def walk(self, direction: ndarray, delicate_sizes: ndarray) -> None:
        """Take ever longer strides each way, as far as the ground does not rise."""
        f, (x, level, _), rises = self._f, self._point, []
        unit = direction / abs(direction / self._sizes).max()
        for way in (unit, -unit):
            distance = min(10 * self._tol.rough / abs(way / delicate_sizes).max(), NUDGE)
            bend = np.zeros_like(way)
            while distance <= (4 if self.lower else 0.5):
                new = self._consider(self._settle(f(x + distance * way + bend), way))
                if not new.loss <= (self.lower.loss if self.lower else level) + self._noise:
                    rises.append(distance > NUDGE and new.loss < level + 1e7 * self._noise)
                    break
                bend, distance = 16 * (new.x - x - distance * way), 4 * distance  # as a parabola's
        # A valley may only tend to its lowest loss. Then it looks level ahead, and behind it rises
        # slowly out of the rounding, or not at all if the run has followed it vastly far.
        has_followed = (abs(unit) > self._sizes / 10) & self._tol.is_far(self._point)
        if rises == [True] or (len(rises) < 2 and has_followed.any()):
            self.is_minimum = False

    def _settle(self, point: Point, way: ndarray) -> Point:
        """A valley may curve, so minimise over all but `way`: by L-BFGS, from the surveyed H."""
        floor, normal, level = math.sqrt(self._f.eps), way / self._sizes**2, self._point.loss
        if not level + self._noise < point.loss < math.inf:
            return point
        along, pairs, step = self._found.solve(normal, floor), [], 1.0

        def across(g: ndarray) -> ndarray:
            p = self._found.solve(g, floor)
            return p - along * (normal @ p) / (normal @ along)

        for _ in range(30):
            p, height = step * two_loops(-point.gradient, pairs, across), point.loss - level
            if height <= self._noise or not -point.gradient @ p > height / 100:
                break
            new = self._f(point.x + p)
            if (y := new.gradient - point.gradient) @ p > 0 and new.loss < point.loss:
                pairs.append((p, y, y @ p))
            point, step = (new, 1.0) if new.loss < point.loss else (point, step / 8)
        return point


def _saturated(output: Any, parameters: list[Tensor]) -> ndarray:
    """Which variables lead into a smooth op whose slope has underflowed, or been rounded to 0?"""
    nodes, seeds = nodes_between(list(map(as_tensor, leaves(output))), parameters), {}
    for node in nodes:
        if node.op is ops.log_softmax:  # at a probability of 0 or 1
            marks = [(node.value == 0) | (node.value < -700)]
        elif node.op and node.op.elementwise and node.op not in PIECEWISE:
            given = np.ones_like(node.value), node.value, *node.saved
            is_nonzero = np.all(np.broadcast_arrays(*given[2:]), axis=0)  # x·y is flat at y = 0
            marks = [is_nonzero & (abs(r(*given, **node.settings)) < 1e-100) for r in node.op.rules]
        else:
            continue
        for x, mark in zip(node.inputs, marks):
            if isinstance(x, Tensor) and x.requires_grad and mark.any():
                weights = np.random.default_rng(0).uniform(1, 2, mark.shape)  # so as not to cancel
                seeds[x] = unbroadcast(mark * weights, x.value, node.op) + seeds.get(x, 0)
    with no_grad():
        found = pull_back(seeds, parameters) if seeds else {}
    return flatten([found.get(p, np.zeros(p.shape)) for p in parameters]) != 0
