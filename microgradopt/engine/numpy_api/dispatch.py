"""How `np.something(tensor)` finds its version for Tensors, or is refused.

A call is read against NumPy's own signature. The version gets the required arguments in order,
those before its `/` as arrays or Tensors, and the options by name. It names only the options that
it handles, or takes `**options` to pass them to NumPy. Any other must have its default value.
"""

import inspect
import sys
from functools import cache
from typing import Any

import numpy as np

from ..boundary import is_tracked, value_of
from ..ops import Array, Op
from ..trees import leaves, tree_map
from . import linalg, movers, numerics, products, reductions, shapes, statistics, ufuncs
from .arguments import Function, arraylike, constants, require

FUNCTIONS: dict[Any, Function] = {
    **(ufuncs.FUNCTIONS | shapes.FUNCTIONS | movers.FUNCTIONS | reductions.FUNCTIONS),
    **(statistics.FUNCTIONS | products.FUNCTIONS | linalg.FUNCTIONS | numerics.FUNCTIONS),
}


def array_ufunc(x: Array, ufunc: np.ufunc, method: str, *inputs: Array, **options: Any) -> Any:
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if (ours := FUNCTIONS.get(function)) and not options:
        return x.apply_op(ours, inputs, {}) if type(ours) is Op else ours(*inputs)
    return array_function(x, function, (), inputs, options)


def array_function(x: Array, function: Function, types: Any, args: Any, kwargs: Any) -> Any:
    try:
        if version := _version(function):
            return version(args, kwargs)
        name = _name(function)
    except NotImplementedError as case:
        name = f"{_name(function)} with {case}"
    if not any(map(is_tracked, leaves((args, kwargs)))):  # then no gradient can be lost
        return function(*constants(args, name), **constants(kwargs, name))
    if version and not name.endswith("="):  # if the arguments are wrong, NumPy's error says why
        function(*tree_map(value_of, args), **tree_map(value_of, kwargs))
    cure = "write it with other functions, give it one with mg.Op"
    if name.endswith("out="):
        cure = "use its result, as in `array = array + tensor` for `array += tensor`"
    raise TypeError(f"{name} has no derivative here: {cure}, or pass t.data if a constant is meant")


@cache
def _version(function: Any) -> Function | None:
    """Our version of `function`, if there is one, to be given the `args` and `kwargs` of a call."""
    if not (ours := FUNCTIONS.get(function) or ufuncs.op_for(function)):
        return None
    takes, theirs = _parameters(ours), _parameters(function)
    arrays = sum(p.kind is p.POSITIONAL_ONLY for p in takes.values())
    passes_on = "options" in takes and not isinstance(function, np.ufunc)
    in_order = [name for name, p in theirs.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    defaults = {name: p.default for name, p in theirs.items() if p.default is not p.empty}
    required = [name for name in in_order if name not in defaults]

    def version(args: Any, kwargs: dict[str, Any]) -> Any:
        if len(args) != len(required) and len(args) <= len(in_order):
            kwargs = dict(zip(in_order, args), **kwargs)
            args = [*map(kwargs.pop, required)]
        options = {}
        for name, value in kwargs.items():
            if name in takes or (passes_on and name != "out"):
                options[name] = value
            elif value is not None:
                require(np.isscalar(value) and value == defaults.get(name), f"{name}=")
        if arrays:
            args = [*map(arraylike, args[:arrays]), *args[arrays:]]
        return ours(*args, **options)

    return version


def _parameters(function: Function) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # older NumPy has none for those written in C: they come as they are
        return {}


def _name(function: Any) -> str:
    """As a user would write it. A ufunc does not know its module."""
    name, owner = function.__name__, getattr(function, "__self__", None)
    for module in ("numpy", "scipy.special", getattr(function, "__module__", "")):
        if getattr(sys.modules.get(module), name, None) is function:
            return f"{module.replace('numpy', 'np')}.{name}"
    return f"{_name(owner)}.{name}" if isinstance(owner, np.ufunc) else name
