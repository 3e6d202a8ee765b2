"""Recording: run a function once on example values, and write down each op as a Program.

While a recording is open, the function's arguments are Tensors that stand in for the arrays of
later calls. Anything that Python would learn from their values is refused, since it would be true
only of this call. Changes to Tensors from outside are written down too, and undone at the end.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import bookkeeping, ops
from ..boundary import own_array, plain, value_of
from ..modes import mode, next_serial, using
from ..numpy_api.arguments import arraylike
from ..ops import Array, Op
from ..tensor import Eager, Tensor, as_tensor, thread, wrap
from .program import Instruction, Program, Variable
from .stand_ins import Memory, SideEffectError, StandIn
from .stand_ins import RecordingError as RecordingError

VIEWS = (ops.reshape, ops.transpose, ops.broadcast_to, ops.index)  # in NumPy, these do not copy
# On Python's own numbers these can raise, or go complex, depending on the input at this position.
CAN_FAIL = {"divide": 1, "floor_divide": 1, "remainder": 1, "power": 0}


class Recording(Eager):
    """The interpreter that runs each op as `Eager` does, and also writes it down."""

    def __init__(self, owner: str, fuses: bool = False) -> None:
        self.owner = owner
        self.for_vmap = owner == "vmap"  # its programs run on Tensors, and may be differentiated
        self.fuses = fuses
        self.program = Program()
        self.state: list[Tensor] = []  # the Tensor behind each of `program.state`
        self.grads_read: dict[Tensor, Variable | None] = {}
        self.grads: dict[Tensor, Array] = {}  # what `.grad` holds, as the function sees it
        self.rebound: set[Tensor] = set()  # those given a new array, which leaves the old one alone
        self.failure: Exception | None = None  # if the function catches it, it branches on values
        self._outer = active_recording()
        self._first_serial = next_serial()
        # These know a Tensor by its serial, so that they do not keep its values alive.
        self._variables: dict[int, Variable] = {}
        self._memories: dict[int, Memory] = {}  # of those whose `data` has been handed out
        self._values_before: dict[int, Array] = {}

    @contextmanager
    def open(self) -> Iterator[None]:
        outer, thread.interpreter = thread.interpreter, self
        try:
            yield
        finally:
            thread.interpreter = outer
            for tensor, variable in zip(self.state, self.program.state):
                if tensor.serial in self._values_before:
                    self.program.updates[variable] = self._variables[tensor.serial]
                    tensor.value = self._values_before[tensor.serial]

    def argument(self, example: Array, name: str | None = None) -> Tensor:
        """A stand-in for the next argument of the program."""
        value = np.asarray(value_of(example))
        tensor = wrap(value)
        self._variables[tensor.serial] = Variable.like(value, name)
        self.program.arguments.append(self._variables[tensor.serial])
        if isinstance(example, Tensor) or self.for_vmap:
            return tensor
        origin = f"the array `{name}`" if isinstance(example, np.ndarray) else None
        tensor = StandIn(tensor, Memory(origin))
        return bookkeeping.number(tensor) if type(example) in (int, float) else tensor

    def variable(self, x: Array) -> Variable:
        """Where the program finds x."""
        if not isinstance(x, Tensor):
            return Variable.constant(x)
        if type(x) is StandIn and x.version != x.memory.version:
            raise RecordingError(
                "the function changes an array or a Tensor in place, and then reads it through a "
                "view or a `data` from before, which jit cannot follow: take that again, or copy it"
            )
        found = self._variables.get(x.serial)
        if found is None:
            found = (
                Variable.like(x.value, x.name) if self.is_outside(x) else Variable.constant(x.value)
            )
            self._variables[x.serial] = found
            if self.is_outside(x):
                self.program.state.append(found)
                self.state.append(x)
        return found

    def is_outside(self, tensor: Tensor) -> bool:
        return tensor.serial < self._first_serial

    def has_made(self, tensor: Tensor) -> bool:
        """Is this a value of the program, and so true only of the call that was recorded?"""
        found = self._variables.get(tensor.serial)
        return found is not None and found.value is None and not self.is_outside(tensor)

    # ---- Where it differs from the eager interpreter. ----

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        try:
            out = self.run(op, inputs, settings)
        except (ArithmeticError, LookupError, np.linalg.LinAlgError) as error:
            self.failure = RecordingError(f"jit cannot record a function that catches {error!r}")
            raise
        if isinstance(out.value, Tensor):
            raise RecordingError(f"`{op.name}` reads a Tensor that is not one of its inputs")
        self._variables[out.serial] = self._write(op, inputs, settings, out.value)
        if out.op:
            if StandIn in map(type, inputs):
                out.inputs = tuple([x.as_it_is_now() if type(x) is StandIn else x for x in inputs])
        elif not self.for_vmap and _are_arrays(inputs):
            is_view = op in VIEWS and len(inputs) == 1 and out.ndim
            out = StandIn(out, inputs[0].memory if is_view else None)
            if type(out.value) in (int, float) and op.name in CAN_FAIL:
                self._repeat_python_check(inputs[CAN_FAIL[op.name]], out)
        return out

    def run(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        """The op's result on the example values."""
        return super().apply(op, inputs, settings)

    def _write(
        self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any], example: Array
    ) -> Variable:
        """Write down an op that has just given this example, and return its output."""
        variables = tuple(map(self.variable, inputs))
        if settings and any(isinstance(setting, Tensor) for setting in settings.values()):
            raise RecordingError(f"a setting of `{op.name}` is a Tensor: pass it as an input")
        if not [variable for variable in variables if variable.value is None]:
            return Variable.constant(example)
        if op.composite and not self.for_vmap:  # its derivative is known, so its parts will do
            with using(grad_enabled=False):
                return self.variable(op.forward(*inputs, **settings))
        steps = self.program.instructions
        steps.append(Instruction(op, variables, settings, Variable.like(example)))
        is_cut = self.for_vmap and op.rules and not mode.grad_enabled
        if is_cut and any(getattr(x, "requires_grad", False) for x in inputs):  # it must stay cut
            steps.append(Instruction(ops.detach, (steps[-1].output,), {}, Variable.like(example)))
        return steps[-1].output

    def _repeat_python_check(self, cause: Array, out: Tensor) -> None:
        """Machine code makes 1 / 0.0 infinite. Such a call must run eagerly, for Python's error."""
        if mode.check_nan and self.variable(cause).value is None:
            self.repeat_test(out, lambda x: ~np.isfinite(x), "a Python number is not finite")

    def require_known(self, tensor: Any, purpose: str) -> None:
        if self.variable(tensor).value is None:
            self.failure = RecordingError(
                f"{purpose} needs the values of a Tensor, but {self.owner} records the function "
                f"once for all values. Use np.where for a choice, or do this outside {self.owner}"
            )
            raise self.failure

    def as_array(self, x: Array) -> Tensor:
        """A stand-in for the plain array that x would be, or would hand out, in an eager run."""
        tensor = self.apply(ops.detach, (x,), {})
        return tensor if self.for_vmap else StandIn(tensor)

    def admit(self, tensor: Any, data: Array, dtype: Any) -> Array:
        if not isinstance(data, Tensor) or data.requires_grad:
            return super().admit(tensor, data, dtype)
        value = own_array(data.value, dtype, tensor.requires_grad)
        self._variables[tensor.serial] = self.variable(ops.astype(data, dtype=value.dtype))
        return value

    def repeat_test(self, x: Array, is_bad: Callable[[Array], Array], message: str) -> None:
        bookkeeping.forbid(is_bad(x), error=FloatingPointError, message=message)

    def augment(self, tensor: Any, other: Array, result: Array) -> Array:
        """`x += y`. An array changes in place, and so for all who hold it."""
        if type(tensor) is not StandIn or not (tensor.ndim or tensor.memory.origin):
            return super().augment(tensor, other, result)
        if tensor.data_of is not None and self._is_data_of(tensor.data_of, tensor):
            tensor.data_of.assign(result)
        elif tensor.memory.origin:
            raise SideEffectError(tensor.memory.origin)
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
        if self.for_vmap and self.is_outside(tensor):
            raise RecordingError(
                "vmap cannot batch a function that changes a Tensor or draws random numbers: "
                "for a model with dropout, call model.eval() first"
            )
        if self.variable(tensor) in self.program.arguments:
            raise RecordingError(f"{self.owner} never writes to an argument: return the new value")
        if self.is_outside(tensor):
            self._values_before.setdefault(tensor.serial, tensor.value)
        new = self.as_array(new) if self.for_vmap else new
        found = self.variable(new)
        if (found.shape, found.dtype, found.weak) != (tensor.shape, tensor.dtype, False):
            new = ops.astype(self.as_array(new), dtype=tensor.dtype)
            new = ops.broadcast_to(new, shape=tensor.shape)
        tensor.value = np.array(value_of(new))
        self._variables[tensor.serial] = self.variable(new)
        if tensor.serial in self._memories:
            self._memories[tensor.serial].version += 1

    def get_data(self, tensor: Any) -> Tensor:
        stand_in = self.as_array(tensor)
        if tensor.op is None and tensor.ndim and not self.for_vmap:  # a scalar hands out a number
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
                    f"{self.owner} cannot give a Tensor `data` of another shape or dtype: "
                    "convert the new values, or use `assign`, which keeps both"
                )
            self.rebound.add(tensor)
        self.assign(tensor, new)

    def _is_data_of(self, tensor: Tensor, x: Array) -> bool:
        is_data = type(x) is StandIn and x.data_of is tensor
        return is_data and x.memory is self._memories.get(tensor.serial)

    def get_grad(self, tensor: Any) -> Array:
        if tensor not in self.grads:
            self.grads[tensor] = None
            if self.is_outside(tensor):
                self.grads_read[tensor] = None
            if tensor._grad is not None:
                g = self.grads[tensor] = StandIn(wrap(np.asarray(tensor._grad)))
                self.grads_read[tensor] = self._variables[g.serial] = Variable.like(g.value)
        return self.grads[tensor]

    def set_grad(self, tensor: Any, new: Array) -> None:
        if self.for_vmap and self.is_outside(tensor):
            raise RecordingError("vmap cannot batch backward(): use vmap(grad(f))")
        self.grads[tensor] = None if new is None else self.as_array(new)

    def add_to_grads(self, gradients: dict[Any, Array]) -> None:
        for x, g in gradients.items():
            x.grad = g if x.grad is None else x.grad + g

    def backprop(
        self, nodes: list[Any], seeds: dict[Any, Array], symbolic: bool = False, on_edge: Any = None
    ) -> Iterator[tuple[Any, Array]]:
        """On Tensors, so that the rules read the values of each run, and not those of this one.

        But an eager graph, through which `vmap` pulls a batch of vectors, has only one run.
        """
        if self.for_vmap and not symbolic and self._is_eager_graph(seeds):
            yield from super().backprop(nodes, seeds, False, on_edge)
            return
        for node, g in super().backprop(nodes, seeds, True, on_edge):
            self._label_gradient(node, g)
            yield node, g

    def _is_eager_graph(self, outputs: Iterable[Tensor]) -> bool:
        """Was it made before this recording, and before any that this one is inside?"""
        is_outside = all(map(self.is_outside, outputs))
        outer = self._outer
        return is_outside and (outer is None or (outer.for_vmap and outer._is_eager_graph(outputs)))

    def _label_gradient(self, node: Tensor, g: Array) -> None:
        """Only for the reader of a printed program."""
        of = self.variable(node)
        of.name = of.name or node.name
        if isinstance(g, Tensor) and self.variable(g).gradient_of is None:
            self.variable(g).gradient_of = of


def _are_arrays(inputs: tuple[Array, ...]) -> bool:
    return not [x for x in inputs if type(x) is not StandIn and isinstance(x, Tensor)]


def lift(x: Array) -> Array:
    """x as an array or a Tensor. In a recording, always a Tensor, so that its uses are seen."""
    if isinstance(x, (list, tuple)):
        x = arraylike(x)
    if isinstance(x, Tensor):
        return x
    recording = active_recording()
    return recording.as_array(x) if recording else plain(x)


def as_result(x: Array, keep_graph: bool) -> Array:
    """x as a transform returns it: an array, unless it may yet be differentiated or recorded."""
    if keep_graph:
        return as_tensor(x)
    if mode.differentiating:
        return as_tensor(ops.detach(x))
    if recording := active_recording():
        return recording.as_array(x)
    return np.array(value_of(x))[()]


def active_recording() -> Recording | None:
    """The recording that this thread is making, if any."""
    return thread.interpreter if isinstance(thread.interpreter, Recording) else None
