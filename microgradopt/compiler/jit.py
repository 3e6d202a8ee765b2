"""`jit`: record a function, and from then on run the recording."""

import functools
import sys
import threading
from collections.abc import Callable, Hashable
from types import MethodType
from typing import Any

import numpy as np

from ..engine.modes import mode
from ..engine.ops import Array
from ..engine.tensor import Tensor, value_of
from ..engine.tracing.program import Program
from ..engine.tracing.recording import active_recording
from ..engine.trees import tree_map
from .backends import choose_backend
from .simplify import hashable
from .source import Source
from .variant import Variant, is_input

MOST_SIGNATURES = 32  # kinds of arguments remembered; the oldest is forgotten first
MOST_VARIANTS = 4  # recordings for each kind: in training and evaluation mode, say


class Jitted:
    """A function that is recorded when first called with each kind of arguments. See `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(
        self, function: Callable[..., Any], backend: str | None = None, trusted: bool = False
    ) -> None:
        """A `trusted` function, all of it this library's own, is not recorded a second time."""
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.backend = choose_backend(backend)
        self._trusted = trusted
        self._variants: dict[Hashable, list[Variant]] = {}
        self._latest: Variant | None = None
        self._recording = threading.RLock()  # one thread at a time

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_recording() or mode.differentiating:  # the outer transform must see every op
            return self.__wrapped__(*args, **kwargs)
        variant, inputs = self.prepare(args, kwargs)
        try:
            return variant.run(inputs)
        except FloatingPointError:
            pass  # nothing was changed, and an eager run can name the op that made the NaN
        result = self.__wrapped__(*args, **kwargs)
        return tree_map(lambda y: y.detach() if isinstance(y, Tensor) else y, result)

    def prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Variant, list[Array]]:
        """The recording that serves this call, made now if there is none, and its inputs."""
        inputs: list[Array] = []
        kinds = [_signature(x, inputs) for x in ((*args, kwargs) if kwargs else args)]
        signature = (mode.grad_enabled, mode.check_nan, not kwargs, *kinds)
        for variant in self._variants.get(signature, ()):
            if variant.is_current():
                if not (variant.confirmed or self._trusted):
                    with self._recording:
                        variant.confirm(self.__wrapped__, args, kwargs)
                break
        else:
            variant = self._record(signature, args, kwargs)
        self._latest = variant
        return variant, inputs

    def _record(self, signature: Hashable, args: tuple[Any, ...], kwargs: Any) -> Variant:
        with self._recording:
            variant = Variant(self.__wrapped__, args, kwargs, self.backend)
            older = self._variants.pop(signature, [])
            self._variants[signature] = [variant, *older][:MOST_VARIANTS]
            if len(self._variants) > MOST_SIGNATURES:
                del self._variants[next(iter(self._variants))]
        return variant

    @property
    def program(self) -> Program:
        """The straight-line program of the latest call."""
        if self._latest is None:
            raise ValueError("there is no program yet: call the function once first")
        return self._latest.program

    @property
    def source(self) -> str:
        """The program of the latest call, as Python. It is what the NumPy back end runs."""
        name = getattr(self, "__name__", "")
        return Source(self.program, name if name.isidentifier() else "program").code

    def __get__(self, instance: Any, owner: type) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name = getattr(self, "__name__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name  # as after `@jit`, when the name no longer leads to the plain function
        return Jitted, (self.__wrapped__, self.backend)  # a copy records for itself


def _signature(x: Any, inputs: list[Array]) -> Any:
    """What must be the same about an argument for one program to serve. Collects the inputs."""
    if type(x) is np.ndarray and x.dtype.kind in "biuf":
        inputs.append(x)
        return x.shape, x.dtype
    if isinstance(x, dict):
        return dict, *[(key, _signature(item, inputs)) for key, item in x.items()]
    if isinstance(x, (list, tuple)):
        return type(x), *[_signature(item, inputs) for item in x]
    if isinstance(x, np.ndarray) and type(x) not in (np.ndarray, np.memmap):
        raise TypeError(f"jit would treat a {type(x).__name__} as a plain array: convert it first")
    if is_input(x):
        inputs.append(np.asarray(value_of(x)))
        return type(x), inputs[-1].shape, inputs[-1].dtype
    if isinstance(x, (str, int, bytes, range)):
        return type(x), x
    if isinstance(x, slice):
        return hashable(x)
    if isinstance(x, MethodType):  # made anew each time that it is looked up
        return id(x.__self__), x.__func__
    return id(x)  # the recording keeps it alive


def jit(function: Callable[..., Any] | None = None, backend: str | None = None) -> Any:
    """Compile a function, which may be a whole training step. It returns the same, with no graph.

    The back end is "native" (machine code, if llvmlite is installed) or "numpy". A new shape or
    dtype records again; new numbers do not. The function may not branch on its arguments' values.

    >>> square = jit(lambda x: x * x, backend="numpy")
    >>> square(np.array([1.0, 2.0]))
    array([1., 4.])
    """
    if function is None:  # as in `@jit(backend="numpy")`
        return functools.partial(jit, backend=backend)
    return Jitted(function, backend)
