"""The pictures of a race: the methods' paths on contours, and the curves of their losses."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from ..files import FilePath
from ..optim.checks import whole
from ..training.methods import method_name
from ..viz import canvas
from ..viz.canvas import Axes, Figure, Target, axes_for, finish, legend, padded, spans_decades, tidy
from ..viz.colours import BLACK, GREY, YELLOW, line_style
from ..viz.film import Film
from ..viz.surface import contours, survey
from .run import AGAINST, Run

CURVES = ("loss", "validation loss")
FAR = 1e100  # beyond any view, and still safe to square
DECADES = 12  # shown below the starting loss; a curve that goes lower runs off the axes


@dataclass(repr=False, eq=False)
class Racetrack:
    runs: list[Run]
    contest: Any  # it has the loss as a `height`, and for a test function `bounds` and `minima`

    def __getitem__(self, name: str) -> Run:
        names = {run.name: run for run in self.runs}
        if name not in names and (name := method_name(name)) not in names:
            raise KeyError(f"{name} was not in this race, which had {', '.join(names)}")
        return names[name]

    def plot(
        self, path: Target = None, *, ax: Any = None, against: Any = "steps", overlay: bool = False
    ) -> Figure:
        """Each method's path, and the losses `against` "steps", "evaluations", "time" or a list.

        With `overlay` the paths share one panel. Into a given `ax` go the losses alone.
        """
        measures = list(against) if np.ndim(against) and len(against) else [against]
        if ax or hasattr(path, "plot"):
            ax = axes_for(path, ax)
            legend(ax, self._plot_losses(ax, measures[0]), beside=True)
        elif overlay:
            ax = self._overlay(measures, is_shown=path is None)[0]
        else:
            rows = math.ceil(len(self.runs) / 5)
            columns, heights = math.ceil(len(self.runs) / rows), (2.3 * rows, 3.2 * len(measures))
            figure = canvas.new_figure((max(2.3 * columns + 0.4, 8), sum(heights)), path is None)
            grid = figure.add_gridspec(2, 1, height_ratios=heights)
            cells = grid[0].subgridspec(rows, columns)
            for k, run in enumerate(self.runs):
                self._plot_paths(ax := figure.add_subplot(cells[k]), [run])
                ax.set(xlabel="", ylabel="")
            self._plot_curves(figure, grid[1], measures)
        return finish(ax, path)

    def plot_path(self, name: str, path: Target = None, *, ax: Axes | None = None) -> Figure:
        """One method's path on its contours."""
        self._plot_paths(ax := axes_for(path, ax, (4.8, 4.4)), [self[name]])
        return finish(ax, path)

    def plot_sweep(self, path: Target = None, *, ax: Axes | None = None) -> Figure:
        """Final losses against learning rates. What ends far above the start lies along the top."""
        if not (swept := [run for run in self.runs if run.sweep]):
            raise ValueError("no method tried several rates: race with lr=[...], or with no lr")
        ax, start, lines = axes_for(path, ax), self.runs[0].losses[0], []
        top = start + 2 * abs(start)
        for run in swept:
            look, (rates, losses) = self._look(run), np.transpose(list(run.sweep.items()))
            lines += ax.plot(rates, losses := np.minimum(losses, top), marker=".", **look)
            ax.plot(rates, losses, "X", c=look["color"], ms=8, markevery=losses == top)
            ax.plot(run.lr, losses[rates == run.lr], "o", c=look["color"], mfc="none", ms=11)
        lines.append(ax.axhline(start, c=GREY, ls=":", label="at the start"))
        ax.set(xscale="log", yscale="log" if spans_decades(ax.dataLim.intervaly) else "linear")
        ax.set_title("○ the rate chosen      ✕ diverged, or far above the start", size=10)
        tidy(ax, "learning rate", "final loss")
        legend(ax, lines, beside=True)
        return finish(ax, path)

    def animate(
        self, path: FilePath | None = None, *, against: str = "steps", frames: int = 80
    ) -> Film:
        """A film of all the methods on one landscape, beside their losses: a .gif or an .html."""
        ax, trails, panels = self._overlay([against], is_shown=False)
        # What is yet to come lies behind a curtain.
        curtains = [x.axvspan(0, 0, -1, 2, fc=(1, 1, 1, 0.8), ec=GREY) for x in panels]
        title, points = ax.set_title("0", loc="right"), [line.get_xydata() for line, _ in trails]
        clocks = [run.progress[against][run.course.places] for run in self.runs]
        # The film keeps pace with the curves' axis, so on a logarithmic one it starts slowly.
        scale, end = panels[0].xaxis.get_transform(), max(clock[-1] for clock in clocks)
        paces = np.linspace(0, scale.transform([end])[0], whole("frames", frames, 2))

        def scene(time: float) -> list[Any]:
            for (line, head), trail, clock in zip(trails, points, clocks):
                now = [np.interp(time, clock, column) for column in trail.T]
                line.set_data(np.vstack([trail[clock < time], now]).T)
                head.set_data(np.transpose([now]))
            for curtain in curtains:
                curtain.set(x=time, width=9 * end, visible=time < 0.999 * end)
            title.set_text(f"{panels[0].get_xlabel()}: {time:.{4 if against == 'time' else 0}f}")
            return [*chain(*zip(*trails)), *curtains, title]

        return Film(ax.figure.figure, scene, scale.inverted().transform(paces), path)

    def _look(self, run: Run) -> dict[str, Any]:
        return {"label": run.name, **line_style(self.runs.index(run))}

    def _overlay(self, measures: list[str], is_shown: bool) -> tuple[Axes, list[Any], list[Axes]]:
        """A panel with all the paths, their lines and heads, and the panels of losses beside it."""
        width = 5 if self.runs[0].val_loss is None else 8  # inches, for the losses
        figure = canvas.new_figure((5 + width, 4.8), is_shown)
        grid = figure.add_gridspec(1, 2, width_ratios=(5, width))
        trails = self._plot_paths(ax := figure.add_subplot(grid[0]), self.runs)
        return ax, trails, self._plot_curves(figure, grid[1], measures)

    def _plot_curves(self, figure: Figure, place: Any, measures: list[str]) -> list[Axes]:
        """A row for each measure: the loss, and beside it any validation loss."""
        kinds = len(self.runs[0].course.curves)
        panels = place.subgridspec(len(measures), kinds).subplots(squeeze=False)
        for (row, kind), ax in np.ndenumerate(panels):
            lines = self._plot_losses(ax, measures[row], kind)
        legend(figure, lines)
        return list(panels.flat)

    def _plot_losses(self, ax: Axes, against: str, kind: int = 0) -> list[Any]:
        """Each run's curve of this kind. For several seeds, the median and the middle half."""
        if against not in AGAINST:
            raise ValueError(f"against is one or more of {AGAINST}, not {against!r}")
        runs, quartiles = self.runs, [0.25, 0.5, 0.75]
        bands = {x: np.quantile(np.fmin(x.course.curves[kind], FAR), quartiles, 0) for x in runs}
        start, lines = bands[runs[0]][1, 0], []
        reached = np.hstack([start, *(bands[x].ravel() for x in runs if not x.diverged)])
        # A logarithmic axis cannot show a loss below zero, so curves are drawn above their lowest.
        is_bottomless = any(map(_runs_away, runs))
        base = 0 if is_bottomless else min(0, reached.min())
        floor = -FAR if is_bottomless else (start - base) * 10.0**-DECADES
        for run in runs:
            look, spent = self._look(run), run.progress[against]
            lower, median, upper = np.clip(bands[run] - base, min(floor, floor / 1e6), FAR)
            lines += ax.plot(spent, median, **look)
            ax.plot(spent[-1], median[-1], "X" if run.diverged else "o", c=look["color"], ms=5)
            if run.seeds:
                ax.fill_between(spent, lower, upper, color=look["color"], alpha=0.2, lw=0)
                ax.set_title(f"median and middle half of {len(run.seeds)} seeds", size=10)
        low, high = np.clip(np.quantile(reached, [0, 1]) - base, floor, 100 * abs(start - base))
        if is_bottomless:
            unit, lowest = max(abs(start), 1), min(run.losses.min() for run in runs)
            ax.set_yscale("symlog", linthresh=10.0 ** math.ceil(math.log10(unit)))
            ax.set_ylim(max(2 * lowest, -1e6 * unit), start + unit)
        elif spans_decades([low, high]):
            high *= 100 if any(run.diverged for run in runs) else 1  # room to see it go
            ax.set(yscale="log", ylim=(low / 2, high * 2))
        else:
            ax.set(ylim=padded([low, high], 0.05))
        ends = [end for run in runs if (end := run.progress[against][-1])]
        ax.locator_params(axis="x", nbins=6, integer=against != "time")
        if ends and 5 * min(ends) < max(ends):  # the quick methods would be one upright line
            unit = 10.0 ** math.floor(math.log10(min(ends)) - 1) if against == "time" else 1
            ax.set_xscale("symlog", linthresh=unit, linscale=0.4)
            ax.xaxis.set_major_formatter("{x:g}")
        ax.set_xlim(left=0)
        xlabel = {"steps": self.contest.step_name, "time": "seconds"}.get(against, against)
        tidy(ax, xlabel, CURVES[kind] + (" − lowest loss" if base else ""))
        return lines

    def _plot_paths(self, ax: Axes, runs: list[Run]) -> list[Any]:
        """The paths on one landscape. Returns each one's line, and the dot at its end."""
        size, trails = runs[0].path.shape[1], [run.path for run in runs]
        if size == 1:
            xs = np.linspace(*self._view()[0], 300)
            ax.plot(xs, self.contest.height(xs[:, None]), color=GREY, lw=1)
            ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim(), xlabel="x", ylabel="loss")
            trails = [np.column_stack([run.path, run.path_losses]) for run in runs]
        elif size == 2:
            contours(ax, self._terrain)
            ax.set(xlabel="x₁", ylabel="x₂")
            for minimum in self.contest.minima:
                ax.plot(*minimum, "*", ms=15, c=YELLOW, mec=BLACK, mew=0.6)
        else:
            start, (xs, ys, plane) = runs[0].path[0], _nearest_plane(runs)
            contours(ax, survey(self.contest.height, xs, ys, start, plane))
            ax.set(xlabel=f"first direction (of {size:,})", ylabel="second direction")
            trails = [np.clip(run.path - start, -FAR, FAR) @ plane.T for run in runs]
        drawn = []
        for run, trail in zip(runs, trails):
            look, trail = self._look(run), np.clip(trail, -FAR, FAR)
            (line,) = ax.plot(*trail.T, marker="." * (len(trail) < 80), lw=1.3, ms=4, **look)
            end = "X" if run.diverged else "o"
            (head,) = ax.plot(*trail[-1], end, c=look["color"], mec="white", ms=8, zorder=3)
            drawn.append((line, head))
        ax.plot(*trails[0][0], "o", color="white", mec=BLACK, ms=6)
        if len(runs) == 1:
            name = f"{run.name}, lr {run.rate}" if run.rate else run.name
            unit = self.contest.step_name.removesuffix("s" if run.steps == 1 else "")
            outcome = f"loss {run.loss:.2g}" if run.status.ran_out else run.status
            ax.set_title(canvas.literal(f"{name}\n{run.steps:,} {unit}, {outcome}"), size=10)
            ax.tick_params(labelsize=8, length=2)
        ax.locator_params(nbins=5)
        return drawn

    def _view(self) -> list[tuple[float, float]]:
        """The range of each coordinate."""
        paths, bounds = list(map(_in_view, self.runs)), self.contest.bounds
        if bounds is None:
            return [padded(column, 0.25) for column in np.vstack(paths).T]
        ends = np.vstack([path[[0, -1]] for path in paths])
        return [padded([*sides, *column], 0.03) for sides, column in zip(bounds, ends.T)]

    @cached_property
    def _terrain(self) -> Any:
        xs, ys = (np.linspace(low, high, 100) for low, high in self._view())
        return survey(self.contest.height, xs, ys)


def _nearest_plane(runs: list[Run]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid on the plane through the start and the lowest end, nearest to all the paths."""
    start, lowest = runs[0].path[0], min(runs, key=lambda run: run.path_losses[-1])
    moves = [_in_view(run) - start for run in runs]
    # The SVD gives the plane nearest to some rows. The longer a row, the more it counts.
    rows = [np.eye(2, len(start)) * 1e-9]  # two directions, even if nothing moved
    for run, move in zip(runs, moves):
        unit = move / (np.linalg.norm(move[-1]) or 1)
        rows += [unit[-1] * (100 if run is lowest else 1), unit[:: len(move) // 20 + 1] / 1e3]
    plane = np.linalg.svd(np.vstack(rows), full_matrices=False)[2][:2]
    plane *= np.copysign(1, plane @ np.vstack(moves).sum(0))[:, None]  # rightwards, upwards
    x, y = plane @ np.vstack(moves).T
    xs = np.linspace(*padded(x, 0.2), 25)
    return xs, np.linspace(*padded([*y, -np.ptp(xs) / 6, np.ptp(xs) / 6], 0.15), 25), plane


def _runs_away(run: Run) -> bool:
    """Did it end below zero, and still falling as fast as ever? Then no view can hold it."""
    start, middle, end = run.losses[[0, len(run.losses) // 2, -1]]
    return bool(end < min(0, start) and (run.diverged or middle - end > (start - middle) / 2))


def _in_view(run: Run) -> np.ndarray:
    """The points that a picture must have room for: no wild swing, no endless fall."""
    distances, size = abs(run.path - run.path[0]).max(1), max(abs(run.path[0]).max(), 1)
    is_lost = (run.seeds or [run])[0].diverged or _runs_away(run)
    is_near = distances <= (3 * size if is_lost else np.inf)
    return np.compress(is_near & (run.path_losses <= run.path_losses[0]), run.path, axis=0)
