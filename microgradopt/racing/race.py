"""`race`: several methods on one problem, from the same start."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..nn import Module
from ..optim.checks import whole
from ..training.methods import METHODS, is_first_order, method_name
from .functions import FunctionContest
from .models import ModelContest
from .records import Race
from .run import Entry
from .sweep import SEARCH, best_runs

DEFAULT_METHODS = ("sgd", "momentum", "rmsprop", "adam", "newton-cg", "bfgs")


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
    entries = _entries(methods, lr, contest.has_residuals)
    notes = [] if all(entry.lr for entry in entries) else [SEARCH]
    result = Race(best_runs(contest, entries), contest, notes)
    if not quiet:
        result.print()
    return result


def _names_methods(given: Any) -> bool:
    several = given if isinstance(given, list | tuple | set) else [given]
    return all(isinstance(each, str | type | Mapping) for each in several)


def _entries(methods: Any, lr: Any, has_residuals: bool) -> list[Entry]:
    """The many ways to name methods and rates, brought to one form."""
    if isinstance(methods, str | type):
        everything = [name for name in METHODS if name != "lm" or has_residuals]
        methods = everything if str(methods).lower() == "all" else [methods]
    if not isinstance(methods, Mapping):
        methods = {method_name(x): x for x in (DEFAULT_METHODS if methods is None else methods)}
    if not methods:
        raise ValueError("a race needs at least one method")
    by_name = lr if isinstance(lr, Mapping) else {}
    by_name = {name if name in methods else method_name(name): by_name[name] for name in by_name}

    entries = []
    for name, given in methods.items():
        settings = dict(given) if isinstance(given, Mapping) else {"method": given}
        method = settings.pop("method", name)
        method = method if isinstance(method, type) else method_name(method)
        has_rate = is_first_order(method) and method_name(method) != "adadelta"
        shared = lr if has_rate and not isinstance(lr, Mapping) else None
        rate = settings.pop("lr", by_name.get(name, by_name.get(method_name(method), shared)))
        rates = np.unique(rate).tolist() if np.ndim(rate) else [rate]
        rates = [] if has_rate and rate is None else rates
        entries.append(Entry(str(name), method, rates, settings))
    return entries
