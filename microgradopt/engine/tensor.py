"""The Tensor: an array that remembers the op and the inputs that made it.

Those memories are the computation graph; `Node`, in `backprop`, lists their fields. Every
operation on a Tensor, whether it is written `x + y`, `x.tanh()` or `np.tanh(x)`, ends in
`Eager.apply`, which adds a node if a gradient may be wanted. `Tensor.backward` walks them back.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import ops
from .access import Access
from .boundary import operand, own_array
from .habits import explains_keywords
from .modes import mode, next_serial, no_grad
from .ops import Array, Op
from .pullback import pull_back, seed_for
from .syntax import ArraySyntax


class Eager(Access):
    """The interpreter: it runs each op at once. A subclass could also watch them all go by.

    `Access` gives it the small chores, such as reading and setting a Tensor's `data` and `grad`.
    """

    def apply(self, op: Op, inputs: tuple[Array, ...], settings: dict[str, Any]) -> Tensor:
        """Run `op`. If a gradient may be wanted, the result remembers how it was made."""
        tracked = False
        for x in inputs:
            if isinstance(x, Tensor) and x.requires_grad:
                tracked = mode.grad_enabled and op.rules != ()  # it is off under `no_grad`
                break

        values = []
        for x in inputs:
            if type(x) is float or type(x) is int:  # a number never changes
                values.append(x)
            elif isinstance(x, Tensor) and x.op is not None:  # nor does an op's result
                values.append(x.value)
            else:  # a leaf or an array may, so it is copied if the op's rules will read it later
                values.append(operand(x, op, tracked))

        value = op.forward(*values, **settings) if settings else op.forward(*values)
        if not tracked:
            return wrap(value)
        out = object.__new__(Tensor)
        out.op, out.inputs, out.settings = op, inputs, settings
        out.saved, out.requires_grad, out.serial = values, True, next_serial()
        out.value = np.float64(value) if type(value) is float else value  # rules need its shape
        out.name = out._grad = None
        return out

    def admit(self, tensor: Tensor, data: ArrayLike, dtype: DTypeLike | None) -> Array:
        """The value of a new leaf: a copy of `data`, as floats if it is to have a gradient."""
        return own_array(data, dtype, needs_float=tensor.requires_grad)

    def add_to_grads(self, gradients: dict[Tensor, Array]) -> None:
        """`x.grad += g` for each x, where `_grad` is the field behind the property `grad`."""
        for x, g in gradients.items():
            g = g if x._grad is None else x._grad + g
            # One array can be the gradient of several nodes. A leaf's is its own, to change freely.
            x._grad = g if x.op else np.array(g)


class PerThread(threading.local):
    interpreter = Eager()  # each thread may put another in its place


thread = PerThread()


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

    It is a `Node`, by way of `ArraySyntax`, which adds indexing, methods and NumPy's functions.
    """

    __slots__ = ()  # its bases have all the fields
    thread = thread  # their methods reach the interpreter as `self.thread.interpreter`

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

    @explains_keywords  # a keyword of PyTorch's, such as retain_graph=, gets an error with advice
    @no_grad()
    def backward(self, gradient: ArrayLike | None = None) -> None:
        """Add this Tensor's derivative to the `grad` of each ancestor that requires a gradient."""
        seed = seed_for(self, gradient)  # ∂self/∂self = 1, unless a gradient is given
        gradients = pull_back({self: seed})  # `backprop` over `ancestors`, then a test for NaN
        thread.interpreter.add_to_grads(gradients)
        # A float has no graph, so math.exp(x) would silently lose x's gradient. Hence float(x) is
        # an error at first. Now that the gradient is taken, float(loss) is harmless, as for a log.
        self.has_run_backward = True


def wrap(value: Array) -> Tensor:
    """A constant Tensor around this very array, with no copy and no conversion."""
    out = object.__new__(Tensor)
    out.value, out.requires_grad, out.serial = value, False, next_serial()
    out.op, out.inputs = None, ()
    out.name = out._grad = None
    return out


def as_tensor(x: ArrayLike) -> Tensor:
    """x as a Tensor. The compiler passes arrays as a subclass, so that is copied as an array is."""
    if isinstance(x, Tensor) and x.requires_grad:  # a copy would lose its graph
        return x
    return x if type(x) is Tensor else Tensor(x)
