"""What can be wrong with the rules of a user's own op, and the errors that say so."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any


def check_rules(name: str, rules: Sequence[Callable[..., Any]]) -> None:
    for code in (rule.__code__ for rule in rules if inspect.isfunction(rule)):
        if code.co_argcount < 3 and not code.co_flags & inspect.CO_VARARGS:
            raise TypeError(f"each rule of `{name}` takes g, the output, and then the inputs")


def check_gradient_fits(g: Any, x: Any, op: Any) -> None:
    if g.shape != x.shape:
        raise ValueError(
            f"the rule of `{op.name}` gave a gradient of shape {g.shape} "
            f"for an input of shape {x.shape}"
        )
    if g.dtype.kind == "c" or x.dtype.kind != "f":
        raise TypeError(
            f"only real floats have derivatives, but `{op.name}` has a {g.dtype} gradient "
            f"for an input of dtype {x.dtype}"
        )
