"""The memory that a program runs in."""

import os
import threading
from collections.abc import Callable
from functools import cache, partial
from itertools import accumulate
from typing import Any
from weakref import WeakSet

import numpy as np

from .calls import error_of
from .program import NativeProgram
from .views import ALIGNMENT, ARENA, View, aligned_bytes, round_up

LARGE = 2**16  # bytes; a smaller argument or result is quicker to copy than to point a slot at


class NativeExecutable:
    """A frame and an arena. It makes one call at a time, and no argument may alias the state."""

    def __init__(self, program: NativeProgram) -> None:
        self.program = program
        self.is_all_native = [call.is_native for call in program.stretches] == [True]
        self.frame = np.zeros(program.slots, np.int64)
        self._lock = threading.RLock()
        _all_executables().add(self)
        self._state: list[np.ndarray] | None = None

        small = [x for x in program.arguments + program.results if x.buffer.size < LARGE]
        sizes = [round_up(x.buffer.size, ALIGNMENT) for x in small]
        starts = list(accumulate([0, program.arena_size, *sizes]))
        memory = aligned_bytes(starts[-1])
        self._arrays = {ARENA: memory}  # what each slot points at
        for x, start in zip(small, starts[1:]):
            self._arrays[x.buffer.slot] = np.ndarray(x.shape, x.dtype, memory, start)
        self.frame[list(self._arrays)] = np.add(memory.ctypes.data, starts[:-1])
        self._places = [self._arrays.get(x.buffer.slot) for x in program.arguments]
        self._results = [self._arrays.get(y.buffer.slot) for y in program.results]
        self._large = [x for x in program.arguments + program.results if x.buffer.size >= LARGE]
        self._large_results = [y for y in program.results if y in self._large]
        self.is_small = self.is_all_native and not self._large
        self._stretches = [
            program.runner(call, self.frame)
            if call.is_native
            else partial(_call_numpy, call, self._arrays)
            for call in program.stretches
        ]

    def __call__(self, arguments: list[np.ndarray], state: list[np.ndarray]) -> list[np.ndarray]:
        with self._lock:
            self.load(arguments, state)
            for y in self._large_results:  # each is written straight to a new array
                self._point(y, np.empty(y.shape, y.dtype))
            self.program.count_runs(1)
            for stretch in self._stretches:
                if error := stretch():
                    raise error_of(error)
            if not self._large:
                return list(map(np.array, self._results))
            large = {x: self._arrays.pop(x.buffer.slot) for x in self._large}  # and none is kept
            pairs = zip(self.program.results, self._results)
            return [large[y] if place is None else place.copy() for y, place in pairs]

    def lines(self, name: Callable[[Any], str], inputs: list[str], state: str) -> list[str]:
        """`__call__` of a small program, with no loops. Where that would raise, this returns."""
        (run,) = self._stretches
        return [
            f"with {name(self)}._lock:",
            f"    if {state} is not {name(self)}._state: return",
            *[f"    {name(place)}[...] = {x}" for place, x in zip(self._places, inputs)],
            f"    {name(self.program)}.count_runs(1)",
            f"    if {name(run)}(): return",
            f"    return [{', '.join(f'{name(y)}.copy()' for y in self._results)}]",
        ]

    def load(self, arguments: list[np.ndarray], state: list[np.ndarray], first: int = 0) -> None:
        """Make ready to run with this state, and these arguments from the `first` on."""
        if state is not self._state:
            for x, array in zip(self.program.state, state):
                self._point(x, array)
            self._state = state
        for position, argument in enumerate(arguments, first):
            place = self._places[position]
            if place is None:  # read where it lies, if it is laid out as the kernels expect
                x = self.program.arguments[position]
                self._point(x, np.require(argument, x.dtype, ["C", "A"]).reshape(x.shape))
            else:
                place[...] = argument

    def _point(self, x: View, array: np.ndarray) -> None:
        self._arrays[x.buffer.slot], self.frame[x.buffer.slot] = array, array.ctypes.data


@cache
def _all_executables() -> WeakSet[NativeExecutable]:
    """A fork gives each a new lock, since the child lacks the thread that may hold the old one."""
    executables: WeakSet[NativeExecutable] = WeakSet()

    def unlock() -> None:
        for executable in executables:
            executable._lock = threading.RLock()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=unlock)
    return executables


@np.errstate(all="ignore")
def _call_numpy(call: Any, arrays: dict[int, np.ndarray]) -> int:
    def array(x: View) -> np.ndarray:
        memory = arrays.get(x.buffer.slot, x.buffer.constant)
        start = x.offset + (x.buffer.start or 0) * (x.buffer.slot == ARENA)
        return np.ndarray(x.shape, x.dtype, memory, start, x.strides)

    op, inputs, settings, output = call.kernel
    values = [y.item() if x.weak else y for x, y in zip(inputs, map(array, call.reads))]
    result = op.forward(*values, **settings)
    if np.shape(result) != output.shape:
        raise ValueError(f"under jit, the result of `{op.name}` must keep its shape")
    if output.weak and type(result) is not type(output.dtype.type(0).item()):  # 2 ** -1
        raise TypeError(f"under jit, the result of `{op.name}` must keep its type")
    array(call.writes[0])[...] = result
    return 0
