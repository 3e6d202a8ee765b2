"""The switches that change what an operation does. Each thread has its own."""

import itertools
import threading
from contextlib import ContextDecorator
from typing import Any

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
        self.earlier: list[dict[str, Any]] = []  # the switches to go back to, innermost last


mode = Mode()


class using(ContextDecorator):
    """Sets some switches for the length of a `with` block, or of a decorated function."""

    def __init__(self, **switches: Any) -> None:
        self.switches = switches

    def __enter__(self) -> None:
        current = mode.__dict__
        current["earlier"].append(current.copy())
        current.update(self.switches)

    def __exit__(self, *exception: object) -> None:
        mode.__dict__.update(mode.earlier.pop())


def no_grad() -> using:
    """Within `with no_grad():` no graph is built, so results are constants."""
    return using(grad_enabled=False)


def allow_nan() -> using:
    """Within `with allow_nan():` a NaN loss or gradient is returned, where it would be an error."""
    return using(check_nan=False)
