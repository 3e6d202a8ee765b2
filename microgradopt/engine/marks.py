"""Marks that let a drawing show many nodes as one: a layer, a loss, or a gradient."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .boundary import Exits
from .modes import next_serial
from .ops import Array

F = TypeVar("F", bound=Callable[..., Any])


def mark(out: Array, maker: Any, entry: int) -> None:
    """Note that `maker` made `out`, and with it the nodes behind it since the serial `entry`."""
    if isinstance(out, Exits) and out.op is not None and out.serial > entry:
        out.layers = (*getattr(out, "layers", ()), (maker, entry))


def marked(function: F) -> F:
    """The function, with its result marked as made by it."""

    @functools.wraps(function)
    def marking(*args: Any, **kwargs: Any) -> Array:
        entry = next_serial()
        out = function(*args, **kwargs)
        mark(out, marking, entry)
        return out

    return cast(F, marking)
