"""A recording that notices memory being written under one name and then read under another."""

from typing import Any

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor, value_of
from ..engine.tracing.program import Variable
from ..engine.tracing.recording import Recording, RecordingError


class CarefulRecording(Recording):
    """A program updates its state only at the end, so such a read would get the old values."""

    def __init__(self, live_arrays: set[int], fuses: bool) -> None:
        super().__init__("jit", live_arrays, fuses)
        self._written: dict[int, list[Array]] = {}  # by the owner of their memory

    def assign(self, tensor: Tensor, new: Array) -> None:
        old, is_first = tensor.value, tensor not in self._values_before
        super().assign(tensor, new)
        if is_first and self.is_outside(tensor):
            self._written.setdefault(owner_id(old), []).append(old)

    def variable(self, x: Array) -> Variable:
        if self._written and (not isinstance(x, Tensor) or self.is_outside(x)):
            array = value_of(x)
            if any(np.shares_memory(array, old) for old in self._written.get(owner_id(array), ())):
                raise RecordingError(
                    "the function changes a Tensor, and then reads the same memory through another "
                    "array or Tensor: read that one before the change, or outside jit"
                )
        return super().variable(x)


def owner_id(array: Any) -> int:
    """The same for an array and for all views of it."""
    base = getattr(array, "base", None)
    return id(array if base is None else base)
