"""The picture of a race: a panel for each method's path, over the curves of their losses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.ops import Array
from .canvas import (
    BLACK,
    COLOURS,
    GREY,
    Canvas,
    Target,
    legend,
    line_style,
    literal,
    padded,
    spans_decades,
    tidy,
)
from .surface import Height, Terrain, contours, survey

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

AGAINST = ("steps", "evaluations", "time")
FAR = 1e100  # beyond any view, and still safe to square
DECADES = 12  # shown below the starting loss; a curve that goes lower runs off the axes


@dataclass(repr=False, eq=False)
class Run:
    """One method's part in a race."""

    name: str
    method: str
    is_first_order: bool
    lr: Any
    status: str
    losses: Array  # from the start to the end
    progress: dict[str, Array]  # the steps, evaluations and time spent, at each of `losses`
    path: Array  # flat points, a row each
    message: str = ""  # why it stopped
    sweep: dict[float, float] = field(default_factory=dict)  # each rate tried, and its final loss
    model: Any = None  # in a race on a model, this method's trained copy
    score: float | None = None  # and its accuracy or R² on the training rows

    @property
    def rate(self) -> str:
        """The learning rate, for display."""
        return "" if self.lr is None else "schedule" if callable(self.lr) else f"{self.lr:.3g}"

    @property
    def loss(self) -> float:
        return float(self.losses[-1])

    @property
    def steps(self) -> int:
        return int(self.progress["steps"][-1])

    @property
    def evaluations(self) -> int:
        return int(self.progress["evaluations"][-1])

    @property
    def seconds(self) -> float:
        return float(self.progress["time"][-1])

    def __repr__(self) -> str:
        return f"Run({self.name}: loss {self.loss:.3g} after {self.steps} steps, {self.status})"


@dataclass
class Racetrack:
    runs: Sequence[Run]
    height: Height
    step_name: str = "steps"
    bounds: Any = None  # for a function of two numbers: the ranges that must be in view
    minima: Sequence[Array] = ()

    def plot(self, path: Target, ax: Axes | None, against: str | Sequence[str]) -> Figure:
        measures = [against] if isinstance(against, str) else list(against)
        if not measures or not set(measures) <= set(AGAINST):
            raise ValueError(f"against is one or more of {AGAINST}, not {against!r}")
        rows = math.ceil(len(self.runs) / 5)
        columns = math.ceil(len(self.runs) / rows)
        heights = [2.3 * rows, 3.2 * len(measures)]
        canvas = Canvas(path, ax, (max(2.3 * columns + 0.4, 7), sum(heights)))
        if canvas.given:
            self._plot_losses(canvas.given, self.runs, measures[0])
            return canvas.finish()

        halves = canvas.figure.add_gridspec(2, 1, height_ratios=heights)
        above, below = halves[0].subgridspec(rows, columns), halves[1]
        for k, run in enumerate(self.runs):
            panel = canvas.figure.add_subplot(above[k])
            self.plot_path(panel, run)
            if run.path.shape[1] <= 2:  # all panels have one view, so the outer ticks will do
                panel.tick_params(labelleft=k % columns == 0)
                panel.tick_params(labelbottom=k + columns >= len(self.runs))
        grid = below.subgridspec(len(measures), len(self._groups))
        for row, measure in zip(grid.subplots(squeeze=False), measures):
            for panel, group in zip(row, self._groups):
                self._plot_losses(panel, group, measure)
        return canvas.finish()

    @cached_property
    def _groups(self) -> list[Sequence[Run]]:
        """More curves than colours are parted into first and second order, side by side."""
        if len(self.runs) <= len(COLOURS):
            return [self.runs]
        kinds = [[run for run in self.runs if run.is_first_order == x] for x in (True, False)]
        return [group for group in kinds if group]

    # ---- Losses. ----

    def _plot_losses(self, ax: Axes, runs: Sequence[Run], against: str) -> None:
        start = self.runs[0].losses[0]
        reached = np.concatenate([_in_view(run).losses for run in runs])
        # A logarithmic axis cannot show a loss below zero.
        base = min(0, *(_in_view(run).losses.min() for run in self.runs))
        floor = (start - base) * 10.0**-DECADES
        low, high = (
            max(reached.min() - base, floor),
            min(reached.max() - base, 100 * (start - base)),
        )
        lines = []
        for position, run in enumerate(runs):
            spent, losses = run.progress[against], np.clip(run.losses - base, floor / 1e6, FAR)
            style = line_style(position)
            lines += ax.plot(spent, losses, lw=1.6, label=run.name, **style)
            ax.plot(spent[-1], losses[-1], _end_marker(run), color=style["color"], ms=5)
        if low < high and spans_decades([low, high]):
            high *= 100 if any(run.status == "diverged" for run in runs) else 1  # room to see it go
            ax.set(yscale="log", ylim=(low / 3, high * 3))
        else:
            ax.set(ylim=padded([low, high], 0.05))
        ends = [run.progress[against][-1] for run in runs]
        if spans_decades(ends):  # or the quick methods would be one upright line
            unit = 10.0 ** math.floor(math.log10(min(x for x in ends if x > 0)))
            ax.set_xscale("symlog", linthresh=unit if against == "time" else 1, linscale=0.4)
            ax.set_xlim(right=1.4 * max(ends))
        else:
            ax.locator_params(axis="x", nbins=6, integer=against != "time")
        ax.set_xlim(left=0)
        xlabel = {"steps": self.step_name, "time": "seconds"}.get(against, against)
        tidy(ax, xlabel, "loss − lowest loss" if base else "loss")
        legend(ax, lines, beside=True)

    # ---- Paths. ----

    def plot_path(self, ax: Axes, run: Run) -> None:
        size = run.path.shape[1]
        if size == 1:
            ax.plot(*self._profile, color=GREY, lw=1)
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
            trail = np.column_stack([run.path, run.losses])
        elif size == 2:
            contours(ax, self._terrain)
            trail = run.path
            for minimum in self.minima:
                ax.plot(*minimum, "*", ms=13, color="#f0e442", mec=BLACK, mew=0.6)
        else:
            terrain, trail = self._own_plane(run)
            contours(ax, terrain)
        colour = next(line_style(g.index(run))["color"] for g in self._groups if run in g)
        trail = np.clip(trail, -FAR, FAR)
        ax.plot(*trail.T, ".-" if len(trail) < 80 else "-", color=colour, lw=1.2, ms=4)
        ax.plot(*trail[0], "o", color="white", mec=BLACK, ms=5)
        ax.plot(*trail[-1], _end_marker(run), color=colour, mec=BLACK, ms=5)
        rate = f", lr {run.rate}" if run.rate else ""
        outcome = run.status if run.status != "out of steps" else f"loss {run.loss:.2g}"
        count = f"{run.steps:,} {self.step_name.removesuffix('s' * (run.steps == 1))}"
        ax.set_title(literal(f"{run.name}{rate}\n{count}, {outcome}"), fontsize=10)
        ax.tick_params(labelsize=8, length=2)
        ax.locator_params(nbins=4)

    @cached_property
    def _view(self) -> list[tuple[float, float]]:
        """The range of each coordinate, leaving out wild swings uphill."""
        runs = list(map(_in_view, self.runs))
        if self.bounds is None:
            points = np.concatenate([run.path[run.losses <= run.losses[0]] for run in runs])
            return [padded(column, 0.25) for column in points.T]
        ends = np.concatenate([run.path[[0, np.argmin(run.losses)]] for run in runs])
        return [padded([*bounds, *column], 0.03) for bounds, column in zip(self.bounds, ends.T)]

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        xs = np.linspace(*self._view[0], 300)
        return xs, survey(self.height, np.zeros(1), np.array([[1], [0]]), xs, [0]).heights[0]

    @cached_property
    def _terrain(self) -> Terrain:
        xs, ys = (np.linspace(low, high, 100) for low, high in self._view)
        return survey(self.height, np.zeros(2), np.eye(2), xs, ys)

    def _own_plane(self, run: Run) -> tuple[Terrain, Array]:
        """The plane through a path's start and end that comes closest to the rest of it."""
        moves = np.clip(run.path - run.path[0], -FAR, FAR)
        along = moves[-1] if moves[-1].any() else np.eye(1, moves.shape[1])[0]
        along = along / np.linalg.norm(along)
        across = np.linalg.svd(moves - np.outer(moves @ along, along), full_matrices=False)[2][0]
        # For a straight path any direction will do, so long as it is at right angles.
        directions = np.linalg.qr(np.column_stack([along, across]))[0].T
        for direction, ahead in zip(directions, (along, moves.sum(0))):  # rightwards and upwards
            direction *= math.copysign(1, direction @ ahead)
        trail = moves @ directions.T
        xs = np.linspace(*padded(trail[:, 0], 0.25), 25)
        reach = np.ptp(xs) / 4
        ys = np.linspace(*padded([-reach, reach, *trail[:, 1]], 0.15), 25)
        return survey(self.height, run.path[0], directions, xs, ys), trail


def _in_view(run: Run) -> Run:
    """What the axes must have room for. Of a run that diverged, that is only its start."""
    kept = slice(1 if run.status == "diverged" else None)
    return replace(run, losses=run.losses[kept], path=run.path[kept])


def _end_marker(run: Run) -> str:
    return "X" if run.status == "diverged" else "o"
