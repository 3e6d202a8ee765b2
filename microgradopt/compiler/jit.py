"""`jit`: record a function, and from then on run the recording."""

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from types import MethodType
from typing import Any

import numpy as np

from ..engine.modes import mode
from ..engine.tracing.program import Program
from ..engine.tracing.recording import active_recording
from .arguments import Call
from .backends import choose_backend
from .guards import are_same
from .reach import Reach
from .record import record
from .reuse import reused
from .source import Source
from .variant import Variant

MOST_SIGNATURES = 32  # kinds of arguments remembered; the oldest is forgotten first
MOST_VARIANTS = 4  # recordings for each kind: in training and evaluation mode, say
PATIENCE = 8  # calls in a row that may each need a new recording
LONGEST_WAIT = 2.0  # seconds, since the function being recorded may itself wait for this thread
_locks: dict[int, threading.RLock] = {}  # by process, since a fork may inherit one that is held


@contextmanager
def _turn_to_record(seconds: float = -1) -> Iterator[bool]:
    """One thread records at a time, since functions can share their Tensors and arrays."""
    lock = _locks.setdefault(os.getpid(), threading.RLock())
    with ExitStack() as stack:
        if is_my_turn := lock.acquire(timeout=seconds):
            stack.callback(lock.release)
        yield is_my_turn


def _warn(cause: str) -> None:
    warnings.warn(f"jit runs this function uncompiled, since it {cause}", stacklevel=4)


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
        variant = self._latest
        if variant and variant.quick_call and not kwargs:
            arrays = variant.quick_call(variant, args)
            if arrays is not None:
                self._misses = 0
                return variant.finish(arrays)
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if mode.differentiating or active_recording():  # the outer transform must see every op
            return self.__wrapped__(*args, **kwargs)
        call = Call(self.__wrapped__, args, kwargs)
        if variant := self._find(call):
            self._misses, self._latest = 0, variant
            if variant.obstacle and variant.calls == 1:  # it did not pass after one call
                _warn(variant.obstacle)
            return variant.run(call)

        self._misses += 1
        if self._latest and self._misses == PATIENCE + 1:
            for name in sorted(self._latest.guard.changes())[:1]:
                _warn(f"can read `{name}`, which changes between calls: rename or pass it")
        # A recording costs many eager calls. If none ever serves again, make them ever rarer.
        if self._misses > PATIENCE and self._misses.bit_count() > 1:
            return call.run_eagerly()
        with _turn_to_record(LONGEST_WAIT) as is_my_turn:
            # The call is made within the turn, or the next recording could undo its side effects.
            return self._record(call).run(call) if is_my_turn else call.run_eagerly()

    def prepare(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Variant, list[np.ndarray]]:
        """The recording that serves this call, made now if there is none, and its inputs."""
        call = Call(self.__wrapped__, args, kwargs)
        if not (variant := self._find(call)):
            with _turn_to_record():
                variant = self._record(call)
        return variant, call.inputs

    def _find(self, call: Call) -> Variant | None:
        for variant in self._variants.get(call.signature, ()):
            if variant.is_current():
                return variant
        return None

    def _record(self, call: Call) -> Variant:
        if variant := self._find(call):  # another thread has made it meanwhile
            return variant
        older = self._variants.get(call.signature, [])
        reach = self._reach(call.function, *call.fixed)
        variant = reused(call, self.backend, reach)
        variant = variant or record(call, self.backend, reach, next(iter(older), None))
        self._variants.pop(call.signature, None)  # so that it becomes the newest
        self._variants[call.signature], self._latest = [variant, *older][:MOST_VARIANTS], variant
        if len(self._variants) > MOST_SIGNATURES:
            del self._variants[next(iter(self._variants))]
        return variant

    def _reach(self, *roots: Any) -> Reach:
        """The latest search serves again, as for a shorter batch, if nothing has changed."""
        guard = self._latest and self._latest.guard
        is_same = guard and are_same(guard.reach.roots, roots) and not guard.changes()
        return guard.reach if guard and is_same else Reach(*roots)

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
        return Source(self.program, name if name.isidentifier() else "program").code(tidy=True)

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
