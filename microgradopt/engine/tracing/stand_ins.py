"""What a recorded function is given in place of an array or a number, and the errors it meets."""

from dataclasses import dataclass
from typing import Any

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

    def __reduce__(self) -> tuple[Any, ...]:  # so that it can cross from a worker process
        return RecordingError, self.args


@dataclass(slots=True)
class Memory:
    """What an array and its views would share."""

    origin: str | None = None  # if it outlives the call, what it belongs to
    version: int = 0  # how often it has been written to


class StandIn(Tensor):
    """A Tensor that would be a plain array or a number, if the function ran eagerly."""

    __slots__ = ("data_of", "memory", "version")

    def __init__(self, tensor: Tensor, memory: Memory | None = None) -> None:
        """It takes the Tensor's serial, and so its place in the program."""
        self.value, self.serial = tensor.value, tensor.serial
        self.op, self.inputs, self.requires_grad = None, (), False
        self.name = self._grad = None
        self.memory = memory or Memory()
        self.version = self.memory.version  # if it falls behind, these values are out of date
        self.data_of: Tensor | None = None  # if it stands for `p.data`, that p

    def as_it_is_now(self) -> Tensor:
        """For a graph to keep: a later `+=` changes the stand-in, and must not change this."""
        twin = wrap(self.value)
        twin.serial = self.serial
        return twin

    def __setitem__(self, key: Any, value: Array) -> None:
        if self.memory.origin:
            raise SideEffectError(self.memory.origin)
        raise RecordingError(
            "jit cannot record a write by index: build the array with np.where or np.concatenate"
        )

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.detach()

    __copy__ = __deepcopy__

    def __hash__(self) -> int:
        if not self.ndim:
            self.known_value("a key of a dict or a set")
        return id(self)
