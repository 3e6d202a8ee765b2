"""Picking rows of an array by their numbers, and the derivative of that."""

import math
from typing import NamedTuple

from .calls import Call, error_number
from .ir import I64, DType, Function
from .views import View


class RowsKernel(NamedTuple):
    """picked = x[rows] or, if it adds, x[rows] += picked. The rows of both are contiguous."""

    dtype: DType
    adds: bool

    def __call__(self, function: Function) -> None:
        count, length, size, error = function.words(4)
        rows, source, target = (function.operand(1) for _ in range(3))
        for i in function.range(count):
            row = rows.start.word(i).load()
            row = (row < 0).select(row + length, row)
            function.return_if((row < 0) | (row >= length), error)
            read = source.start + (i if self.adds else row) * source.strides[0]
            written = target.start + (row if self.adds else i) * target.strides[0]
            if self.adds:
                for j in function.range(size, self.dtype.itemsize):
                    (written + j).store(
                        (written + j).load(self.dtype) + (read + j).load(self.dtype)
                    )
            else:
                function.call_named("memcpy", [written, read, size], I64)


def move_rows(x: View, rows: View, picked: View, adds: bool) -> Call:
    count, size = math.prod(rows.shape), math.prod(x.shape[1:]) * x.dtype.itemsize
    error = error_number(IndexError, f"an index is out of bounds for an axis of {x.shape[0]}")
    numbers, table, flat = (
        [count, x.shape[0], size, error],
        x.transpose([0]),
        picked._replace(strides=(size,)),
    )
    source, target = (flat, table) if adds else (table, flat)
    reads = [rows.transpose([None]), source]
    return Call(
        RowsKernel(x.dtype, adds), numbers, reads, [target], count * size / 16, can_fail=True
    )
