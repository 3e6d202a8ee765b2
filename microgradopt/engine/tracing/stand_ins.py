"""What a recorded function is given in place of an array or a number, and the errors it meets."""

from typing import Any
from weakref import WeakValueDictionary

from ..ops import Array
from ..tensor import Tensor, wrap


class RecordingError(RuntimeError):
    """The function does something that a straight line of ops cannot repeat."""


class SideEffectError(RecordingError):
    """The function changes something besides a Tensor."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"the function changes {what}, which jit cannot repeat at each call. Return the new "
            "value, or keep it in a Tensor and set that Tensor's `data`"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordingError, self.args


class StandIn(Tensor):
    """A Tensor that would be a plain array or a number, if the function ran eagerly."""

    __slots__ = ("__weakref__", "origin", "views")

    origin: str | None  # if its memory outlives the call, whose memory that is
    views: "WeakValueDictionary[int, StandIn] | None"  # the live stand-ins that share its memory

    @classmethod
    def of(cls, value: Array, serial: int, origin: str | None = None) -> "StandIn":
        self = object.__new__(cls)
        self.value, self.serial, self.origin, self.views = value, serial, origin, None
        self.op, self.inputs, self.requires_grad, self.name, self._grad = (
            None,
            (),
            False,
            None,
            None,
        )
        return self

    def share_memory_with(self, view: "StandIn") -> None:
        if self.views is None:
            self.views = WeakValueDictionary({id(self): self})
        self.views[id(view)] = view
        view.views, view.origin = self.views, self.origin

    def as_it_is_now(self) -> Tensor:
        """For a graph to keep: a later `+=` changes the stand-in, and must not change this."""
        twin = wrap(self.value)
        twin.serial = self.serial
        return twin

    def __setitem__(self, key: Any, value: Array) -> None:
        if self.origin:
            raise SideEffectError(self.origin)
        raise RecordingError(
            "jit cannot record a write by index: build the array with np.where or np.concatenate"
        )

    def __hash__(self) -> int:
        if not self.ndim and (self.dtype.kind != "f" or type(self.value) is float):
            self.known_value("a key of a dict or a set")
        return id(self)
