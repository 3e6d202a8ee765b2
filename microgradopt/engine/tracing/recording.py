"""Recording: run a function once on example values, and write down each op as a Program.

While a recording is open, the function's arguments are Tensors that stand in for the arrays of
later calls. Anything that Python would learn from their values is refused, since it would be true
only of this call. `vmap` and `jit` each add what they need in a subclass.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import bookkeeping, ops
from ..boundary import own_array, value_of
from ..modes import mode, next_serial
from ..numpy_api.arguments import arraylike
from ..ops import Array, Op
from ..tensor import Eager, Tensor, as_tensor, thread, wrap
from .program import Instruction, Program, Variable


class RecordingError(RuntimeError):
    """The function does something that a straight line of ops cannot repeat."""


class Recording(Eager):
    """The interpreter that runs each op as `Eager` does, and also writes it down."""

    owner: str  # "jit" or "vmap", for messages

    def __init__(self) -> None:
        self.program = Program()
        self.state: list[Tensor] = []  # the Tensors from outside that it reads, such as weights
        self.grads: dict[Tensor, Array] = {}  # what `.grad` holds, as the function sees it
        self.failure: Exception | None = None  # if the function catches it, it branches on values
        self.variables: dict[int, Variable] = {}  # by serial, so that no Tensor is kept alive
        self._first_serial = next_serial()

    @contextmanager
    def open(self) -> Iterator[None]:
        outer, thread.interpreter = thread.interpreter, self
        try:
            yield
        finally:
            thread.interpreter = outer
        if self.failure:
            raise self.failure

    def argument(self, example: Array, name: str | None = None) -> Tensor:
        """A Tensor for the next argument of the program."""
        tensor = wrap(np.asarray(value_of(example)))
        self.variables[tensor.serial] = Variable.like(tensor.value, name)
        self.program.arguments.append(self.variables[tensor.serial])
        return tensor

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        out = self.run(op, inputs, settings)
        for x in (out.value, *settings.values()):
            if isinstance(x, Tensor):
                raise RecordingError(f"`{op.name}` reads a Tensor that is not one of its inputs")
        variables = tuple(map(self.variable, inputs))
        if [x for x in variables if x.value is None]:
            step = Instruction(op, variables, settings, Variable.like(out.value))
            self.variables[out.serial] = self.write(step, inputs)
        else:  # constants in, constant out
            self.variables[out.serial] = Variable.constant(out.value)
        return out

    run = Eager.apply

    def write(self, step: Instruction, inputs: tuple[Array, ...]) -> Variable:
        self.program.instructions.append(step)
        return step.output

    def variable(self, x: Array) -> Variable:
        """Where the program finds x: in an argument, an op's output, its state or a constant."""
        if not isinstance(x, Tensor):
            return Variable.constant(x)
        if x.serial not in self.variables:
            if self.is_outside(x):
                self.variables[x.serial] = Variable.like(x.value, x.name)
                self.program.state.append(self.variables[x.serial])
                self.state.append(x)
            else:
                self.variables[x.serial] = Variable.constant(x.value)
        return self.variables[x.serial]

    def is_outside(self, tensor: Tensor) -> bool:
        return tensor.serial < self._first_serial

    def require_known(self, tensor: Any, purpose: str) -> None:
        if self.variable(tensor).value is None:
            self.failure = RecordingError(
                f"{purpose} needs the values of a Tensor, but {self.owner} records the function "
                f"once for all values. Use np.where for a choice, or do this outside {self.owner}"
            )
            raise self.failure

    # ---- Eager code does the rest on plain arrays. Here it is done by ops, so that it is seen. ---

    def as_array(self, x: Array) -> Tensor:
        """A Tensor for the plain array that x would be, or would hand out, in an eager run."""
        return self.apply(ops.detach, (x,), {})

    def admit(self, tensor: Any, data: Array, dtype: Any) -> Array:
        if not isinstance(data, Tensor) or data.requires_grad:
            return super().admit(tensor, data, dtype)
        value = own_array(data.value, dtype, tensor.requires_grad)
        self.variables[tensor.serial] = self.variable(ops.astype(data, dtype=value.dtype))
        return value

    def assign(self, tensor: Any, new: Array) -> None:
        if self.variable(tensor) in self.program.arguments:
            raise RecordingError(f"{self.owner} never writes to an argument: return the new value")
        found = self.variable(new)
        if (found.shape, found.dtype, found.weak) != (tensor.shape, tensor.dtype, False):
            new = ops.astype(self.as_array(new), dtype=tensor.dtype)
            new = ops.broadcast_to(new, shape=tensor.shape)
        self.variables[tensor.serial] = self.variable(new)
        tensor.value = np.array(value_of(new))

    def get_data(self, tensor: Any) -> Tensor:
        return self.as_array(tensor)

    def get_number(self, tensor: Any) -> Array:
        return bookkeeping.number(self.get_data(tensor))

    def set_data(self, tensor: Any, new: Array) -> None:
        self.assign(tensor, new)

    def get_grad(self, tensor: Any) -> Array:
        return self.grads.get(tensor, tensor._grad)

    def set_grad(self, tensor: Any, new: Array) -> None:
        self.grads[tensor] = None if new is None else self.as_array(new)

    def add_to_grads(self, gradients: dict[Any, Array]) -> None:
        for x, g in gradients.items():
            x.grad = g if x.grad is None else x.grad + g

    def repeat_test(self, x: Array, is_bad: Callable[[Array], Array], message: str) -> None:
        bookkeeping.forbid(is_bad(x), error=FloatingPointError, message=message)


def active_recording() -> Recording | None:
    """The recording that this thread is making, if any."""
    interpreter = thread.interpreter
    return interpreter if isinstance(interpreter, Recording) else None


def lift(x: Array) -> Array:
    """x as an array or a Tensor. In a recording, always a Tensor, so that its uses are seen."""
    if type(x) is not np.ndarray and not isinstance(x, Tensor):
        x = arraylike(x)
    interpreter = thread.interpreter
    if isinstance(interpreter, Recording) and not isinstance(x, Tensor):
        return interpreter.as_array(x)
    return x


def as_result(x: Array, keep_graph: bool) -> Array:
    """x as a transform returns it: an array, unless it may yet be differentiated or recorded."""
    if keep_graph:
        return as_tensor(x)
    if mode.differentiating:
        return as_tensor(ops.detach(x))
    if recording := active_recording():
        return recording.as_array(x)
    return np.array(value_of(x))[()]
