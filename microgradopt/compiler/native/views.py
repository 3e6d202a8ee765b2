"""Where an array lies: in which block of memory, and with what strides."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...engine.ops import Shape
from .ir import DType

ALIGNMENT = 64  # bytes: a cache line, and the widest vector

# A call names memory by a slot and an offset. A frame holds the slots' addresses, so the same calls
# can run on any memory. The first slots hold 0 and the temporaries' arena; the rest hold the
# program's results, arguments and state.
ABSOLUTE, ARENA, FIRST_ARRAY = range(3)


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
    strides: tuple[int, ...]  # in bytes; 0 for an axis of length 1
    offset: int = 0

    @classmethod
    def new(cls, dtype: DType, shape: Shape, order: Sequence[int] | None = None) -> "View":
        """A view of a new buffer, in which the last axis of `order` has adjacent elements."""
        strides, size = [0] * len(shape), dtype.itemsize
        for axis in reversed(order or range(len(shape))):
            strides[axis] = size if shape[axis] != 1 else 0
            size *= shape[axis]
        return cls(Buffer(size), dtype, shape, tuple(strides))

    @classmethod
    def of_constant(cls, value: ArrayLike, dtype: DType) -> "View":
        with np.errstate(over="ignore"):
            array = np.asarray(value).astype(dtype, order="C", copy=False)
        view = cls.new(dtype, array.shape)
        return view._replace(buffer=Buffer(array.nbytes, ABSOLUTE, array.ctypes.data, array))

    def in_slot(self, slot: int) -> "View":
        """The same layout, with its first element at the address in this slot."""
        return self._replace(buffer=Buffer(self.buffer.size, slot, 0), offset=0)

    def is_contiguous(self, skipping: int = 0) -> bool:
        return self.strides[skipping:] == View.new(self.dtype, self.shape[skipping:]).strides

    def has_vectors_along(self, axis: int) -> bool:
        return self.strides[axis] in (0, self.dtype.itemsize)

    def broadcast(self, shape: Shape) -> "View":
        added = (0,) * (len(shape) - len(self.shape))
        return self._replace(shape=shape, strides=added + self.strides)

    def unbroadcast(self) -> "View":
        return self._replace(shape=tuple([n if s else 1 for n, s in zip(self.shape, self.strides)]))

    def new_in_order(self, order: Sequence[int]) -> "View":
        """Room for a copy with its axes in this order in memory. What is broadcast stays so."""
        return View.new(self.dtype, self.unbroadcast().shape, order).broadcast(self.shape)

    def transpose(self, axes: Sequence[int | None]) -> "View":
        """None stands for a new axis of length 1. An axis that is left out stays at its start."""
        shape = [1 if k is None else self.shape[k] for k in axes]
        strides = [0 if k is None else self.strides[k] for k in axes]
        return View(self.buffer, self.dtype, tuple(shape), tuple(strides), self.offset)

    @property
    def mT(self) -> "View":
        return self.transpose([*range(len(self.shape) - 2), -1, -2])

    def moved(self, axis: int, steps: int) -> "View":
        return self._replace(offset=self.offset + steps * self.strides[axis])

    def after(self, function: Callable[[np.ndarray], np.ndarray]) -> "View":
        """The view that NumPy makes with `function`, found by trying it on memory never read."""
        before = np.lib.stride_tricks.as_strided(np.empty(1, self.dtype), self.shape, self.strides)
        made = function(before)
        strides = tuple([s if n != 1 else 0 for n, s in zip(made.shape, made.strides)])
        offset = self.offset + made.ctypes.data - before.ctypes.data
        return View(self.buffer, self.dtype, made.shape, strides, offset)

    def sliced(self, key: tuple[Any, ...]) -> "View":
        return self.after(lambda x: x[key if ... in key else (*key, ...)])  # never a scalar


def round_up(n: float, multiple: int) -> int:
    return math.ceil(n / multiple) * multiple


def aligned_bytes(size: int) -> np.ndarray:
    """Zeros that start at the start of a cache line."""
    memory = np.zeros(size + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:size]
