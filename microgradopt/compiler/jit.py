"""`jit`: record a function, and from then on run the recording."""

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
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
from .record import record
from .reuse import reused
from .source import Source
from .variant import Variant

MOST_SIGNATURES = 32  # kinds of arguments remembered; the oldest is forgotten first
MOST_VARIANTS = 4  # recordings for each kind: in training and evaluation mode, say
PATIENCE = 8  # calls in a row that may each need a new recording
LONGEST_WAIT = 2.0  # seconds, since the function being recorded may itself wait for this thread
_switches = itemgetter("grad_enabled", "check_nan", "evaluating")
_locks: dict[int, threading.RLock] = {}  # by process, since a fork may inherit one that is held


@contextmanager
def _turn_to_record(seconds: float = -1) -> Iterator[bool]:
    """One thread records at a time, since functions can share their Tensors and arrays."""
    lock = _locks.setdefault(os.getpid(), threading.RLock())
    with ExitStack() as stack:
        if is_my_turn := lock.acquire(timeout=seconds):
            stack.callback(lock.release)
        yield is_my_turn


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
        self._misses = 0  # calls in a row that no recording was ready for

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if mode.differentiating or active_recording():  # the outer transform must see every op
            return self.__wrapped__(*args, **kwargs)
        _, inputs, variant = self._find(args, kwargs)
        if variant and variant.is_confirmed:
            self._misses, self._latest = 0, variant
        else:
            self._misses += 1
            # A recording costs many eager calls. If none ever serves again, make them ever rarer.
            if variant or self._misses <= PATIENCE or self._misses.bit_count() == 1:
                with _turn_to_record(LONGEST_WAIT) as is_my_turn:
                    variant = self._record(args, kwargs) if is_my_turn else None
        if variant and not variant.obstacle:
            executable = variant.executable
            if variant.has_hidden_arguments:
                inputs += variant.hidden_arguments()
            try:
                if not variant.writes_to(inputs):
                    return variant.run(executable, inputs)
            except (ArithmeticError, LookupError, ValueError):
                pass  # nothing has changed, and an eager run can name the op to blame
        if cause := self._why_uncompiled(variant):
            warnings.warn(f"jit runs this function uncompiled, since it {cause}", stacklevel=2)
        # Another thread may be about to record it again, and would undo this call's side effects.
        is_early = variant and not variant.is_confirmed
        with _turn_to_record(LONGEST_WAIT) if is_early else nullcontext():
            result = self.__wrapped__(*args, **kwargs)
        return tree_map(lambda y: y.detach() if isinstance(y, Tensor) else y, result)

    def _why_uncompiled(self, variant: Variant | None) -> str | None:
        """What the user should know of an eager call, the first time that it seems to last."""
        if variant:
            is_new, variant.has_run_eagerly = not variant.has_run_eagerly, True
            return variant.obstacle if is_new and variant.is_confirmed else None
        guard = self._latest.guard if self._latest and self._misses == PATIENCE + 1 else None
        name = min(guard.changes(), default=None) if guard else None
        return name and f"can read `{name}`, which changes between calls: rename or pass it"

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Variant, list[np.ndarray]]:
        """The recording that serves this call, made now if there is none, and its inputs."""
        _, inputs, variant = self._find(args, kwargs)
        if not (variant and variant.is_confirmed):
            with _turn_to_record():
                variant = self._record(args, kwargs)
        return variant, inputs

    def _find(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Hashable, list[np.ndarray], Variant | None]:
        inputs: list[np.ndarray] = []
        signature: tuple[Any, ...] = _switches(mode.__dict__)
        for x in args:
            signature += (signature_of(x, inputs),)
        if kwargs:
            signature += ("by name", signature_of(kwargs, inputs))
        for variant in self._variants.get(signature, ()):
            if variant.is_current():
                return signature, inputs, variant
        return signature, inputs, None

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variant:
        signature, _, current = self._find(args, kwargs)
        if current and current.is_confirmed:  # another thread has made it meanwhile
            return current
        if current and current.side_effects and not current.has_run_eagerly:
            return current  # they may turn out to happen only once
        call, older = Call(self.__wrapped__, args, kwargs), self._variants.get(signature, [])
        latest = current or next(iter(older), None)
        variant = reused(call, signature, self.backend) or record(call, self.backend, latest)
        variant.fixed, self._latest = call.fixed(), variant
        self._variants.pop(signature, None)  # so that it becomes the newest
        older = [x for x in older if x is not current]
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
