"""The pictures of a race: the methods' paths on contours, and the curves of their losses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, product
from typing import Any

import numpy as np

from ..files import FilePath
from ..optim.checks import whole
from ..viz import canvas as style
from ..viz.canvas import Axes, Canvas, Figure, Target, legend, padded, spans_decades, tidy
from ..viz.colours import BLACK, GREY, YELLOW, line_style
from ..viz.film import Film
from ..viz.surface import Heights, Terrain, contours, survey
from .run import AGAINST, Run

CURVES = ("loss", "validation loss")
FAR = 1e100  # beyond any view, and still safe to square
DECADES = 12  # shown below the starting loss; a curve that goes lower runs off the axes
WIDE = 10, 4.8  # inches, for the paths beside the losses


@dataclass(repr=False, eq=False)
class Racetrack:
    runs: list[Run]
    step_name: str
    heights: Heights
    bounds: Any = None  # for a function of two numbers: the ranges that must be in view
    minima: Sequence[Any] = ()

    def plot(
        self,
        path: Target = None,
        *,
        ax: Axes | None = None,
        against: str | Sequence[str] = "steps",
        overlay: bool = False,
    ) -> Figure:
        """Each method's path, and the losses `against` "steps", "evaluations" or "time".

        With `overlay` the paths share one panel. Into a given `ax` go the losses alone.
        """
        measures, rows = _measures(against), math.ceil(len(self.runs) / 5)
        columns, tall = math.ceil(len(self.runs) / rows), (2.3 * rows, 3.2 * len(measures))
        canvas = Canvas(path, ax, WIDE if overlay else (max(2.3 * columns + 0.4, 8), sum(tall)))
        if ax := canvas.given:
            legend(ax, self._plot_losses(ax, measures[0], 0), beside=True)
        elif overlay:
            grid = canvas.figure.add_gridspec(1, 2)
            self._plot_paths(canvas.figure.add_subplot(grid[0]), self.runs)
            self._plot_curves(canvas.figure, grid[1], measures, stacked=True)
        else:
            grid = canvas.figure.add_gridspec(2, 1, height_ratios=tall)
            cells = grid[0].subgridspec(rows, columns)
            for k, run in enumerate(self.runs):
                self._plot_paths(ax := canvas.figure.add_subplot(cells[k]), [run])
                ax.set(xlabel="", ylabel="")
            self._plot_curves(canvas.figure, grid[1], measures, stacked=False)
        return canvas.finish()

    def animate(
        self, path: FilePath | None = None, *, against: str = "steps", frames: int = 80
    ) -> Film:
        """A film of all the methods on one landscape, beside their losses: a .gif or an .html."""
        grid = (figure := style.new_figure(WIDE)).add_gridspec(1, 2)
        trails = self._plot_paths(ax := figure.add_subplot(grid[0]), self.runs)
        panels = self._plot_curves(figure, grid[1], _measures([against]), stacked=True)
        # What is yet to come lies behind a curtain.
        curtains = [x.axvspan(0, 0, -1, 2, fc=(1, 1, 1, 0.8), ec=GREY) for x in panels]
        moving = [*chain(*zip(*trails)), *curtains, title := ax.set_title("0", loc="right")]
        points = [line.get_xydata() for line, _ in trails]
        clocks = [x.progress[against][x.course.places] for x in self.runs]
        # The film keeps pace with the curves' axis, so on a logarithmic one it starts slowly.
        scale = panels[0].xaxis.get_transform()
        end = max(run.progress[against][-1] for run in self.runs)
        paces = np.linspace(0, scale.transform([end])[0], whole("frames", frames, 2))

        def scene(time: float) -> list[Any]:
            for (line, head), trail, clock in zip(trails, points, clocks):
                now = [np.interp(time, clock, column) for column in trail.T]
                line.set_data(np.vstack([trail[clock < time], now]).T)
                head.set_data(np.transpose([now]))
            for curtain in curtains:
                curtain.set(x=time, width=9 * end, visible=time < 0.999 * end)
            title.set_text(f"{panels[0].get_xlabel()}: {time:.{4 * (against == 'time')}f}")
            return moving

        return Film(figure, scene, scale.inverted().transform(paces), path)

    def _plot_curves(self, figure: Figure, place: Any, measures: Any, stacked: bool) -> list[Axes]:
        """For each measure, a panel for the loss, and under or beside it one for any validation."""
        kinds, panels = range(len(self.runs[0].course.curves)), []
        columns = 1 if stacked else len(kinds)
        cells = place.subgridspec(len(measures) * len(kinds) // columns, columns)
        for cell, (measure, kind) in zip(cells, product(measures, kinds)):
            panels.append(figure.add_subplot(cell))
            lines = self._plot_losses(panels[-1], measure, kind)
        legend(figure, lines)
        return panels

    def _plot_losses(self, ax: Axes, against: str, kind: int) -> list[Any]:
        """Each run's curve of this kind. For several seeds, the median and the middle half."""
        runs, quartiles = self.runs, [0.25, 0.5, 0.75]
        curves = {x: np.quantile(np.fmin(x.course.curves[kind], FAR), quartiles, 0) for x in runs}
        start, lines = curves[runs[0]][1, 0], []
        reached = np.hstack([start, *(curves[x].ravel() for x in runs if not x.diverged)])
        # A logarithmic axis cannot show a loss below zero, so curves are drawn above their lowest.
        is_bottomless = any(_runs_away(run) for run in runs)
        base = 0 if is_bottomless else min(0, reached.min())
        floor = -FAR if is_bottomless else (start - base) * 10.0**-DECADES
        for run in runs:
            look, spent = self._look(run), run.progress[against]
            lower, median, upper = np.clip(curves[run] - base, min(floor, floor / 1e6), FAR)
            lines += ax.plot(spent, median, **look)
            ax.plot(spent[-1], median[-1], "X" if run.diverged else "o", c=look["color"], ms=5)
            if run.seeds:
                ax.fill_between(spent, lower, upper, color=look["color"], alpha=0.2, lw=0)
                ax.set_title(f"median and middle half of {len(run.seeds)} seeds", size=10)
        low, high = np.clip(np.quantile(reached, [0, 1]) - base, floor, 100 * abs(start - base))
        if is_bottomless:
            unit, lowest = max(abs(start), 1), min(run.path_losses.min() for run in runs)
            ax.set_yscale("symlog", linthresh=10.0 ** math.ceil(math.log10(unit)))
            ax.set_ylim(max(2 * lowest, -1e6 * unit), start + unit)
        elif spans_decades([low, high]):
            high *= 100 if any(run.diverged for run in runs) else 1  # room to see it go
            ax.set(yscale="log", ylim=(low / 2, high * 2))
        else:
            ax.set(ylim=padded([low, high], 0.05))
        _scale_to_see(ax, [run.progress[against][-1] for run in runs], is_time=against == "time")
        xlabel = {"steps": self.step_name, "time": "seconds"}.get(against, against)
        tidy(ax, xlabel, CURVES[kind] + " − lowest loss" * bool(base))
        return lines

    def plot_sweep(self, path: Target = None, *, ax: Axes | None = None) -> Figure:
        """Final losses against learning rates. What ends far above the start lies along the top."""
        if not any(run.sweep for run in self.runs):
            raise ValueError("no method tried several rates: race with lr=[...], or with no lr")
        canvas, start = Canvas(path, ax), self.runs[0].losses[0]
        ax, top, lines = canvas.ax, start + 2 * abs(start), []
        for run in [run for run in self.runs if run.sweep]:
            look, (rates, losses) = self._look(run), np.transpose(list(run.sweep.items()))
            lines += ax.plot(rates, losses := np.minimum(losses, top), marker=".", **look)
            ax.plot(rates, losses, "X", c=look["color"], ms=8, markevery=losses == top)
            ax.plot(run.lr, losses[rates == run.lr], "o", c=look["color"], mfc="none", ms=11)
        lines.append(ax.axhline(start, c=GREY, ls=":", label="at the start"))
        ax.set(xscale="log", yscale="log" if spans_decades(ax.dataLim.intervaly) else "linear")
        ax.set_title("○ the rate chosen      ✕ diverged, or far above the start", size=10)
        tidy(ax, "learning rate", "final loss")
        legend(ax, lines, beside=True)
        return canvas.finish()

    def _look(self, run: Run) -> dict[str, Any]:
        return {"label": run.name, **line_style(self.runs.index(run))}

    def _plot_paths(self, ax: Axes, runs: list[Run]) -> list[Any]:
        """The paths on one landscape. Returns each one's line, and the dot at its end."""
        size, trails = runs[0].path.shape[1], [run.path for run in runs]
        if size == 1:
            xs = np.linspace(*self._view[0], 300)
            ax.plot(xs, self.heights(xs[:, None]), color=GREY, lw=1)
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="x", ylabel="loss")
            trails = [np.column_stack([run.path, run.path_losses]) for run in runs]
        elif size == 2:
            contours(ax, self._terrain)
            ax.set(xlabel="x₁", ylabel="x₂")
            for minimum in self.minima:
                ax.plot(*minimum, "*", ms=15, color=YELLOW, mec=BLACK, mew=0.6)
        else:
            terrain, trails = self._nearest_plane(runs)
            contours(ax, terrain)
            ax.set(xlabel=f"first direction (of {size:,})", ylabel="second direction")
        drawn = []
        for run, trail in zip(runs, trails):
            look, trail = self._look(run), np.clip(trail, -FAR, FAR)
            (line,) = ax.plot(*trail.T, marker="." * (len(trail) < 80), lw=1.3, ms=4, **look)
            end = "X" if run.diverged else "o"
            (head,) = ax.plot(*trail[-1], end, c=look["color"], mec="white", ms=8, zorder=3)
            drawn.append((line, head))
        ax.plot(*trails[0][0], "o", color="white", mec=BLACK, ms=6)
        if len(runs) == 1:
            rate, count = f", lr {run.rate}" * bool(run.rate), f"{run.steps:,} {self.step_name}"
            outcome = f"loss {run.loss:.2g}" if run.status.ran_out else run.status
            count = count.removesuffix("s" * (run.steps == 1))
            ax.set_title(style.literal(f"{run.name}{rate}\n{count}, {outcome}"), size=10)
            ax.tick_params(labelsize=8, length=2)
        ax.locator_params(nbins=5)
        return drawn

    @cached_property
    def _view(self) -> list[tuple[float, float]]:
        """The range of each coordinate."""
        if self.bounds is None:
            points = np.vstack([run.path[_in_view(run)] for run in self.runs])
            return [padded(column, 0.25) for column in points.T]
        ends = np.vstack([run.path[_in_view(run)][[0, -1]] for run in self.runs])
        return [padded([*bounds, *column], 0.03) for bounds, column in zip(self.bounds, ends.T)]

    @cached_property
    def _terrain(self) -> Terrain:
        xs, ys = (np.linspace(low, high, 100) for low, high in self._view)
        return survey(self.heights, xs, ys)

    def _nearest_plane(self, runs: list[Run]) -> tuple[Terrain, list[np.ndarray]]:
        """The plane through the start and the lowest end, closest to the other ends and paths."""
        start = runs[0].path[0]
        moves = [run.path[_in_view(run)] - start for run in runs]
        # The SVD gives the plane nearest to some rows. The longer a row, the more it counts.
        rows = [np.eye(2, len(start)) * 1e-9]  # two directions, even if nothing moved
        lowest = min(runs, key=lambda run: run.path_losses[-1])
        for run, move in zip(runs, moves):
            unit = move / (np.linalg.norm(move[-1]) or 1)
            rows += [unit[-1] * (100 if run is lowest else 1), unit[:: len(move) // 20 + 1] / 1e3]
        plane = np.linalg.svd(np.vstack(rows), full_matrices=False)[2][:2]
        plane *= np.copysign(1, plane @ np.vstack(moves).sum(0))[:, None]  # rightwards, upwards
        x, y = plane @ np.vstack(moves).T
        xs = np.linspace(*padded(x, 0.2), 25)
        ys = np.linspace(*padded([*y, -np.ptp(xs) / 6, np.ptp(xs) / 6], 0.15), 25)
        trails = [np.clip(run.path - start, -FAR, FAR) @ plane.T for run in runs]
        return survey(self.heights, xs, ys, start, plane), trails


def _scale_to_see(ax: Axes, ends: list[float], is_time: bool) -> None:
    """Make the x axis logarithmic, if the quick methods would otherwise be one upright line."""
    ends = [end for end in ends if end]
    if ends and 5 * min(ends) < max(ends):
        unit = 10.0 ** math.floor(math.log10(min(ends)) - 1) if is_time else 1
        ax.set_xscale("symlog", linthresh=unit, linscale=0.4)
        ax.set_xlim(right=1.4 * max(ends))
        ax.xaxis.set_major_formatter("{x:g}")
    else:
        ax.locator_params(axis="x", nbins=6, integer=not is_time)
    ax.set_xlim(left=0)


def _runs_away(run: Run) -> bool:
    """Did it end below zero, and still falling as fast as ever? Then no view can hold it."""
    start, middle, end = run.losses[[0, len(run.losses) // 2, -1]]
    return bool(end < min(0, start) and (run.diverged or middle - end > (start - middle) / 2))


def _in_view(run: Run) -> np.ndarray:
    """The points that a picture must have room for: no wild swing, no endless fall."""
    distances, size = abs(run.path - run.path[0]).max(1), max(abs(run.path[0]).max(), 1)
    is_lost = (run.seeds or [run])[0].diverged or _runs_away(run)
    is_near = distances <= (3 * size if is_lost else np.inf)
    return np.asarray(is_near & (run.path_losses <= run.path_losses[0]))


def _measures(against: str | Sequence[str]) -> list[str]:
    measures = [against] if isinstance(against, str) else list(against)
    if not measures or not all(measure in AGAINST for measure in measures):
        raise ValueError(f"against is one or more of {AGAINST}, not {against!r}")
    return measures
