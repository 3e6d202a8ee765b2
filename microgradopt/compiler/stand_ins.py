"""The recording that `jit` makes. Its stand-ins behave as arrays do, and it may change state.

Changes to Tensors from outside are written down as the program's updates, and undone at the end.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.boundary import own_array, value_of
from ..engine.modes import mode, using
from ..engine.ops import Array, Op
from ..engine.tensor import Tensor, thread, wrap
from ..engine.tracing.program import NUMBERS, Instruction, Variable
from ..engine.tracing.recording import Recording, RecordingError

VIEWS = (ops.reshape, ops.transpose, ops.broadcast_to, ops.index)  # in NumPy, these do not copy
# On Python's own numbers these can raise, or go complex, depending on the input at this position.
CAN_FAIL = {"divide": 1, "floor_divide": 1, "remainder": 1, "power": 0}


class WriteError(RecordingError):
    """The function writes to an array that outlives the call."""


@dataclass(slots=True)
class Memory:
    """What an array and its views would share."""

    origin: str | None = None  # if it outlives the call, what it belongs to
    version: int = 0  # how often it has been written to

    def refuse_write(self) -> None:
        if self.origin:
            raise WriteError(
                f"the function changes {self.origin}, which jit cannot repeat at each call. "
                "Return the new value, or keep it in a Tensor and set that Tensor's `data`"
            )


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

    def __array_ufunc__(self, *args: Any, **options: Any) -> Any:
        """np.add(1.0, 2.0) is a NumPy scalar, though 1.0 + 2.0 and abs(1.0) are Python's."""
        out = super().__array_ufunc__(*args, **options)
        return out.astype(out.dtype) if type(value_of(out)) in NUMBERS else out

    def __getattr__(self, name: str) -> Any:
        if name[0] != "_" and hasattr(stood_for(self), name):  # the function may catch the error
            _doubt(f"asks for an array's `{name}`, which a Tensor lacks")
        return super().__getattribute__(name)

    def __repr__(self) -> str:
        if type(self.value) is float or (not self.ndim and self.dtype.kind != "f"):
            _doubt("turns a number into text, which may be a key: do that outside the function")
        return super().__repr__()

    def __abs__(self) -> Any:
        return ops.absolute(self)

    def __setitem__(self, key: Any, value: Array) -> None:
        self.memory.refuse_write()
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


def _doubt(cause: str) -> None:
    if isinstance(thread.interpreter, JitRecording):
        thread.interpreter.doubts.append(cause)


def stood_for(x: Any) -> Any:
    """What an eager run would have in the place of x."""
    if type(x) is not StandIn:
        return x
    return x.value if x.memory.origin or type(x.value) is not np.ndarray else x.value[()]


class JitRecording(Recording):
    owner = "jit"

    def __init__(self, backend: str) -> None:
        super().__init__()
        self.backend, self.fuses = backend, backend == "native"
        self.doubts: list[str] = []  # what the function did that a program would not repeat
        self.live: dict[Variable, Callable[[], Array]] = {}  # arguments, and how to fetch them
        self.grads_read: list[Tensor] = []  # those whose `grad` from before the call is read
        self.rebound: set[Tensor] = set()  # those given a new array, which leaves the old one alone
        self._values_before: dict[Tensor, Array] = {}
        self._memories: dict[int, Memory] = {}  # by serial, of those that have handed out `data`

    @contextmanager
    def open(self) -> Iterator[None]:
        try:
            with super().open():
                yield
        finally:
            for tensor, variable in zip(self.state, self.program.state):
                if tensor in self._values_before:
                    self.program.updates[variable] = self.variables[tensor.serial]
                    tensor.value = self._values_before[tensor]

    def argument(self, example: Array, name: str | None = None) -> Tensor:
        tensor = super().argument(example, name)
        if isinstance(example, Tensor):
            return tensor
        origin = f"the array `{name}`" if isinstance(example, np.ndarray) else None
        tensor = StandIn(tensor, Memory(origin))
        return bookkeeping.number(tensor) if type(example) in (int, float) else tensor

    def read_live(self, fetch: Callable[[], Array], name: str) -> Tensor:
        """A stand-in for an input that the caller does not pass, and that each call fetches."""
        stand_in = self.argument(fetch(), name)
        self.live[self.program.arguments[-1]] = lambda: np.asarray(value_of(fetch()))
        return stand_in

    def variable(self, x: Array) -> Variable:
        if type(x) is StandIn and x.version != x.memory.version:
            raise RecordingError(
                "the function changes an array or a Tensor in place, and then reads it through a "
                "view or a `data` from before, which jit cannot follow: take that again, or copy it"
            )
        return Recording.variable(self, x)

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        try:
            out = super().apply(op, inputs, settings)
        except (ArithmeticError, LookupError, np.linalg.LinAlgError) as error:
            self.failure = RecordingError(f"jit cannot record a function that catches {error!r}")
            raise
        if out.op:
            out.inputs = tuple([x.as_it_is_now() if type(x) is StandIn else x for x in inputs])
        elif not [x for x in inputs if type(x) is not StandIn and isinstance(x, Tensor)]:
            is_view = op in VIEWS and len(inputs) == 1 and out.ndim
            out = StandIn(out, inputs[0].memory if is_view else None)
            can_fail = type(out.value) in (int, float) and op.name in CAN_FAIL and mode.check_nan
            if can_fail and self.variable(inputs[CAN_FAIL[op.name]]).value is None:
                # Machine code makes 1 / 0.0 infinite, so x − x is NaN. That call must run eagerly.
                self.repeat_test(out, lambda x: x - x != 0, "a Python number is not finite")
        return out

    def write(self, step: Instruction, inputs: tuple[Array, ...]) -> Variable:
        if not step.op.composite:
            return super().write(step, inputs)
        with using(grad_enabled=False):  # its derivative is known, so its parts will do
            return self.variable(step.op.forward(*inputs, **step.settings))

    def backprop(
        self, nodes: list[Any], seeds: dict[Any, Array], symbolic: bool = False, on_edge: Any = None
    ) -> Iterator[tuple[Any, Array]]:
        """On Tensors, so that the rules read the values of each run, and not those of this one."""
        for node, g in super().backprop(nodes, seeds, True, on_edge):
            if node.op and self.is_outside(node):  # eager code checks that it is still true
                _doubt("differentiates a forward pass that was made outside it")
            of = self.variable(node)  # these labels are for the reader of a printed program
            of.name = of.name or node.name
            if isinstance(g, Tensor) and self.variable(g).gradient_of is None:
                self.variable(g).gradient_of = of
            yield node, g

    def as_array(self, x: Array) -> Tensor:
        return StandIn(super().as_array(x))

    def augment(self, tensor: Any, other: Array, result: Array) -> Array:
        """`x += y`. An array changes in place, and so for all who hold it."""
        if type(tensor) is not StandIn or not (tensor.ndim or tensor.memory.origin):
            return super().augment(tensor, other, result)
        if tensor.data_of is not None and self._is_data_of(tensor.data_of, tensor):
            tensor.data_of.assign(result)
        else:
            tensor.memory.refuse_write()
        if result.requires_grad:
            return result
        if result.shape != tensor.shape or not np.can_cast(result.dtype, tensor.dtype, "same_kind"):
            raise ValueError(
                f"{result.dtype} values of shape {result.shape} cannot be stored in place "
                f"in an array of {tensor.dtype} and shape {tensor.shape}"
            )
        result = self.as_array(ops.astype(result, dtype=tensor.dtype))
        tensor.value, tensor.serial = result.value, result.serial
        tensor.version = tensor.memory.version = tensor.memory.version + 1
        return tensor

    def assign(self, tensor: Any, new: Array) -> None:
        if self.is_outside(tensor):
            self._values_before.setdefault(tensor, tensor.value)
        super().assign(tensor, new)
        if tensor.serial in self._memories:
            self._memories[tensor.serial].version += 1

    def get_data(self, tensor: Any) -> Tensor:
        stand_in = self.as_array(tensor)
        if tensor.op is None and tensor.ndim:  # a scalar hands out a number
            memory = self._memories.setdefault(tensor.serial, Memory("part of a Tensor's `data`"))
            stand_in = StandIn(stand_in, memory)
            stand_in.data_of = tensor
        return stand_in

    def set_data(self, tensor: Any, new: Array) -> None:
        """`p.data -= ...` hands back p's own array. Any other value gives p a new one."""
        if self._is_data_of(tensor, new):
            return
        self._memories.pop(tensor.serial, None)
        if tensor.ndim and self.is_outside(tensor):
            given = own_array(value_of(new), None, tensor.requires_grad)
            if (given.shape, given.dtype) != (tensor.shape, tensor.dtype):
                raise RecordingError(
                    "jit cannot give a Tensor `data` of another shape or dtype: "
                    "convert the new values, or use `assign`, which keeps both"
                )
            self.rebound.add(tensor)
        self.assign(tensor, new)

    def _is_data_of(self, tensor: Tensor, x: Array) -> bool:
        is_data = type(x) is StandIn and x.data_of is tensor
        return is_data and x.memory is self._memories.get(tensor.serial)

    def get_grad(self, tensor: Any) -> Array:
        if tensor not in self.grads and self.is_outside(tensor):
            self.grads_read.append(tensor)
            self.grads[tensor] = None
            if tensor._grad is not None:  # setting it makes a copy, which may be changed in place
                self.set_grad(tensor, self.read_live(lambda: tensor._grad, "grad"))
        return super().get_grad(tensor)
