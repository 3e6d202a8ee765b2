"""Marks that let a drawing show many nodes as one: a layer, a loss, or a gradient."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from .boundary import Exits
from .modes import next_serial
from .ops import Array

P = ParamSpec("P")


def mark(out: Array, maker: Any, entry: int) -> None:
    """Note that `maker` made `out`, and with it the nodes behind it since the serial `entry`."""
    if isinstance(out, Exits) and out.op is not None and out.serial > entry:
        out.layers = (*getattr(out, "layers", ()), (maker, entry))


def marked(function: Callable[P, Array]) -> Callable[P, Array]:
    """The function, with its result marked as made by it."""

    @functools.wraps(function)
    def marking(*args: P.args, **kwargs: P.kwargs) -> Array:
        entry = next_serial()
        out = function(*args, **kwargs)
        mark(out, marking, entry)
        return out

    return marking
