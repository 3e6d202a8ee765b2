"""Giving the temporaries room in one arena, and writing calls as words for the machine to read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from .calls import Call, KernelCall
from .control import sweep_kernel
from .machine import Machine
from .views import Buffer, View, aligned


def allocate(calls: Sequence[Call]) -> int:
    """Give each temporary room, reusing that of one no longer needed. Returns the arena's size."""
    uses = [dict.fromkeys(b for b in _buffers(call) if b.start is None) for call in calls]
    last_use = {buffer: k for k, used in enumerate(uses) for buffer in used}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for k, used in enumerate(uses):
        for buffer in used:
            if buffer.start is None:
                size = aligned(buffer.size)
                buffer.start = free[size].pop() if free[size] else end
                end = max(end, buffer.start + size)
        for buffer in used:
            if last_use[buffer] == k and buffer.start is not None:
                free[aligned(buffer.size)].append(buffer.start)
    return end


def _buffers(call: Call) -> Iterator[Buffer]:
    is_sweep = isinstance(call, KernelCall) and call.kernel is sweep_kernel
    for x in call.operands:
        if isinstance(x, View):
            yield x.buffer
        elif isinstance(x, KernelCall) and not is_sweep:  # whose call has a frame of its own
            yield from _buffers(x)


class Table:
    """Calls in memory: each is its kernel's address and then its operands."""

    def __init__(self, calls: Sequence[KernelCall], machine: Machine) -> None:
        self._positions: dict[KernelCall, int] = {}
        self._words: list[int] = []
        self._pointers: list[int] = []  # the words that hold the position of another call
        for call in calls:
            self._write(call)
        self._machine, self._array = machine, np.array(self._words, np.int64)
        start: int = self._array.ctypes.data
        self._array[self._pointers] = start + 8 * self._array[self._pointers]
        self.addresses = {call: start + 8 * position for call, position in self._positions.items()}

    def compile(self, tuned_from: float) -> None:
        """Fill in the kernels, tuned for calls of so many cycles. The table may be running."""
        calls, machine = self._positions, self._machine
        # A call that writes nothing itself spends its cycles in the calls that it makes.
        long = [call for call in calls if call.cycles * bool(call.writes) >= tuned_from]
        machine.compile([call.kernel for call in long], tuned=True)
        machine.compile([call.kernel for call in calls], tuned=False)
        self._array[list(calls.values())] = [machine.addresses[call.kernel] for call in calls]

    def _write(self, call: KernelCall) -> None:
        for x in call.operands:
            if isinstance(x, KernelCall) and x not in self._positions:
                self._write(x)
        self._positions[call] = len(self._words)
        self._words.append(0)
        for x in call.operands:
            if isinstance(x, View):
                self._words += [x.buffer.slot, (x.buffer.start or 0) + x.offset]
            elif isinstance(x, KernelCall):
                self._pointers.append(len(self._words))
                self._words.append(self._positions[x])
            else:
                self._words.append(x)
