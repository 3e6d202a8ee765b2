"""The Tensor: an array that remembers the op and the inputs that made it.

Those memories are the computation graph. Every operation on a Tensor, whether it is written
`x + y`, `x.tanh()` or `np.tanh(x)`, ends in `Eager.apply`, which adds one node to that graph.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import ops
from .access import Access
from .boundary import is_tracked as is_tracked
from .boundary import operand
from .boundary import value_of as value_of
from .modes import mode, no_grad
from .modes import next_serial as next_serial
from .ops import Array, Op
from .pullback import pull_back, seed_for
from .syntax import ArraySyntax


class Eager(Access):
    """The interpreter that runs each op at once. A subclass could watch them all go by."""

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        """Run `op`. If a gradient may be wanted, the result remembers how it was made."""
        tracked = False
        for x in inputs:
            if isinstance(x, Tensor) and x.requires_grad:
                tracked = mode.grad_enabled and op.rules != ()

        values = []
        for x in inputs:
            if isinstance(x, Tensor) and x.op:
                values.append(x.value)
            else:  # a leaf or an array can change before the backward pass, so a graph copies it
                values.append(operand(x, op, tracked))

        value = op.forward(*values, **settings) if settings else op.forward(*values)
        out = wrap(np.float64(value) if tracked and type(value) is float else value)
        if tracked:
            out.op, out.inputs, out.requires_grad = op, inputs, True
            out.saved, out.settings = values, settings
        return out


class Thread(threading.local):
    interpreter = Eager()  # each thread may put another in its place


thread = Thread()


def _operator(op: Op) -> Callable[[Tensor, ArrayLike], Tensor]:
    return lambda x, y: thread.interpreter.apply(op, (x, y), {})


def _reflected(op: Op) -> Callable[[Tensor, ArrayLike], Tensor]:
    """For `2 * x`, Python asks x, and passes the operands the other way round."""
    return lambda y, x: thread.interpreter.apply(op, (x, y), {})


class Tensor(ArraySyntax):
    """An array that can be differentiated. Floats are float64, unless given as float32.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x**2).backward()
    >>> x.grad
    array([2., 4.])

    `ArraySyntax` adds the rest of an array's manners: indexing, methods, and NumPy's functions.
    """

    __slots__ = ()
    thread = thread

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        name: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        """A leaf of the graph, with its own copy of `data`."""
        self.op, self.inputs, self.serial = None, (), next_serial()
        self.requires_grad, self.name, self._grad = requires_grad, name, None
        self.value = thread.interpreter.admit(self, data, dtype)

    __add__, __radd__ = _operator(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _operator(ops.subtract), _reflected(ops.subtract)
    __mul__, __rmul__ = _operator(ops.multiply), _reflected(ops.multiply)
    __truediv__, __rtruediv__ = _operator(ops.divide), _reflected(ops.divide)
    __pow__, __rpow__ = _operator(ops.power), _reflected(ops.power)
    __matmul__, __rmatmul__ = _operator(ops.matmul), _reflected(ops.matmul)

    def apply_op(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        """An op calls this when it finds a Tensor among its inputs."""
        return thread.interpreter.apply(op, inputs, settings)

    def backward(self, gradient: ArrayLike | None = None) -> None:
        """Add this Tensor's derivative to the `grad` of every Tensor that it depends on."""
        with no_grad():
            found = pull_back({self: seed_for(self, gradient)})  # `backprop`, with a test for NaN
            thread.interpreter.add_to_grads(found)
        self.has_run_backward = True  # from now on, float(loss) can lose no gradient


def wrap(value: Array) -> Tensor:
    """A constant Tensor around this very array, with no copy and no conversion."""
    out = object.__new__(Tensor)
    out.value, out.requires_grad, out.serial = value, False, next_serial()
    out.op, out.inputs = None, ()
    out.name = out._grad = None
    return out


def as_tensor(x: ArrayLike) -> Tensor:
    """x itself if it is a plain Tensor or in a graph, and otherwise a constant with its values."""
    return x if isinstance(x, Tensor) and (type(x) is Tensor or x.requires_grad) else Tensor(x)
