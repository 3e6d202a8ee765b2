"""`race`: several methods on one problem, from the same start."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from ..engine.ops import Array
from ..engine.tensor import Tensor
from ..nn import Module
from ..optim.checks import whole
from ..training.methods import METHODS, Method, is_first_order, make_optimizer, method_name
from ..viz.canvas import Canvas, Target
from ..viz.racetrack import Racetrack, Run
from .contests import Entry, FunctionContest, ModelContest

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DEFAULT_METHODS = ("sgd", "momentum", "rmsprop", "adam", "newton-cg", "bfgs")
FIRST_RATES = (-3, -2, -1, 0)  # as powers of ten
FURTHEST_RATE = 20
SWEEP = "lr sweep: 0.001, 0.01, 0.1, 1, on by tens while an end wins, then 0.3 and 3 times the best"


class Race:
    """`runs` is in the order entered, `race["adam"]` is one of them, `str(race)` the table."""

    def __init__(self, track: Racetrack, metric: str | None) -> None:
        self.runs, self._track, self._metric = list(track.runs), track, metric

    def __getitem__(self, name: str) -> Run:
        names = {run.name: run for run in self.runs}
        return names[name if name in names else method_name(name)]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def plot(
        self,
        path: Target = None,
        *,
        ax: "Axes | None" = None,
        against: str | Sequence[str] = "steps",
    ) -> "Figure":
        """Each method's path, and the losses `against` "steps", "evaluations" or "time".

        Into a given `ax` go the losses alone.
        """
        return self._track.plot(path, ax, against)

    def plot_path(self, name: str, path: Target = None, *, ax: "Axes | None" = None) -> "Figure":
        """One method's path on its contours."""
        run, canvas = self[name], Canvas(path, ax, (4.8, 4.4))
        self._track.plot_path(canvas.ax, run)
        return canvas.finish()

    def __repr__(self) -> str:
        columns: dict[str, Callable[[Run], str]] = {
            "method": lambda run: run.name,
            "lr": lambda run: run.rate or "-",
            "final loss": lambda run: "-" if run.status == "refused" else f"{run.loss:.4g}",
            **({self._metric: _score} if self._metric else {}),
            self._track.step_name: lambda run: str(run.steps),
            "evaluations": lambda run: str(run.evaluations),
            "time": lambda run: f"{1000 * run.seconds:.1f} ms",
            "status": lambda run: run.status,
        }
        padded = []
        for title, cell in columns.items():
            cells = [title, *map(cell, self.runs)]
            justify = str.ljust if title in ("method", "status") else str.rjust
            padded.append([justify(text, max(map(len, cells))) for text in cells])
        lines = ["  ".join(row).rstrip() for row in zip(*padded)]
        lines += [f"{run.name}: {run.message}" for run in self.runs if run.status == "refused"]
        return "\n".join(lines + [SWEEP] * any(run.sweep for run in self.runs))


def _score(run: Run) -> str:
    return "-" if run.status in ("diverged", "refused") else f"{run.score:.3f}"


def race(
    f: Any,
    x0: Array = None,
    y: Array = None,
    methods: Any = None,
    *,
    lr: Any = None,
    steps: int | None = None,
    quiet: bool = False,
    **options: Any,
) -> Race:
    """Run each method from the same start, and print a table: `race(f, x0)` or `race(model, X, y)`.

    f: a function, the name of one in `datasets`, or a Module, of which each method trains a copy.
    methods: names or Optimizer classes, "all", or a dict from a label to settings:
        {"heavy": {"method": "momentum", "momentum": 0.99}}. A method that diverges, or cannot
        take the problem, is a row as well.
    lr: for the first-order rules, one rate or a dict of them by name. Without, see `sweep`.
    steps: the most that a method may take: 500 on a function, or 100 epochs on a model.
    options: for `minimize` (tol, jit) or for `fit` (loss, batch_size, l2, seed, jit).

    >>> race("rosenbrock", methods=["momentum", "bfgs"], quiet=True)["bfgs"].status
    'converged'
    """
    for alias in ("epochs", "max_iter"):  # what `fit` and `minimize` call it
        steps = options.pop(alias, steps)
    contest: FunctionContest | ModelContest
    if isinstance(f, Module):
        X, y = x0 if y is None and isinstance(x0, tuple) else (x0, y)
        contest = ModelContest(f, X, y, whole("steps", 100 if steps is None else steps), options)
    else:
        methods = y if methods is None else methods  # race(f, x0, methods)
        contest = FunctionContest(f, x0, whole("steps", 500 if steps is None else steps), options)

    runs = []
    for entry in _entries(methods, lr, contest.has_residuals):
        needs_rate = entry.lr is None and _has_rate(entry.method)
        runs.append(
            sweep(partial(contest.run, entry)) if needs_rate else contest.run(entry, entry.lr)
        )
    result = Race(contest.track(runs), contest.metric)
    if not quiet:
        print(result)
    return result


def sweep(run_at: Callable[[float], Run]) -> Run:
    """The best of a few whole runs: the soonest to converge, or else the lowest in its last tenth.

    It tries 0.001, 0.01, 0.1 and 1, goes on by tens while the best lies at an end, and then tries
    0.3 and 3 times the best.
    """
    runs: dict[float, Run] = {}

    def rank(digit: int, power: int) -> tuple[float, float, float]:
        rate = float(f"{digit}e{power}")
        run = runs[rate] = runs.get(rate) or run_at(rate)
        if run.status == "diverged":  # worse than any other, and the smaller rate is the nearer
            return math.inf, math.inf, rate
        steps = run.steps if run.status == "converged" else math.inf
        # A rate that bounces about must not win by being low at just the last step.
        ending = run.losses[-math.ceil(len(run.losses) / 10) :].max()
        return steps, ending, abs(power + 1.5)  # a tie is no reason to go further out

    powers = list(FIRST_RATES)
    while (best := min(powers, key=partial(rank, 1))) in (min(powers), max(powers)):
        if abs(best) == FURTHEST_RATE:
            break
        powers.append(best + (1 if best == max(powers) else -1))
    digit, power = min([(1, best), (3, best - 1), (3, best)], key=lambda rate: rank(*rate))
    winner = runs[float(f"{digit}e{power}")]
    winner.sweep = {rate: runs[rate].loss for rate in sorted(runs)}
    return winner


def _has_rate(method: Method) -> bool:
    return is_first_order(method) and method_name(method).lower() != "adadelta"


def _entries(methods: Any, lr: Any, has_residuals: bool) -> list[Entry]:
    if isinstance(methods, str):
        everything = [name for name in METHODS if name != "lm" or has_residuals]
        methods = everything if methods.lower() == "all" else [methods]
    if not isinstance(methods, Mapping):
        methods = {
            method_name(each): each for each in (DEFAULT_METHODS if methods is None else methods)
        }
    if not methods:
        raise ValueError("a race needs at least one method")
    rates = lr if isinstance(lr, Mapping) else {}
    rates = {name if name in methods else method_name(name): rate for name, rate in rates.items()}

    entries = []
    for name, given in methods.items():
        settings = dict(given) if isinstance(given, Mapping) else {"method": given}
        method = settings.pop("method", name)
        method = method if isinstance(method, type) else method_name(method)
        shared = lr if _has_rate(method) and not isinstance(lr, Mapping) else None
        rate = settings.pop("lr", rates.get(name, rates.get(method_name(method), shared)))
        # A bad setting is an error now, before any time is spent.
        make_optimizer(method, [Tensor(0.0, requires_grad=True)], rate, **settings)
        entries.append(Entry(str(name), method, rate, settings))
    return entries
