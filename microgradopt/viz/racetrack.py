"""The pictures of a race: the methods' paths on contours, and the curves of their losses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np

from . import canvas as style
from .canvas import BLACK, GREY, Axes, Canvas, Figure, Target, legend, padded, spans_decades, tidy
from .film import Film, curtain_over
from .surface import Heights, Terrain, contours, survey

AGAINST = ("steps", "evaluations", "time")
FAR = 1e100  # beyond any view, and still safe to square
DECADES = 12  # shown below the starting loss; a curve that goes lower runs off the axes
WIDE = 10, 4.8  # inches, for the paths beside the losses


@dataclass(eq=False)
class Lane:
    """One method's part in the pictures."""

    name: str
    title: str
    is_first_order: bool
    diverged: bool
    progress: Mapping[str, np.ndarray]  # the steps, evaluations and time spent, at each loss
    losses: Mapping[str, np.ndarray]  # "loss", and perhaps "validation loss": a row for each seed
    path: np.ndarray  # flat points, a row each
    path_steps: np.ndarray  # the step at which each point was reached
    heights: np.ndarray  # and the loss there
    lr: Any
    sweep: Mapping[float, float]  # each rate tried, and its final loss

    @property
    def runs_away(self) -> bool:
        """Did it end below zero, and still falling as fast as ever? Then no view can hold it."""
        start, middle, end = self.heights[[0, len(self.heights) // 2, -1]]
        return bool(end < min(0, start) and (self.diverged or middle - end > (start - middle) / 2))

    @property
    def in_view(self) -> np.ndarray:
        """The points that a picture must have room for: no wild swing, no endless fall."""
        reach = 3 * max(abs(self.path[0]).max(), 1) if self.diverged or self.runs_away else np.inf
        return (self.heights <= self.heights[0]) & (abs(self.path - self.path[0]).max(1) <= reach)


@dataclass
class Racetrack:
    lanes: Sequence[Lane]
    step_name: str
    heights: Heights
    bounds: Any = None  # for a function of two numbers: the ranges that must be in view
    minima: Sequence[Any] = ()

    def plot(self, path: Target, ax: Axes | None, measures: list[str], overlay: bool) -> Figure:
        rows = math.ceil(len(self.lanes) / 5)
        columns = math.ceil(len(self.lanes) / rows)
        tall, kinds = (2.3 * rows, 3.2 * len(measures)), self.lanes[0].losses
        size = max(2.3 * columns + 0.4, 5 * len(kinds), 7), sum(tall)
        canvas = Canvas(path, ax, WIDE if overlay else size)
        if canvas.given:
            ax = canvas.given
            legend(ax, self.plot_losses(ax, self.lanes, measures[0], "loss"), beside=True)
        elif overlay:
            self.plot_paths(self._overlay(canvas.figure, measures)[0], self.lanes)
        else:
            above, below = canvas.figure.add_gridspec(2, 1, height_ratios=tall)
            for lane, cell in zip(self.lanes, above.subgridspec(rows, columns)):
                self.plot_paths(panel := canvas.figure.add_subplot(cell), [lane])
                panel.set(xlabel="", ylabel="")
            # More curves than colours are parted into first and second order, side by side.
            groups = [[x for x in self.lanes if x.is_first_order == kind] for kind in (True, False)]
            groups = groups if all(groups) and len(self.lanes) > 8 else [list(self.lanes)]
            cells = below.subgridspec(len(measures), len(groups) * len(kinds))
            for cell, (measure, lanes, kind) in zip(cells, product(measures, groups, kinds)):
                ax = canvas.figure.add_subplot(cell)
                legend(ax, self.plot_losses(ax, lanes, measure, kind), beside=True)
        return canvas.finish()

    def _overlay(self, figure: Figure, measures: list[str]) -> list[Axes]:
        """A panel for all the paths, and beside it the curves, one under another."""
        left, right = figure.add_gridspec(1, 2)
        panels, curves = [figure.add_subplot(left)], list(product(measures, self.lanes[0].losses))
        for cell, (measure, kind) in zip(right.subgridspec(len(curves), 1), curves):
            panels.append(figure.add_subplot(cell))
            lines = self.plot_losses(panels[-1], self.lanes, measure, kind)
        legend(figure, lines)
        return panels

    def animate(self, against: str, frames: int) -> Film:
        ax, *curves = self._overlay(figure := style.new_figure(WIDE), [against])
        trails, curtains = self.plot_paths(ax, self.lanes), list(map(curtain_over, curves))
        title = ax.set_title(against, loc="right", size=10)
        for artist in (title, *chain(*trails)):
            artist.set_animated(True)
        points = [line.get_xydata() for line, _ in trails]
        clocks = [
            np.interp(x.path_steps, x.progress["steps"], x.progress[against]) for x in self.lanes
        ]
        # The film keeps pace with the curves' axis, so on a logarithmic one it starts slowly.
        scale, end = curves[0].xaxis.get_transform(), max(clock[-1] for clock in clocks)
        times = scale.inverted().transform(np.linspace(0, scale.transform([end])[0], frames))

        def scene(time: float) -> Iterator[Any]:
            for (line, head), trail, clock in zip(trails, points, clocks):
                now = [np.interp(time, clock, column) for column in trail.T]
                line.set_data(np.vstack([trail[clock < time], now]).T)
                head.set_data(np.transpose([now]))
            shown = f"{time:.3g}" if against == "time" else f"{time:,.0f}"
            title.set_text(f"{curves[0].get_xlabel()}: {shown}")
            yield from [*chain(*zip(*trails)), title, *chain(*(at(time) for at in curtains))]

        return Film(figure, scene, times)

    def plot_losses(self, ax: Axes, lanes: Sequence[Lane], against: str, kind: str) -> list[Any]:
        """Each lane's curve. With several seeds, their median in a band of the middle half."""
        curves = {x: np.quantile(x.losses[kind], [0.25, 0.5, 0.75], axis=0) for x in lanes}
        start, lines = curves[lanes[0]][1, 0], []
        reached = np.hstack([start, *(curves[x].ravel() for x in lanes if not x.diverged)])
        # A logarithmic axis cannot show a loss below zero, so curves are drawn above their lowest.
        is_bottomless = any(lane.runs_away for lane in lanes)
        base = 0 if is_bottomless else min(0, reached.min())
        floor = -FAR if is_bottomless else (start - base) * 10.0**-DECADES
        for lane in lanes:
            look, spent = self._look(lane), lane.progress[against]
            lower, median, upper = np.clip(curves[lane] - base, min(floor, floor / 1e6), FAR)
            lines += ax.plot(spent, median, **look)
            ax.plot(spent[-1], median[-1], "X" if lane.diverged else "o", c=look["color"], ms=5)
            if (seeds := len(lane.losses[kind])) > 1:
                ax.fill_between(spent, lower, upper, color=look["color"], alpha=0.2, lw=0)
                ax.set_title(f"median and middle half of {seeds} seeds", size=10)
        low, high = np.clip(np.quantile(reached, [0, 1]) - base, floor, 100 * abs(start - base))
        if is_bottomless:
            unit, lowest = max(abs(start), 1), min(lane.heights.min() for lane in lanes)
            ax.set_yscale("symlog", linthresh=10.0 ** math.ceil(math.log10(unit)))
            ax.set_ylim(max(2 * lowest, -1e6 * unit), start + unit)
        elif spans_decades([low, high]):
            high *= 100 if any(lane.diverged for lane in lanes) else 1  # room to see it go
            ax.set(yscale="log", ylim=(low / 2, high * 2))
        else:
            ax.set(ylim=padded([low, high], 0.05))
        ends = [end for lane in lanes if (end := lane.progress[against][-1])]
        if ends and 5 * min(ends) < max(ends):  # or the quick methods would be one upright line
            unit = 10.0 ** math.floor(math.log10(min(ends)) - 1) if against == "time" else 1
            ax.set_xscale("symlog", linthresh=unit, linscale=0.4)
            ax.set_xlim(right=1.4 * max(ends))
            ax.xaxis.set_major_formatter("{x:g}")
        else:
            ax.locator_params(axis="x", nbins=6, integer=against != "time")
        ax.set_xlim(left=0)
        xlabel = {"steps": self.step_name, "time": "seconds"}.get(against, against)
        tidy(ax, xlabel, f"{kind} − lowest loss" if base else kind)
        return lines

    def plot_sweep(self, ax: Axes) -> None:
        """Final losses against learning rates. What ends far above the start lies along the top."""
        start = np.median(self.lanes[0].losses["loss"][:, 0])
        top, lines = start + 2 * abs(start), []
        for lane in [lane for lane in self.lanes if lane.sweep]:
            look, (rates, losses) = self._look(lane), np.transpose(list(lane.sweep.items()))
            lines += ax.plot(rates, losses := np.minimum(losses, top), marker=".", **look)
            ax.plot(rates, losses, "X", c=look["color"], ms=8, markevery=losses == top)
            ax.plot(lane.lr, losses[rates == lane.lr], "o", c=look["color"], mfc="none", ms=11)
        lines.append(ax.axhline(start, c=GREY, ls=":", label="at the start"))
        ax.set(xscale="log", yscale="log" if spans_decades(ax.dataLim.intervaly) else "linear")
        ax.set_title("○ the rate chosen      ✕ diverged, or far above the start", size=10)
        tidy(ax, "learning rate", "final loss")
        legend(ax, lines, beside=True)

    def _look(self, lane: Lane) -> dict[str, Any]:
        return {"label": lane.name, **style.line_style(self.lanes.index(lane))}

    def plot_paths(self, ax: Axes, lanes: Sequence[Lane], named: bool = False) -> list[Any]:
        """The paths on one landscape. Returns each one's line, and the dot at its end."""
        size, trails = lanes[0].path.shape[1], [lane.path for lane in lanes]
        if size == 1:
            xs = np.linspace(*self._view[0], 300)
            ax.plot(xs, self.heights(xs[:, None]), color=GREY, lw=1)
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="x", ylabel="loss")
            trails = [np.column_stack([lane.path, lane.heights]) for lane in lanes]
        elif size == 2:
            contours(ax, self._terrain)
            ax.set(xlabel="x₁", ylabel="x₂")
            for minimum in self.minima:
                ax.plot(*minimum, "*", ms=15, color="#f0e442", mec=BLACK, mew=0.6)
        else:
            terrain, trails = self._nearest_plane(lanes)
            contours(ax, terrain)
            ax.set(xlabel=f"first direction (of {size:,})", ylabel="second direction")
        drawn = []
        for lane, trail in zip(lanes, trails):
            look, trail = self._look(lane), np.clip(trail, -FAR, FAR)
            (line,) = ax.plot(*trail.T, marker="." * (len(trail) < 80), lw=1.3, ms=4, **look)
            end = "X" if lane.diverged else "o"
            drawn.append((line, *ax.plot(*trail[-1], end, c=look["color"], mec="white", zorder=3)))
        ax.plot(*trails[0][0], "o", color="white", mec=BLACK, ms=6)
        if len(lanes) == 1:
            ax.set_title(style.literal(lanes[0].title), size=10)
            ax.tick_params(labelsize=8, length=2)
        if named:
            legend(ax, [line for line, _ in drawn], beside=True)
        ax.locator_params(nbins=5)
        return drawn

    @cached_property
    def _view(self) -> list[tuple[float, float]]:
        """The range of each coordinate."""
        if self.bounds is None:
            points = np.vstack([lane.path[lane.in_view] for lane in self.lanes])
            return [padded(column, 0.25) for column in points.T]
        ends = np.vstack([lane.path[lane.in_view][[0, -1]] for lane in self.lanes])
        return [padded([*bounds, *column], 0.03) for bounds, column in zip(self.bounds, ends.T)]

    @cached_property
    def _terrain(self) -> Terrain:
        xs, ys = (np.linspace(low, high, 100) for low, high in self._view)
        return survey(self.heights, xs, ys)

    def _nearest_plane(self, lanes: Sequence[Lane]) -> tuple[Terrain, list[np.ndarray]]:
        """The plane through the start and the lowest end, closest to the other ends and paths."""
        start = lanes[0].path[0]
        moves = [lane.path[lane.in_view] - start for lane in lanes]
        rows = [np.eye(2, len(start)) * 1e-9]  # two directions, even if nothing moved
        for lane, move in zip(lanes, moves):
            weight = 100 if lane is min(lanes, key=lambda lane: lane.heights[-1]) else 1
            rows.append(np.vstack([weight * move[-1], move[:: len(move) // 20 + 1] / 1e3]))
            rows[-1] /= np.linalg.norm(move[-1]) or 1
        plane = np.linalg.svd(np.vstack(rows), full_matrices=False)[2][:2]
        plane *= np.copysign(1, plane @ np.vstack(moves).sum(0))[:, None]  # rightwards, upwards
        x, y = plane @ np.vstack(moves).T
        xs = np.linspace(*padded(x, 0.2), 30)
        ys = np.linspace(*padded([*y, -np.ptp(xs) / 6, np.ptp(xs) / 6], 0.15), 30)
        trails = [np.clip(lane.path - start, -FAR, FAR) @ plane.T for lane in lanes]
        return survey(self.heights, xs, ys, start, plane), trails
