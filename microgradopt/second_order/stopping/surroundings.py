"""Where the curvature cannot tell, look at the ground round a point. Is any of it lower?"""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from ...engine import ops
from ...engine.backprop import unbroadcast
from ...engine.flat import flatten
from ...engine.forward import LINEAR
from ...engine.modes import no_grad
from ...engine.pullback import nodes_between, pull_back
from ...engine.tensor import Tensor, as_tensor
from ...engine.trees import leaves
from ..lbfgs import two_loops
from ..objective import Objective, Point, as_float64
from .survey import FEW, DenseSurvey, Survey, survey, uneven
from .tolerances import Tolerances

NUDGE = 0.01  # of a variable's size: a move that is small, but far above rounding
MOST_ALONE = 8  # how many variables with no effect are also moved one at a time
CLIPS = {ops.where, ops.maximum, ops.minimum, ops.relu}
# Where one of these has no slope, it truly has none. Any other op may have lost it to rounding.
EXACT = {*CLIPS, ops.amax, ops.amin, *LINEAR}
ARITHMETIC = (ops.multiply, ops.divide, ops.power)  # whose slopes have the units of the data


class Surroundings:
    """`lower` is a clearly lower point, if one is found. If not, `is_minimum` is the verdict."""

    def __init__(self, f: Objective, point: Point, found: Survey, tol: Tolerances) -> None:
        self._f, self._point, self._found, self._tol = f, point, found, tol
        self._sizes = tol.sizes(point)
        self.lower: Point | None = None
        exact = {*EXACT, f.box.inside} if f.box else EXACT
        self._saturation, self._has_clips = f.evaluate.eagerly(partial(_flats, exact), point.x)
        # Terms that cancel make the rounding of a loss far larger than its last digit: measure it.
        shifts = np.random.default_rng(0).normal(0, 4 * f.eps, (3, f.size))
        scatter = [abs(new.loss - point.loss) for new in map(f, point.x * (1 + shifts))]
        self._noise = max(f.noise(point), 8 * max(np.nan_to_num(scatter, posinf=0)))
        is_coarse = f.eps * abs(point.x).max() > 1e-4 * tol.unit(point)  # floats are far apart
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
        nudged = f(point.x + np.copysign(NUDGE * sizes * uneven(f.size), point.x))
        idle = (abs(point.gradient) + abs(nudged.gradient)) * sizes <= self._noise
        if (idle & ((point.gradient != 0) | (self._saturation != 0))).any():
            self.is_minimum = False  # a slope that has only faded below rounding has not ended
        for sign in (1, -1):
            if (way := sign * sizes * (idle | (point.gradient == 0))).any():
                self._look_past_edges(way, idle)
        if self._has_clips and idle.any():
            # Moves may cancel, or one variable may need another to go the opposite way.
            alone = [sizes * (np.arange(f.size) == k) for k in np.flatnonzero(idle)[:MOST_ALONE]]
            for way in (*alone, sizes * idle, np.copysign(sizes, point.x) * idle):
                self._cross_plateau(way, farthest=1e12)
                self._cross_plateau(-way, farthest=1e12)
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

    def _cross_plateau(self, way: ndarray, farthest: float) -> None:
        """Find by bisection where the loss first changes along `way`, as on the ramp of a clip."""
        f, x, level = self._f, self._point.x, self._point.loss
        margin = math.sqrt(f.eps) * self._tol.loss_scale(self._point)
        flat, beyond, distance = 0.0, math.inf, NUDGE
        while not self.lower and distance < farthest and flat < 0.99999 * beyond:
            new = f(x + distance * way)
            if abs(new.loss - level) <= margin + (1 + 8 * distance) * self._noise:
                flat = distance
            elif not flat:  # there is no plateau
                return
            else:
                beyond = distance
                if new.loss < level:
                    self._consider(new)
            distance = min(16 * distance, (flat + beyond) / 2)

    # ---- Flat directions: a minimum, a level valley, or one that falls? ----

    def walk(self, direction: ndarray, delicate_sizes: ndarray) -> None:
        """Take ever longer strides each way, as far as the ground does not rise."""
        f, x, level, rises = self._f, self._point.x, self._point.loss, []
        unit = direction / abs(direction / self._sizes).max()
        for way in (unit, -unit):
            distance = min(10 * self._tol.rough / abs(way / delicate_sizes).max(), NUDGE)
            bend = np.zeros_like(way)
            while distance <= (4 if self.lower else 0.5):
                new = self._consider(self._settle(f(x + distance * way + bend), way))
                if not new.loss <= (self.lower.loss if self.lower else level) + self._noise:
                    # A valley that only tends to its lowest loss looks level ahead, and behind
                    # it rises late and slowly out of the rounding.
                    rises.append(distance > NUDGE and new.loss < level + 1e7 * self._noise)
                    break
                bend, distance = 16 * (new.x - x - distance * way), 4 * distance  # as a parabola's
        if rises == [True] or self._may_be_endless(unit, is_level=len(rises) < 2):
            self.is_minimum = False
        if rises == [False, False]:  # a wall on each side
            return
        for way in (unit, -unit) if self._has_clips else ():
            self._cross_plateau(way, farthest=100)  # beyond, large terms cancel to rounding
        # A level valley may lead to a saddle, as where two terms of a model have merged into one.
        nearest_0 = -(x @ unit) / (unit @ unit)
        for distance in (2.5, -2.5, nearest_0) if f.size <= FEW and not self.lower else ():
            far = self._settle(f(x + distance * unit), unit)
            there = survey(f, far, self._sizes) if far.loss <= level + self._noise else None
            if isinstance(there, DenseSurvey) and there.curvatures[0] < -math.sqrt(f.eps):
                down = there.V[:, 0] / there.scale
                for stride in (NUDGE, -NUDGE, NUDGE**2):
                    self._consider(f(far.x + stride * down / abs(down / self._sizes).max()))

    def _may_be_endless(self, unit: ndarray, is_level: bool) -> bool:
        """Has the run followed this valley so far that rounding hides its fall?"""
        moves, x, pulls = abs(unit) > self._sizes / 10, self._point.x, self._saturation
        growth = (abs(x) / np.maximum(abs(self._tol.start.x), 1))[moves]
        if is_level and (growth.max() > 1e6 or abs(pulls @ unit) > 1e-6 * abs(pulls) @ self._sizes):
            return True
        # Large terms that cancel, as in a·exp(bt) − a for a tiny b, leave H without a digit.
        grow_together = abs(np.sign(unit * x)[moves].sum()) == moves.sum() > 1
        is_singular = isinstance(self._found, DenseSurvey) and self._found.is_singular_along(unit)
        return bool(grow_together and growth.min() > 10 and is_singular)

    def _settle(self, point: Point, way: ndarray) -> Point:
        """A valley may curve, so minimise over all but `way`: by L-BFGS, from the surveyed H."""
        normal, level, step = way / self._sizes**2, self._point.loss, 1.0
        along = self._found.solve(normal)

        def across(g: ndarray) -> ndarray:
            p = self._found.solve(g)
            return p - along * (normal @ p) / (normal @ along)

        pairs: list[Any] = []
        while self._noise < (height := point.loss - level) < math.inf and len(pairs) < 20:
            p = step * two_loops(-point.gradient, pairs, across)
            if step < 1e-12 or not -point.gradient @ p > height / 100:
                break
            new = self._f(point.x + p)
            if new.loss < point.loss and (y := new.gradient - point.gradient) @ p > 0:
                point, step, pairs = new, 1.0, [*pairs, (p, y, y @ p)]
            else:
                step /= 8
        return point


def _flats(exact: set[Any], output: Any, parameters: list[Tensor]) -> tuple[ndarray, bool]:
    """The gradient of a sum of the inputs at which smooth ops have saturated; and does f clip?"""
    nodes = nodes_between(list(map(as_tensor, leaves(output))), parameters)
    seeds: dict[Tensor, Any] = {}
    for node in nodes:
        if node.op is None or node.op in exact:
            continue
        g = uneven(node.size).reshape(node.shape)
        for rule, x, value in zip(node.op.rules, node.inputs, node.saved):
            if not (isinstance(x, Tensor) and x.requires_grad):
                continue
            slope = abs(rule(g, node.value, *node.saved, **node.settings))
            if node.op is ops.log_softmax:  # at a probability of 1; its inputs' mean has no effect
                mark = (sure := node.value == 0) - sure.mean(node.settings["axis"], keepdims=True)
            elif node.op in ARITHMETIC:  # x·y is truly flat at y = 0
                mark = g * ((slope < 1e-100) & np.all(np.broadcast_arrays(*node.saved), axis=0))
            else:  # and so is cos x, or |x|, at 0
                is_faint = slope < (1e-16 if node.op.elementwise else 1e-100)
                mark = (g if node.op.elementwise else value) * (is_faint & (value != 0))
            if mark.any():
                seeds[x] = unbroadcast(mark, x.value, node.op) + seeds.get(x, 0)
    with no_grad():
        found = pull_back(seeds, parameters) if seeds else {}
    saturation = as_float64(flatten([found.get(p, np.zeros(p.shape)) for p in parameters]))
    return saturation, any(node.op in CLIPS for node in nodes)
