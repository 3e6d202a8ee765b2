"""The kernels that call other kernels, and the one that picks rows."""

from typing import NamedTuple

from .ir import Function, Type, Value
from .views import ARENA


def sequence_kernel(function: Function) -> None:
    """Makes calls in order, until one fails. Arguments: how many, and then the calls."""

    def call(k: Value) -> None:
        function.pass_on(function.call(function.arguments.word(1 + k).load(), function.frame))

    function.loop(function.word(), 1, call)


def sweep_kernel(function: Function) -> None:
    """Makes a call for one block of rows after another, in a frame whose addresses move on.

    Arguments: the times; the call; the size of each thread's arena; the number of slots; and for
    each slot, its first address and how far that moves.
    """
    times, call, arena_size, slots = function.words(4)
    frame, entries = function.stack_memory(8 * slots), function.arguments.word(4)

    def start(k: Value) -> None:
        frame.word(k).store(function.address_at(entries.word(3 * k)))

    def advance(k: Value) -> None:
        frame.word(k).store(frame.word(k).load() + entries.word(3 * k + 2).load())

    def once(_: Value) -> None:
        function.pass_on(function.call(call, frame))
        function.loop(slots, 1, advance)

    function.loop(slots, 1, start)
    frame.word(ARENA).store(frame.word(ARENA).load() + function.thread * arena_size)
    function.loop(times, 1, once)


class RowsKernel(NamedTuple):
    """picked = x[rows] or, given a dtype to add in, its derivative: x[rows] += picked.

    Arguments: the addresses of the row numbers, x and `picked`; how many rows are picked; x's
    length and row stride; the size of a row; the error for a number out of range.
    """

    adds: Type | None

    def __call__(self, function: Function) -> None:
        rows, x, picked = function.address(), function.address(), function.address()
        count, length, stride, size, error = function.words(5)

        def move_row(i: Value) -> None:
            row = rows.word(i).load()
            row = (row < 0).select(row + length, row)
            function.return_if((row < 0) | (row >= length), error)
            in_x, in_picked = x + row * stride, picked + i * size
            if self.adds is None:
                function.copy_bytes(in_picked, in_x, size)
                return
            dtype = self.adds.dtype

            def add(j: Value) -> None:
                (in_x + j).store((in_x + j).load(dtype) + (in_picked + j).load(dtype))

            function.loop(size, dtype.itemsize, add)

        function.loop(count, 1, move_row)
