"""Picking rows of an array by their numbers, and the derivative of that."""

import math
from typing import NamedTuple

from .calls import Call, error_number
from .ir import I8, I64, DType, Function
from .views import View


class RowsKernel(NamedTuple):
    """picked = x[rows] or, if it adds, x[rows] += picked. The rows of both are contiguous."""

    adds: bool
    dtype: DType

    def __call__(self, function: Function) -> None:
        count, length, size, error = function.words(4)
        rows, source, target = (function.operand(1) for _ in range(3))
        for i in function.range(count):
            row = rows.start.word(i).load()
            row = (row < 0).select(row + length, row)
            function.return_if((row < 0) | (row >= length), error)
            if self.adds:
                for j in function.range(size, self.dtype.itemsize):
                    total, term = target.at(row) + j, source.at(i) + j
                    total.store(total.load(self.dtype) + term.load(self.dtype))
            else:
                function.call_named("memcpy", [target.at(i), source.at(row), size], I64)


def move_rows(x: View, rows: View, picked: View, adds: bool) -> Call:
    count, size = math.prod(rows.shape), math.prod(x.shape[1:]) * x.dtype.itemsize
    error = error_number(IndexError, f"an index is out of bounds for an axis of {x.shape[0]}")
    x, rows, picked = x.transpose([0]), rows.transpose([None]), picked._replace(strides=(size,))
    reads, writes = ([rows, picked], [x]) if adds else ([rows, x], [picked])
    kernel, numbers = RowsKernel(adds, x.dtype if adds else I8), [count, x.shape[0], size, error]
    return Call(kernel, numbers, reads, writes, cycles=count * size / 16, can_fail=True)
