"""The Tensor: an array that remembers the op and the inputs that made it.

Those memories are the computation graph; there is no other structure. Every operation on a Tensor,
whether written `x + y`, `x.tanh()` or `np.tanh(x)`, ends in `apply`, at the foot of this file.
"""

from __future__ import annotations

import itertools
import opcode
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops
from .modes import mode
from .ops import Array, Op
from .syntax import ArraySyntax
from .trees import tree_map

NO_SETTINGS: dict[str, Any] = {}
_blank = object.__new__  # an instance, without running __init__
next_serial = itertools.count().__next__

# What `np.something(tensor)` does. The files in `numpy_api` fill this in.
NUMPY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Array]] = {}


class Tensor(ArraySyntax):
    """An array that can be differentiated. Floats are float64, unless given as float32.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> np.sum(x**2).backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = (
        "_grad",
        "inputs",
        "layers",
        "name",
        "op",
        "requires_grad",
        "saved",
        "serial",
        "settings",
        "value",
    )

    value: Array  # the numbers, for the engine; others use `data`
    op: Op | None  # None for a leaf: a parameter, an input or a constant
    inputs: tuple[Array, ...]
    saved: list[Array]  # the values that the inputs had when the op ran
    settings: dict[str, Any]
    serial: int  # order of creation: a node is always younger than its inputs
    layers: tuple[tuple[Any, int], ...]  # if set: each (Module that returned it, serial at entry)

    def __init__(
        self, data: Array, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        self.op, self.inputs, self.serial = None, (), next_serial()
        self.requires_grad = requires_grad
        self.name = name
        self._grad: Array = None
        if mode.recording and isinstance(data, Tensor) and not data.requires_grad:
            mode.recording.copy_into(self, data, dtype)
        else:
            self.value = own_array(data, dtype, requires_grad)

    # ---- The numbers. In a recording they are not known yet, so a stand-in is handed out. ----

    @property
    def data(self) -> Array:
        """The values, as an array. A leaf's may be changed: `p.data -= lr * p.grad`."""
        if mode.recording:
            return mode.recording.get_data(self)
        if self.op is not None:  # the graph needs it as it is
            return np.broadcast_to(self.value, self.shape)  # a read-only view
        self.value = np.asarray(self.value)
        return self.value

    @data.setter
    def data(self, new: Array) -> None:
        if self.op is not None:
            raise ValueError(
                f"the result of `{self.op.name}` is part of a graph: detach() it first"
            )
        if mode.recording:
            mode.recording.set_data(self, new)
        elif new is not self.value:
            self.value = own_array(new, None, self.requires_grad)

    def assign(self, new: Array) -> None:
        """Overwrite a leaf's values in place, keeping its shape and dtype."""
        if mode.recording:
            mode.recording.assign(self, new)
        elif self.op is None and type(self.value) is np.ndarray:  # a parameter: no detour
            self.value[...] = new
        else:
            self.data[...] = new

    @property
    def grad(self) -> Array:
        """The sum of the gradients that `backward` has brought here; None before the first."""
        return mode.recording.get_grad(self) if mode.recording else self._grad

    @grad.setter
    def grad(self, new: Array) -> None:
        if mode.recording:
            mode.recording.set_grad(self, new)
        else:
            self._grad = new

    def backward(self, gradient: Array = None) -> None:
        """Add this Tensor's derivative to the `grad` of every Tensor that it depends on."""
        from .backprop import backward  # that file builds on this one

        backward(self, gradient)

    # ---- Ways out of the graph. None of them may lose a gradient by accident. ----

    def known_value(self, purpose: str) -> Array:
        """The values, for Python to act on: an error if a recording would freeze them."""
        if mode.recording:
            mode.recording.require_constant(self, purpose)
        return np.asarray(self.value)

    def item(self) -> Any:
        """The one value, as a Python number."""
        return self.known_value("item()").item()

    def tolist(self) -> Any:
        """The values, as nested lists of Python numbers."""
        return self.known_value("tolist()").tolist()

    def __bool__(self) -> bool:
        return bool(self.known_value("a branch"))

    def __index__(self) -> int:
        return int(self.known_value("a size or a position").__index__())

    def __int__(self) -> int:
        return int(self.known_value("int()").item())

    def __float__(self) -> float:
        if is_tracked(self) and (mode.differentiating or _is_being_stored()):
            raise TypeError(
                "turning a Tensor into a float, as math.exp(t) and array[i] = t do, would drop its "
                "gradient: use np.exp and np.stack, or t.item() if a constant is meant"
            )
        return float(self.known_value("float()").item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if is_tracked(self):
            raise TypeError(
                "turning a Tensor into an array would drop its gradient: join Tensors with "
                "np.stack, write a @ t for a.dot(t), or use t.data if a constant is meant"
            )
        self.known_value("conversion to an array (for array[t], write Tensor(array)[t])")
        return np.array(self.value, dtype, copy=True if self.op else copy)

    # ---- NumPy calls these when one of its functions is given a Tensor. ----

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Array, **options: Any) -> Any:
        if method == "__call__" and not options:
            return self.__array_function__(ufunc, (), inputs, NO_SETTINGS)
        if mode.recording or any(map(is_tracked, inputs)):
            raise TypeError(
                f"np.{ufunc.__name__} is differentiated or recorded only in a plain call: no out=, "
                "where= or .reduce. For `array += tensor`, write `array = array + tensor`"
            )
        return on_constants(getattr(ufunc, method))(*inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return (NUMPY_FUNCTIONS.get(function) or on_constants(function))(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a leaf with the same values and gradient, and no graph."""
        if is_tracked(self) and mode.differentiating:
            raise TypeError("copy.copy and pickle would drop the gradient: use t.copy()")
        leaf = (self.value, self.requires_grad, self.name)
        return Tensor, leaf, (None, {"_grad": self._grad})

    def __repr__(self) -> str:
        details = [np.array2string(np.asarray(self.value), separator=", ", prefix="Tensor(")]
        if self.name is not None:
            details.append(f"name={self.name!r}")
        if self.requires_grad:
            details.append(f"op={self.op.name}" if self.op else "requires_grad=True")
        return f"Tensor({', '.join(details)})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)


def wrap(array: Array) -> Tensor:
    """A constant Tensor around this very array, with no copy and no conversion."""
    out = _blank(Tensor)
    out.value, out.op, out.inputs, out.serial = array, None, (), next_serial()
    out.requires_grad, out.name, out._grad = False, None, None
    return out


def own_array(data: Array, dtype: Any, needs_float: bool) -> Array:
    """A private copy of `data`: float64 or float32, or integers or booleans if those will do."""
    array = np.array(data, dtype, order="C")
    kind = array.dtype.kind
    if kind not in "biuf":
        raise TypeError(f"a Tensor holds real numbers, not values of dtype {array.dtype}")
    if (kind == "f" or needs_float) and array.dtype != np.float32:
        return array.astype(np.float64, copy=False)
    return array


def as_tensor(x: Array) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(x)


def value_of(x: Array) -> Array:
    return x.value if isinstance(x, Tensor) else x


def is_tracked(x: Array) -> bool:
    """Would what is done to x now become part of a graph?"""
    return isinstance(x, Tensor) and x.requires_grad and mode.grad_enabled


def _is_being_stored() -> bool:
    """NumPy turns `array[i] = t` into `float(t)`: only the caller's code tells the two apart."""
    caller = sys._getframe(2)
    return opcode.opname[caller.f_code.co_code[caller.f_lasti]] == "STORE_SUBSCR"


def on_constants(function: Callable[..., Any]) -> Callable[..., Any]:
    """A NumPy function with no derivative here is still good for Tensors that need none."""

    def unwrap(x: Any) -> Any:
        if is_tracked(x):
            raise TypeError(
                f"np.{function.__name__} has no derivative here: write it with other functions, "
                "give it one with mg.Op, or pass t.data if a constant is meant"
            )
        if not isinstance(x, Tensor):
            return x
        value = x.known_value(f"np.{function.__name__}")
        return value if x.op is None else np.broadcast_to(value, x.shape)  # as in `data`

    return lambda *args, **kwargs: function(*tree_map(unwrap, args), **tree_map(unwrap, kwargs))


def apply(op: Op, inputs: tuple[Array, ...], settings: dict[str, Any] = NO_SETTINGS) -> Tensor:
    """Run `op`. If a gradient may be wanted, the result remembers how it was made."""
    tracked = False
    for x in inputs:
        if isinstance(x, Tensor) and x.requires_grad:
            tracked = mode.grad_enabled and op.rules != ()
            break

    values = []
    for x in inputs:
        if not isinstance(x, Tensor):
            value = x if type(x) is float else _operand(x, tracked)
        elif tracked and x.op is None and op is not ops.index:  # index's rule reads only a shape
            value = _operand(x.value, True)
        else:
            value = x.value
        values.append(value)

    out = _blank(Tensor)
    out.value = op.forward(*values, **settings) if settings else op.forward(*values)
    out.requires_grad, out.serial = tracked, next_serial()
    out.name = out._grad = None
    if tracked:
        out.op, out.inputs = op, inputs
        out.saved, out.settings = values, settings
        if type(out.value) is float:  # as from an op built on the math module
            out.value = np.float64(out.value)
    else:
        out.op, out.inputs = None, ()

    if mode.recording:
        mode.recording.add(op, inputs, settings, out)
    return out


def _operand(x: Array, keep: bool) -> Array:
    """An array from outside the graph. Its owner may write to it, so the graph keeps a copy."""
    if type(x) is not np.ndarray:
        return x if isinstance(x, (np.generic, float, int)) else np.array(x)
    if x.ndim == 0:
        return x[()]  # a NumPy scalar, which cannot be written to
    return x.copy("K") if keep else x


Tensor.apply_op = staticmethod(apply)  # how the files before this one reach it
