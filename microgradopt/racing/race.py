"""`race`: several methods on one problem, from the same start."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..nn import Module
from ..optim.checks import whole
from .entries import entries_for
from .functions import FunctionContest
from .models import ModelContest
from .records import Race, notebook_cell
from .run import Run
from .sweep import SEARCH, Sweep


def compete(contest: FunctionContest | ModelContest, sweeps: list[Sweep]) -> list[Run]:
    """Round after round, run every method at the rates it has yet to try. Keep each one's best."""
    while heats := [(sweep, lr) for sweep in sweeps for lr in sweep.rates_to_try()]:
        runs = contest.run_all([sweep.entry._replace(lr=lr) for sweep, lr in heats])
        for run, (sweep, _) in zip(runs, heats):
            sweep.add(run)
    return [sweep.winner() for sweep in sweeps]


def race(
    f: Any,
    x0: Any = None,
    y: Any = None,
    methods: Any = None,
    *,
    lr: Any = None,
    steps: int | None = None,
    seeds: int | Sequence[int] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Race:
    """Run each method from the same start, and print a table: `race(f, x0)` or `race(model, X, y)`.

    f: a function, the name of one in `datasets`, a Module, of which each method trains a copy, or
        a function from a seed to a Module.
    methods: names or Optimizer classes, "all", or a dict from a label to settings:
        {"heavy": {"method": "momentum", "momentum": 0.99, "batch_size": 8}}. A method that
        diverges, or cannot take the problem, is a row as well.
    lr: for the first-order rules, a rate, a list of rates to try, or a dict of either by name.
        Without it, each rule searches for its best rate.
    steps: the most that a method may take: 500 on a function, or 100 epochs on a model.
    seeds: how many, or which. Each draws a model's weights and batches anew, alike for all methods.
    options: for `minimize` (tol, jit) or for `fit` (loss, batch_size, validation, l2, seed, jit).

    >>> race("rosenbrock", methods=["momentum", "bfgs"], quiet=True)["bfgs"].status
    'converged'
    """
    for alias in ("epochs", "max_iter"):  # what `fit` and `minimize` call it
        steps = options.pop(alias, steps)
    if hasattr(options.get("seed"), "__len__"):
        raise TypeError(f"seed is one number: to race on several, pass seeds={options['seed']!r}")
    if methods is None and _names_methods(y):  # race(f, x0, methods)
        y, methods = None, y
    is_model = isinstance(f, Module) or y is not None or seeds is not None
    steps = whole("steps", (100 if is_model else 500) if steps is None else steps)
    takes = (ModelContest if is_model else FunctionContest).takes
    if unknown := set(options) - set(takes):
        raise TypeError(f"this race takes lr, steps, {', '.join(takes)}; and not {unknown}")
    if is_model:
        contest: Any = ModelContest(f, x0, y, steps, seeds, options)
    else:
        contest = FunctionContest(f, x0, steps, options)
    sweeps = [Sweep(entry) for entry in entries_for(methods, lr, contest.has_residuals)]
    notes = [SEARCH] * any(sweep.is_searching for sweep in sweeps)
    runs, step_name = compete(contest, sweeps), "epochs" if is_model else "steps"
    heights, bounds, minima = contest.landscape
    result = Race(runs, step_name, heights, bounds, minima, contest.metric, notes)
    if not quiet:
        print(result)
        result.printed_in = notebook_cell()
    return result


def _names_methods(given: Any) -> bool:
    several = given if isinstance(given, list | tuple | set) else [given]
    return all(isinstance(each, str | type | Mapping) for each in several)
