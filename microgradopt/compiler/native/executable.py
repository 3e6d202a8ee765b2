"""Giving a plan memory, writing its calls into a table, and running that."""

import threading
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from ...engine.ops import Array
from ...engine.tracing.program import Program
from . import machine
from .calls import KernelCall, NumPyCall
from .control import REPEAT, STREAM, call_words
from .memory import allocate
from .plan import Plan
from .sharing import SHARE
from .views import View


class NativeExecutable:
    def __init__(self, program: Program) -> None:
        self.machine = machine.this_machine()
        self._plan = plan = Plan(program, self.machine.vector_bytes, self.machine.cores)
        calls = [call for call in plan.calls if isinstance(call, KernelCall)]
        # BLAS's threads and our helper would fight over the cores.
        uses_blas = any(isinstance(c, NumPyCall) and c.function is np.matmul for c in plan.calls)
        self.is_shared = not uses_blas and any(call.halves for call in calls)
        self.is_all_native = len(calls) == len(plan.calls) > 0
        self.cycles = sum(call.cycles for call in calls)
        kernels: list[machine.Kernel] = [REPEAT, STREAM, *(call.kernel for call in calls)]
        kernels += [SHARE] * self.is_shared
        self.machine.compile(kernels)
        self.run_table = self.machine.callable(REPEAT)
        self._lock = threading.RLock()  # there is one arena, so one call at a time
        self._memory = allocate(plan)
        self._state: list[Array] | None = None
        self._borrowed: list[Array] = []
        # Where each argument is copied to. A large one's place is touched only if it is needed.
        self.arguments = [
            self._array(x) if x.buffer.borrowed is None else np.empty(x.shape, x.dtype)
            for x in plan.arguments
        ]
        self._large = [k for k, x in enumerate(plan.arguments) if x.buffer.borrowed is not None]
        self.results = [self._array(y) for y in plan.results]
        self._write_table()

    def __call__(self, arguments: list[Array], state: list[Array]) -> list[Array]:
        with self._lock:
            self.load(arguments, state)
            if self.is_all_native:
                self.raise_if(self._stretches[0]())
            else:
                with np.errstate(all="ignore"):
                    for stretch in self._stretches:
                        self.raise_if(stretch())
            return list(map(np.array, self.results))

    def load(self, arguments: list[Array], state: list[Array], first: int = 0) -> None:
        """Make ready to run with this state, and these arguments from the `first` on."""
        if self._large:
            self._load_borrowing(arguments, state, first)
        else:
            # Copied in, an argument may have any strides, be read-only, or alias anything.
            for position, argument in enumerate(arguments, first):
                self.arguments[position][...] = argument
            if state is not self._state:
                self._bind(state)
                self._state = state
        if self.is_shared:
            self.machine.helper.wake()

    def _load_borrowing(self, arguments: list[Array], state: list[Array], first: int) -> None:
        places = list(self.arguments)
        for position, argument in enumerate(arguments, first):
            if position in self._large and _can_stand_for(places[position], argument, state):
                places[position] = argument
            else:
                places[position][...] = argument
        borrowed = state + [places[position] for position in self._large]
        if list(map(id, borrowed)) != list(map(id, self._borrowed)):
            self._bind(borrowed)

    def raise_if(self, error: int | None) -> None:
        if error:
            kind, message = self._plan.errors[error - 1]
            raise kind(message)

    def _array(self, view: View) -> Array:
        buffer = view.buffer
        if buffer.borrowed is None:
            memory, start, _ = self._memory[buffer]
        else:
            memory, start = self._borrowed[buffer.borrowed], 0
        return np.ndarray(view.shape, view.dtype, memory, start + view.offset, view.strides)

    def _write_table(self) -> None:
        """Each unbroken stretch of kernel calls gets a header: the arguments of a REPEAT."""
        words: list[int] = []
        self._headers: list[int | NumPyCall] = []
        self._borrowed_words: list[tuple[int, int, int]] = []  # position, which array, offset
        for is_kernel, group in groupby(self._plan.calls, lambda c: isinstance(c, KernelCall)):
            calls: list[Any] = list(group)
            if not is_kernel:
                self._headers += calls
                continue
            self._headers.append(len(words))
            words += [1, len(calls), 0]
            for call in calls:
                words += self._words(call, len(words))
        self._table = np.array(words, np.int64)
        self._address = self._table.ctypes.data
        for header in self._headers:
            if isinstance(header, int):
                self._table[header + 2] = self._address + 8 * (header + 3)

    def _words(self, call: KernelCall, position: int) -> list[int]:
        if call.halves and self.is_shared:
            words = [self.machine.helper.mailbox]
            for half in call.halves:
                words += self._words(KernelCall(call.kernel, half), position + 2 + len(words))
            return call_words(self.machine.addresses[SHARE], *words)
        words = [self._word(x, at) for at, x in enumerate(call.operands, position + 2)]
        return call_words(self.machine.addresses[call.kernel], *words)

    def _word(self, x: int | View, position: int) -> int:
        if not isinstance(x, View):
            return x
        if x.buffer.borrowed is None:
            return self._memory[x.buffer].address + x.offset
        self._borrowed_words.append((position, x.buffer.borrowed, x.offset))
        return 0  # until `_bind`

    def _bind(self, borrowed: list[Array]) -> None:
        """Point the table at these arrays."""
        addresses = [array.ctypes.data for array in borrowed]
        for position, which, offset in self._borrowed_words:
            self._table[position] = addresses[which] + offset
        self._borrowed = borrowed
        self._stretches: list[Callable[[], int | None]] = [
            partial(self.run_table, self._address + 8 * header)
            if isinstance(header, int)
            else partial(_call_numpy, header.function, [self._array(x) for x in header.operands])
            for header in self._headers
        ]

    def as_call(self) -> list[int]:
        """The whole program as one call in another table."""
        return call_words(self.machine.addresses[REPEAT], *self._table[:3].tolist())


def _can_stand_for(place: Array, argument: Array, state: list[Array]) -> bool:
    """Is the argument laid out as the kernels expect, in memory that they will not write to?"""
    return (
        (argument.shape, argument.dtype) == (place.shape, place.dtype)
        and argument.flags.c_contiguous
        and argument.flags.aligned
        and not any(np.may_share_memory(argument, array) for array in state)
    )


def _call_numpy(function: Callable[..., object], arrays: list[Array]) -> None:
    function(*arrays)
