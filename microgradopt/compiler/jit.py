"""`jit`: record a function, and from then on run the recording."""

import functools
import sys
from collections.abc import Callable, Hashable
from operator import itemgetter
from types import MethodType
from typing import Any

import numpy as np

from ..engine.modes import mode
from ..engine.tensor import Tensor
from ..engine.tracing.program import Program
from ..engine.tracing.recording import active_recording
from ..engine.trees import tree_map
from .arguments import Call, signature_of
from .backends import choose_backend
from .locks import ProcessLock
from .record import record
from .reuse import reused
from .source import Source
from .variant import Variant

MOST_SIGNATURES = 32  # kinds of arguments remembered; the oldest is forgotten first
MOST_VARIANTS = 4  # recordings for each kind: in training and evaluation mode, say
_switches = itemgetter("grad_enabled", "check_nan", "evaluating")
_recording = ProcessLock()  # one at a time: functions can share the Tensors and arrays in them


class Jitted:
    """A function that is recorded when first called with each kind of arguments. See `jit`."""

    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], backend: str | None = None) -> None:
        if not callable(function):
            raise TypeError(f"jit takes a function, not {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self.backend = choose_backend(backend)
        self._variants: dict[Hashable, list[Variant]] = {}
        self._latest: Variant | None = None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if active_recording() or mode.differentiating:  # the outer transform must see every op
            return self.__wrapped__(*args, **kwargs)
        variant, inputs = self.prepare(args, kwargs)
        executable = variant.executable
        try:
            if not (variant.written and variant.writes_to(inputs + variant.live)):
                return variant.run(executable, inputs)
        except (ArithmeticError, LookupError, ValueError):
            pass  # nothing has changed, and an eager run can name the op to blame
        result = self.__wrapped__(*args, **kwargs)
        return tree_map(lambda y: y.detach() if isinstance(y, Tensor) else y, result)

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Variant, list[np.ndarray]]:
        """The recording that serves this call, made now if there is none, and its inputs."""
        inputs: list[np.ndarray] = []
        signature: tuple[Any, ...] = _switches(vars(mode))
        for x in args:
            signature += (signature_of(x, inputs),)
        if kwargs:
            signature += ("by name", signature_of(kwargs, inputs))
        variant = self._find(signature)
        if variant is None or not variant.is_confirmed:
            with _recording:
                variant = self._record(signature, Call(self.__wrapped__, args, kwargs))
        self._latest = variant
        return variant, inputs

    def _find(self, signature: Hashable) -> Variant | None:
        for variant in self._variants.get(signature, ()):
            if variant.is_current():
                return variant
        return None

    def _record(self, signature: Hashable, call: Call) -> Variant:
        earlier = self._find(signature)  # another thread may have made it meanwhile
        if earlier and earlier.is_confirmed:
            return earlier
        variant = reused(call, signature, self.backend) or record(call, self.backend, earlier)
        variant.fixed = call.fixed()
        older = [x for x in self._variants.pop(signature, []) if x is not earlier]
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
