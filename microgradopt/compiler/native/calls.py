"""A call of a kernel, and the table in memory that a list of calls becomes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import accumulate

import numpy as np

from ...engine.tracing.program import Instruction
from .ir import Function, Kernel
from .views import ALIGNMENT, Buffer, View, round_up

CYCLES_A_CALL = 30
ERRORS: list[tuple[type[Exception], str]] = []  # a kernel returns a position here, counted from 1


@dataclass(eq=False)
class Call:
    """A kernel's arguments are the numbers, the views and the inner calls, in this order.

    The first numbers are the lengths of its loops, and each view has a stride for each loop.
    """

    kernel: Kernel | Instruction  # an instruction is left to NumPy
    numbers: Sequence[int]
    reads: list[View] = field(default_factory=list)
    writes: list[View] = field(default_factory=list)
    cycles: float = 0  # roughly
    grains: Sequence[int] = ()  # threads may divide the first loops, at multiples of these
    can_fail: bool = False
    inner: Sequence["Call"] = ()

    @property
    def is_native(self) -> bool:
        return not isinstance(self.kernel, Instruction)

    def walk(self) -> Iterator["Call"]:
        yield self
        for call in self.inner:
            yield from call.walk()

    def words(self) -> list[int]:
        words = [*self.numbers]
        for x in self.reads + self.writes:
            words += [x.buffer.slot, (x.buffer.start or 0) + x.offset, *x.strides]
        return words


@cache
def error_number(error: type[Exception], message: str) -> int:
    ERRORS.append((error, message))
    return ERRORS.index((error, message)) + 1


def error_of(number: int) -> Exception:
    error, message = ERRORS[number - 1]
    return error(message)


def sequence_kernel(function: Function) -> None:
    """Makes so many calls in order, until one fails."""
    (count,) = function.words(1)
    for k in function.range(count):
        error = function.call(function.arguments.word(k).load(), function.frame)
        function.return_if(error != 0, error)


def sequence(calls: list[Call]) -> Call:
    return Call(sequence_kernel, [len(calls)], cycles=sum(x.cycles for x in calls), inner=calls)


def allocate(calls: list[Call]) -> int:
    """Give each temporary room, reusing that of one no longer needed. Returns the arena's size."""
    first_use: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for k, call in enumerate(calls):
        for x in (x for part in call.walk() for x in part.reads + part.writes):
            if x.buffer.start is None:
                first_use.setdefault(x.buffer, k)
                last_use[x.buffer] = k

    rooms: dict[int, list[Buffer]] = defaultdict(list)  # for each size, the latest tenants
    end = 0
    for buffer, k in first_use.items():
        size = round_up(buffer.size, ALIGNMENT)
        gone = next((x for x in reversed(rooms[size]) if last_use[x] < k), None)
        buffer.start, end = (gone.start, end) if gone else (end, end + size)
        rooms[size] = [x for x in rooms[size] if x is not gone] + [buffer]
    return end


class Table:
    """Calls in memory: each is a word for its kernel's address, and then its arguments."""

    def __init__(self, calls: list[Call]) -> None:
        records = {call: call.words() for outer in calls for call in outer.walk()}
        sizes = [1 + len(words) + len(call.inner) for call, words in records.items()]
        self.positions = dict(zip(records, accumulate([0, *sizes])))
        self.words = np.empty(sum(sizes), np.int64)
        for (call, start), size in zip(self.positions.items(), sizes):
            self.words[start : start + size] = [0, *records[call], *map(self.address, call.inner)]

    def address(self, call: Call) -> int:
        return int(self.words.ctypes.data) + 8 * self.positions[call]
