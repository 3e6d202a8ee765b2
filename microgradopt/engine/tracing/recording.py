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
from ..modes import mode, using
from ..numpy_api.dispatch import arraylike
from ..ops import Array, Op
from ..tensor import Eager, Tensor, as_tensor, next_serial, thread, wrap
from .program import Instruction, Program, Variable


class RecordingError(RuntimeError):
    """The function does something that a straight line of ops cannot repeat."""


class Recording(Eager):
    """The interpreter that runs each op as `Eager` does, and also writes it down."""

    def __init__(
        self, owner: str, live_arrays: set[int] | None = None, fuses: bool = False
    ) -> None:
        """Arrays whose id is in `live_arrays` are read again at each call; others are constants."""
        self.owner = owner
        self.for_vmap = owner == "vmap"  # its programs run on Tensors, and may be differentiated
        self.fuses = fuses  # will chains of elementwise ops run as one loop?
        self.program = Program()
        self.state: list[Tensor] = []  # the Tensor behind each of `program.state`
        self.live: dict[int, tuple[Array, Variable]] = {}
        self.grads_read: dict[Tensor, Variable | None] = {}
        self.grads: dict[Tensor, Array] = {}  # what `.grad` holds, as the function sees it
        self.data_of: dict[Tensor, Tensor] = {}  # for a stand-in for `p.data`, that p
        self.rebound: set[Tensor] = set()  # those given a new array, which leaves the old one alone
        self._live_ids = live_arrays or set()
        self._outer = active_recording()
        self._first_serial = next_serial()
        self._variables: dict[Tensor, Variable] = {}
        self._arrays: set[Tensor] = set()  # those that would be plain arrays in an eager run
        self._values_before: dict[Tensor, Array] = {}

    @contextmanager
    def open(self) -> Iterator[None]:
        outer, thread.interpreter = thread.interpreter, self
        try:
            yield
        finally:
            thread.interpreter = outer
            for tensor, variable in zip(self.state, self.program.state):
                if tensor in self._values_before:
                    self.program.updates[variable] = self._variables[tensor]
                    tensor.value = self._values_before[tensor]

    def argument(self, example: Array, name: str | None = None) -> Tensor:
        """A stand-in for the next argument of the program."""
        is_tensor = isinstance(example, Tensor)
        variable = Variable.like(np.asarray(value_of(example)), name)
        self.program.arguments.append(variable)
        if is_tensor:
            tensor = self._stand_in(np.asarray(example.value), variable)
            self._arrays.remove(tensor)
            return tensor
        tensor = self._stand_in(np.asarray(example), variable)
        return bookkeeping.number(tensor) if type(example) in (int, float) else tensor

    def _stand_in(self, value: Array, variable: Variable) -> Tensor:
        tensor = wrap(value)
        self._variables[tensor] = variable
        self._arrays.add(tensor)
        return tensor

    def variable(self, x: Array) -> Variable:
        """Where the program finds x."""
        if not isinstance(x, Tensor):
            if isinstance(x, np.ndarray) and not self._live_ids.isdisjoint([id(x), id(x.base)]):
                return self.live.setdefault(id(x), (x, Variable.like(x)))[1]
            return Variable.constant(x)
        if x not in self._variables:
            if self.is_outside(x):
                self._variables[x] = Variable.like(x.value, x.name)
                self.program.state.append(self._variables[x])
                self.state.append(x)
            else:
                self._variables[x] = Variable.constant(x.value)
        return self._variables[x]

    def is_outside(self, tensor: Tensor) -> bool:
        return tensor.serial < self._first_serial

    def is_array(self, x: Array) -> bool:
        return not isinstance(x, Tensor) or x in self._arrays

    # ---- Where it differs from the eager interpreter. ----

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        out = super().apply(op, inputs, settings)
        self.add(op, inputs, settings, out)
        return out

    def add(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any], out: Tensor) -> None:
        variables = tuple(map(self.variable, inputs))
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        if self._arrays.issuperset(tensors):
            self._arrays.add(out)
        if not [variable for variable in variables if variable.value is None]:
            self._variables[out] = Variable.constant(out.value)
        elif op.composite and not self.for_vmap:
            # Its derivative is written out by now, so its parts will do.
            with using(grad_enabled=False):
                self._variables[out] = self.variable(op.forward(*inputs, **settings))
        else:
            self._variables[out] = self._emit(op, variables, settings, out.value)
            is_cut = self.for_vmap and op.rules and not mode.grad_enabled
            if is_cut and any(x.requires_grad for x in tensors):  # by no_grad: it must stay cut
                self._variables[out] = self._emit(ops.detach, (self.variable(out),), {}, out.value)

    def _emit(
        self, op: Op, inputs: tuple[Variable, ...], settings: dict[str, Any], example: Array
    ) -> Variable:
        if settings and any(isinstance(setting, Tensor) for setting in settings.values()):
            raise RecordingError(f"a setting of `{op.name}` is a Tensor: pass it as an input")
        output = Variable.like(example)
        self.program.instructions.append(Instruction(op, inputs, settings, output))
        return output

    def require_known(self, tensor: Any, purpose: str) -> None:
        if self.variable(tensor).value is None:
            raise RecordingError(
                f"{purpose} needs the values of a Tensor, but {self.owner} records the function "
                f"once for all values. Use np.where for a choice, or do this outside {self.owner}"
            )

    def as_array(self, x: Array) -> Tensor:
        """A stand-in for the plain array that x would be, or would hand out, in an eager run."""
        tensor = self.apply(ops.detach, (x,), {})
        self._arrays.add(tensor)
        return tensor

    def admit(self, tensor: Any, data: Array, dtype: Any) -> Array:
        if not isinstance(data, Tensor) or data.requires_grad:
            return super().admit(tensor, data, dtype)
        value = own_array(data.value, dtype, tensor.requires_grad)
        self._variables[tensor] = self.variable(ops.astype(data, dtype=value.dtype))
        return value

    def repeat_test(self, x: Array, is_bad: Callable[[Array], Array], message: str) -> None:
        bookkeeping.forbid(is_bad(x), error=FloatingPointError, message=message)

    def augment(self, tensor: Any, other: Array, result: Array) -> Array:
        if tensor not in self.data_of:
            return super().augment(tensor, other, result)
        self.data_of[tensor].assign(result)  # it stands for that Tensor's own array
        return self.data_of[tensor].data

    def assign(self, tensor: Any, new: Array) -> None:
        if self.for_vmap and self.is_outside(tensor):
            raise RecordingError(
                "vmap cannot batch a function that changes a Tensor or draws random numbers: "
                "for a model with dropout, call model.eval() first"
            )
        if self.variable(tensor) in self.program.arguments:
            raise RecordingError(f"{self.owner} never writes to an argument: return the new value")
        if self.is_outside(tensor):
            self._values_before.setdefault(tensor, tensor.value)
        new = self.as_array(new) if self.for_vmap else new
        found = self.variable(new)
        if (found.shape, found.dtype, found.weak) != (tensor.shape, tensor.dtype, False):
            new = ops.astype(self.as_array(new), dtype=tensor.dtype)
            new = ops.broadcast_to(new, shape=tensor.shape)
        tensor.value = np.array(value_of(new))
        self._variables[tensor] = self.variable(new)

    def get_data(self, tensor: Any) -> Tensor:
        stand_in = self.as_array(tensor)
        if tensor.op is None and tensor.ndim:  # a scalar hands out a number
            self.data_of[stand_in] = tensor
        return stand_in

    def set_data(self, tensor: Any, new: Array) -> None:
        """`p.data -= ...` hands back p's own array. Any other value gives p a new one."""
        if (
            tensor.ndim
            and self.is_outside(tensor)
            and not (isinstance(new, Tensor) and self.data_of.get(new) is tensor)
        ):
            self.rebound.add(tensor)
        self.assign(tensor, new)

    def get_grad(self, tensor: Any) -> Array:
        if tensor not in self.grads:
            self.grads[tensor] = None
            if self.is_outside(tensor):
                self.grads_read[tensor] = None
            if tensor._grad is not None:
                variable = self.grads_read[tensor] = Variable.like(np.asarray(tensor._grad))
                self.grads[tensor] = self._stand_in(np.asarray(tensor._grad), variable)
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
