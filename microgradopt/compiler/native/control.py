"""The kernels that call other kernels, and that move rows and arguments about."""

from dataclasses import dataclass

from .ir import Function, Type, Value


@dataclass(frozen=True)
class RepeatKernel:
    """Makes a list of calls, so many times. Arguments: the times, the calls, the first's address.

    A call is laid out as its kernel's address, its own size in bytes, and then its arguments.
    This is a kernel like any other, so repeats nest: epochs of batches of steps.
    """

    def write(self, function: Function) -> None:
        times, count, first = function.words(3)

        def call(_: Value, at: Value) -> list[Value]:
            error = function.call(at)
            function.return_if(error != 0, error)
            return [at + (at + 8).load()]

        def once(_: Value) -> None:
            function.loop(count, 1, call, [first])

        function.loop(times, 1, once)


@dataclass(frozen=True)
class StreamKernel:
    """Copies the next bytes of a stream to a fixed place, or the other way, and moves on.

    Arguments: the size; where the target's address is kept and how far it moves; the same of the
    source.
    """

    def write(self, function: Function) -> None:
        size, target, target_step, source, source_step = function.words(5)
        function.copy_bytes(target.load(), source.load(), size)
        target.store(target.load() + target_step)
        source.store(source.load() + source_step)


@dataclass(frozen=True)
class RowsKernel:
    """picked = x[rows] or, given a dtype to add in, its derivative: x[rows] += picked.

    Arguments: the count and address of the row numbers; x's length, address and row stride; the
    size of a row; the address of `picked`; the error for a number out of range.
    """

    row_size: int | None = None  # a small size is built in, so that a copy is one instruction
    adds: Type | None = None

    def write(self, function: Function) -> None:
        count, rows, length, x, stride, size, picked, error = function.words(8)
        size = size.like(self.row_size or size)

        def move_row(i: Value) -> None:
            row = (rows + i * 8).load()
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


REPEAT, STREAM = RepeatKernel(), StreamKernel()


def call_words(kernel_address: int, *arguments: int) -> list[int]:
    """A call, as `RepeatKernel` reads it."""
    return [kernel_address, 8 * (2 + len(arguments)), *arguments]
