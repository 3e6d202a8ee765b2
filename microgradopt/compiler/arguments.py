"""A call's arguments: those whose values a program reads, and those that it is made for."""

import inspect
from collections.abc import Callable
from operator import itemgetter
from types import MethodType
from typing import Any

import numpy as np

from ..engine.boundary import plain, value_of
from ..engine.modes import mode
from ..engine.tensor import Tensor
from ..engine.tracing.recording import Recording, RecordingError
from ..engine.trees import leaves, tree_map
from .simplify import hashable

LARGEST_INTEGER = 2**62  # of an input: the sum of two still fits in 64 bits
SWITCHES = ("differentiating", "grad_enabled", "check_nan", "evaluating")
_switches = itemgetter(*SWITCHES)


class Call:
    """Calls with one `signature` can share a program, which reads their `inputs`."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.inputs: list[np.ndarray] = []
        self.fixed: list[Any] = []  # the other arguments, and classes such as a named tuple's
        self.signature = _switches(mode.__dict__), *map(self._kind, args)
        if kwargs:
            self.signature += "by name", self._kind(kwargs)

    def _kind(self, x: Any) -> Any:
        if type(x) is np.ndarray and x.dtype.kind in "biuf":
            self.inputs.append(x)
            return x.shape, x.dtype
        if isinstance(x, (dict, list, tuple)):
            self.fixed += [] if type(x) in (dict, list, tuple) else [type(x)]
            keys, parts = (hashable([*x]), x.values()) if isinstance(x, dict) else ((), x)
            return type(x), keys, *map(self._kind, parts)
        if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
            plain(x)  # it has its own advice for a masked array or a matrix
            raise TypeError(f"jit would treat a {type(x).__name__} as a plain array: convert it")
        if is_input(x):
            self.inputs.append(np.asarray(value_of(x)))
            return type(x), self.inputs[-1].shape, self.inputs[-1].dtype
        self.fixed.append(x)  # a recording keeps these alive, so no other thing gets their ids
        if isinstance(x, MethodType):  # made anew each time that it is looked up
            return id(x.__self__), x.__func__
        return hashable(x) if isinstance(x, (str, int, bytes, range, slice)) else id(x)

    def record(self, function: Callable[..., Any], recording: Recording) -> Any:
        """Call the function with stand-ins for the inputs."""

        def stand_ins(name: str, tree: Any) -> Any:
            return tree_map(lambda x: recording.argument(x, name) if is_input(x) else x, tree)

        code, is_bound = getattr(function, "__code__", None), inspect.ismethod(function)
        names = list(code.co_varnames[is_bound : code.co_argcount]) if code else []
        args = tuple(map(stand_ins, names + ["x"] * len(self.args), self.args))
        kwargs = {name: stand_ins(name, x) for name, x in self.kwargs.items()}
        before = leaves((args, kwargs))
        result = function(*args, **kwargs)
        if list(map(id, leaves((args, kwargs)))) != list(map(id, before)):
            raise RecordingError("jit cannot change a list or dict that is passed: return a copy")
        return result

    def run_eagerly(self) -> Any:
        result = self.function(*self.args, **self.kwargs)
        return tree_map(lambda y: y.detach() if isinstance(y, Tensor) else y, result)


def is_input(x: Any) -> bool:
    """True of an argument whose values the program reads. Any other is part of the signature."""
    if isinstance(x, Tensor):
        return not x.requires_grad  # a parameter is state, known by its identity
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype.kind in "biuf"
    return type(x) is float or (type(x) is int and abs(x) < LARGEST_INTEGER)
