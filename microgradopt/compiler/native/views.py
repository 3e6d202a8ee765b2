"""Where an array lies: in which block of memory, and with what strides."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...engine.ops import Shape
from .ir import I8, DType

ALIGNMENT = 64  # bytes: a cache line, and the widest vector

# A call names memory by a slot and an offset. A frame holds the slots' addresses, so the same calls
# can run on any memory. The first slots hold 0, the temporaries' arena and the threads' board; the
# rest hold the program's arguments, results and state.
ABSOLUTE, ARENA, BOARD, FIRST_ARRAY = range(4)


@dataclass(eq=False)
class Buffer:
    """A block of memory. A temporary has no start until it is given room in the arena."""

    size: int
    slot: int = ARENA
    start: int | None = None
    constant: np.ndarray | None = None


class View(NamedTuple):
    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: tuple[int, ...]  # in bytes
    offset: int = 0

    @classmethod
    def new(cls, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> "View":
        """A view of a new buffer, in which the last axis of `order` has adjacent elements."""
        strides, size = [0] * len(shape), dtype.itemsize
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis] = size if shape[axis] != 1 else 0
            size *= shape[axis]
        return cls(Buffer(size), dtype, shape, tuple(strides))

    @classmethod
    def of_constant(cls, value: ArrayLike, dtype: DType) -> "View":
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(dtype, order="C", copy=False)
        view = cls.new(dtype, array.shape)
        return view._replace(buffer=Buffer(array.nbytes, ABSOLUTE, array.ctypes.data, array))

    @classmethod
    def of_slot(cls, slot: int) -> "View":
        return cls.new(I8, ()).in_slot(slot)

    def in_slot(self, slot: int) -> "View":
        """The same layout, with its first element at the address in this slot."""
        return self._replace(buffer=Buffer(self.buffer.size, slot, 0), offset=0)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def is_contiguous(self, skipping: int = 0) -> bool:
        plain = View.new(self.dtype, self.shape[skipping:])
        return self.strides[skipping:] == plain.strides

    def has_vectors_along(self, axis: int) -> bool:
        return self.strides[axis] in (0, self.dtype.itemsize)

    def new_in_order(self, order: Sequence[int]) -> "View":
        """Room for a copy with its axes in this order in memory. What is broadcast stays so."""
        return View.new(self.dtype, self.unbroadcast().shape, order).broadcast(self.shape)

    def broadcast(self, shape: Shape) -> "View":
        """Only new axes need the stride 0: one of length 1 has it already."""
        added = (0,) * (len(shape) - len(self.shape))
        return self._replace(shape=shape, strides=added + self.strides)

    def unbroadcast(self) -> "View":
        return self._replace(shape=tuple([n if s else 1 for n, s in zip(self.shape, self.strides)]))

    def moved(self, axis: int, steps: int) -> "View":
        return self._replace(offset=self.offset + steps * self.strides[axis])

    def transpose(self, axes: Sequence[int]) -> "View":
        shape, strides = [self.shape[k] for k in axes], [self.strides[k] for k in axes]
        return self._replace(shape=tuple(shape), strides=tuple(strides))

    @property
    def mT(self) -> "View":
        *stack, rows, columns = range(len(self.shape))
        return self.transpose([*stack, columns, rows])

    def after(self, function: Callable[[np.ndarray], np.ndarray]) -> "View":
        """The view that NumPy makes with `function`, found by trying it on memory never read."""
        before = np.lib.stride_tricks.as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        made = function(before)
        strides = tuple([s if n != 1 else 0 for n, s in zip(made.shape, made.strides)])
        offset = self.offset + made.ctypes.data - before.ctypes.data
        return View(self.buffer, self.dtype, made.shape, strides, offset)

    def sliced(self, key: tuple[Any, ...]) -> "View":
        return self.after(lambda x: x[key if ... in key else (*key, ...)])  # never a scalar


def collapse(
    shape: Shape, order: Sequence[int], strides: Sequence[Sequence[int]]
) -> tuple[list[int], list[int]]:
    """The fewest loops that visit these axes in this order, for arrays with all these strides.

    Returns each loop's length, and the axis whose strides it takes.
    """
    lengths: list[int] = []
    axes: list[int] = []
    for axis in order:
        if shape[axis] == 1:
            continue
        if axes and all(s[axes[-1]] == s[axis] * shape[axis] for s in strides):
            lengths[-1] *= shape[axis]
            axes[-1] = axis
        else:
            lengths.append(shape[axis])
            axes.append(axis)
    return lengths, axes


def aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def aligned_bytes(size: int) -> np.ndarray:
    """New memory that starts at the start of a cache line."""
    memory = np.empty(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]
