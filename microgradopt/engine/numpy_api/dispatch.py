"""How `np.something(tensor)` finds its version for Tensors, or is refused.

A version names only the options that it handles. The call is read against NumPy's own signature,
so any other option is noticed, and is refused unless it has its default value.
"""

import inspect
import sys
from functools import cache
from typing import Any

import numpy as np

from ..ops import Array
from . import linalg, movers, numerics, products, reductions, shapes, special, statistics, ufuncs
from .arguments import Function, constants

FUNCTIONS: dict[Any, Function] = {
    **(ufuncs.FUNCTIONS | shapes.FUNCTIONS | movers.FUNCTIONS | reductions.FUNCTIONS),
    **(statistics.FUNCTIONS | products.FUNCTIONS | linalg.FUNCTIONS | numerics.FUNCTIONS),
}


def array_function(_: Array, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if function not in FUNCTIONS:
        return _on_constants(function, _name(function), args, kwargs)
    ours = FUNCTIONS[function]
    try:
        required, optional, defaults = _signature(function)
        if not kwargs and len(args) == len(required):
            return ours(*args)
        count = len(required) if optional else max(len(args), len(required))
        options = dict(zip(optional, args[count:])) | kwargs
        operands = [*args[:count], *[options.pop(name) for name in required[len(args) :]]]
        return ours(*operands, **_handled(ours, options, defaults))
    except NotImplementedError as missing:
        name = f"{_name(function)} with {missing}"
    return _on_constants(function, name, args, kwargs)


def array_ufunc(_: Array, ufunc: np.ufunc, method: str, *inputs: Array, **options: Any) -> Any:
    ours = FUNCTIONS.get(ufunc) or special.op_for(ufunc)
    if ours and method == "__call__" and not options:
        return ours(*inputs)
    name = _name(ufunc) if method == "__call__" else f"{_name(ufunc)}.{method}"
    if ours and method in reductions.UFUNC_METHODS:
        ours = reductions.UFUNC_METHODS[method]
        try:
            return ours(ufunc, *inputs, **_handled(ours, options, {"where": True}))
        except NotImplementedError as missing:
            name += f" with {missing}"
    return _on_constants(getattr(ufunc, method), name, inputs, options)


@cache
def _signature(function: Function) -> tuple[list[str], list[str], dict[str, Any]]:
    """The required parameters, the optional ones that may come by position, and the defaults."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # older NumPy has none for those written in C: they come as they are
        return [], [], {}
    defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return [k for k in names if k not in defaults], [k for k in names if k in defaults], defaults


@cache
def _takes(ours: Function, name: str) -> bool:
    parameters = inspect.signature(ours).parameters
    return name in parameters or ("options" in parameters and name != "out")


def _handled(ours: Function, options: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """The options to pass on. Those with no effect are dropped, and any other is refused."""
    passed = {}
    for name, value in options.items():
        if name in defaults and type(value) is type(defaults[name]) and value == defaults[name]:
            continue
        if _takes(ours, name):
            passed[name] = value
        elif value is not None:
            raise NotImplementedError(f"{name}=")
    return passed


def _on_constants(function: Function, name: str, args: Any, kwargs: Any) -> Any:
    """A function with no derivative here is still good for Tensors that need none."""
    try:
        args, kwargs = constants((args, kwargs), name)
    except NotImplementedError:
        cure = "write it with other functions, give it one with mg.Op"
        if name.endswith("out="):
            cure = "use its result, as in `array = array + tensor` for `array += tensor`"
        raise TypeError(
            f"{name} has no derivative here: {cure}, or pass t.data if a constant is meant"
        ) from None
    return function(*args, **kwargs)


def _name(function: Function) -> str:
    """As a user would write it. A ufunc does not know its module."""
    name = function.__name__
    for module in ("numpy", "scipy.special", getattr(function, "__module__", "")):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module.replace('numpy', 'np')}.{name}"
    return name
