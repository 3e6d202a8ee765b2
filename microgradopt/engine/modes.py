"""The switches that change what an operation does. Each thread has its own."""

import itertools
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

next_serial = itertools.count().__next__  # numbers the nodes, of all threads, as they are made


class Mode(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True  # do results remember how they were made?
        self.differentiating = False  # is `grad`, or one of its kin, running a function?
        self.check_nan = True  # is a NaN loss or gradient an error?
        self.skip_missing = False  # does backprop look out for NaN that the loss has left out?
        self.evaluating = False  # do Modules act as in evaluation, whatever their own flag?
        self.steady: Any = None  # the `SteadyData` that says which arrays need no copy
        self.draws: dict[Any, Any] | None = None  # where random streams stood, to rewind them
        self.earlier: dict[str, Any] = {}  # all of these, as they were before the innermost block


mode = Mode()


class using:
    """Sets some switches for the length of a `with` block, or of a decorated function."""

    def __init__(self, **switches: Any) -> None:
        self.switches = switches

    def __enter__(self) -> None:
        vars(mode).update(self.switches, earlier=vars(mode).copy())

    def __exit__(self, *exception: object) -> None:
        vars(mode).update(mode.earlier)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        """Ctrl-C can strike just as `__exit__` begins, but not between `finally` and its one call.

        So a decorated function leaves every switch as it found it, even those of blocks inside it.
        """

        @wraps(function)
        def switched(*args: P.args, **kwargs: P.kwargs) -> R:
            current, before = vars(mode), vars(mode).copy()
            try:
                current.update(self.switches)
                return function(*args, **kwargs)
            finally:
                current.update(before)

        return switched


keeps_switches = using()  # for what a user may interrupt


def no_grad() -> using:
    """Within `with no_grad():` no graph is built, so results are constants."""
    return using(grad_enabled=False)


def allow_nan() -> using:
    """Within `with allow_nan():` a NaN loss or gradient is returned, where it would be an error."""
    return using(check_nan=False)
