"""A call's arguments: those whose values a program reads, and those that it is made for."""

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from ..engine.boundary import plain, value_of
from ..engine.tensor import Tensor
from ..engine.tracing.recording import Recording, RecordingError
from ..engine.trees import leaves, tree_map
from .simplify import hashable

LARGEST_INTEGER = 2**62  # of an input: the sum of two still fits in 64 bits


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def fixed(self) -> list[Any]:
        """The arguments that a recording is made for, and classes such as a named tuple's."""
        return _fixed((self.args, self.kwargs))

    def inputs(self) -> list[np.ndarray]:
        return [np.asarray(value_of(x)) for x in leaves((self.args, self.kwargs)) if is_input(x)]

    def with_stand_ins(self, recording: Recording) -> "Call":
        def stand_ins(name: str, tree: Any) -> Any:
            return tree_map(lambda x: recording.argument(x, name) if is_input(x) else x, tree)

        code, is_bound = getattr(self.function, "__code__", None), inspect.ismethod(self.function)
        names = list(code.co_varnames[is_bound : code.co_argcount]) if code else []
        args = tuple(map(stand_ins, names + ["x"] * len(self.args), self.args))
        return Call(self.function, args, {k: stand_ins(k, x) for k, x in self.kwargs.items()})

    def run(self) -> Any:
        before = leaves((self.args, self.kwargs))
        result = self.function(*self.args, **self.kwargs)
        if list(map(id, leaves((self.args, self.kwargs)))) != list(map(id, before)):
            raise RecordingError("jit cannot change a list or dict that is passed: return a copy")
        return result


def _fixed(x: Any) -> list[Any]:
    if not isinstance(x, (tuple, list, dict)):
        return [] if is_input(x) else [x]
    parts = [y for part in (x.values() if isinstance(x, dict) else x) for y in _fixed(part)]
    return parts if type(x) in (tuple, list, dict) else [type(x), *parts]


def is_input(x: Any) -> bool:
    """True of an argument whose values the program reads. Any other is part of the signature."""
    if isinstance(x, Tensor):
        return not x.requires_grad  # a parameter is state, known by its identity
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype.kind in "biuf"
    return type(x) is float or (type(x) is int and abs(x) < LARGEST_INTEGER)


def signature_of(x: Any, inputs: list[np.ndarray]) -> Any:
    """What must be the same about an argument for one program to serve. Collects the inputs."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        inputs.append(x)
        return x.shape, x.dtype
    if isinstance(x, dict):
        return type(x), *[(hashable(k), signature_of(item, inputs)) for k, item in x.items()]
    if isinstance(x, (list, tuple)):
        return type(x), *[signature_of(item, inputs) for item in x]
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        plain(x)  # it has its own advice for a masked array or a matrix
        raise TypeError(f"jit would treat a {type(x).__name__} as a plain array: convert it first")
    if is_input(x):
        inputs.append(np.asarray(value_of(x)))
        return type(x), inputs[-1].shape, inputs[-1].dtype
    if isinstance(x, (str, int, bytes, range, slice)):
        return hashable(x)
    if isinstance(x, MethodType):  # made anew each time that it is looked up
        return id(x.__self__), x.__func__
    return id(x)  # the recording keeps it alive
