"""Operators and methods that make a Tensor read like an array. Each names an op or a function."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from . import ops
from .modes import mode
from .numpy_api import primitives
from .ops import Array, Op


def _operator(op: Op) -> Callable[[Any, Array], Array]:
    return lambda self, other: self.apply_op(op, (self, other))


def _reflected(op: Op) -> Callable[[Any, Array], Array]:
    return lambda self, other: self.apply_op(op, (other, self))


def _in_place(op: Op) -> Callable[[Any, Array], Array]:
    """`x += y` makes a new Tensor, except that under `no_grad` it updates a parameter."""

    def method(self: Any, other: Array) -> Array:
        result = self.apply_op(op, (self, other))
        if mode.recording and self in mode.recording.data_of:  # it stands for a Tensor's array
            mode.recording.data_of[self].assign(result)
            return mode.recording.data_of[self].data
        if self.op is not None or not self.requires_grad:
            return result
        if not mode.grad_enabled:
            self.assign(result)
            return self
        is_constant = not getattr(other, "requires_grad", False)
        if is_constant and not mode.differentiating and self.grad is not None:  # meant as a step
            raise ValueError(
                "this would make a new Tensor and leave the parameter as it was: "
                "write `p.data -= ...` to update it, or `p = p - ...` to extend the graph"
            )
        return result

    return method


def _unary(op: Op) -> Callable[[Any], Array]:
    return lambda self: self.apply_op(op, (self,))


def _method(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class ArraySyntax:
    __slots__ = ()
    value: Array
    apply_op: ClassVar[Any]

    __add__, __radd__ = _operator(ops.add), _reflected(ops.add)
    __sub__, __rsub__ = _operator(ops.subtract), _reflected(ops.subtract)
    __mul__, __rmul__ = _operator(ops.multiply), _reflected(ops.multiply)
    __truediv__, __rtruediv__ = _operator(ops.divide), _reflected(ops.divide)
    __floordiv__, __rfloordiv__ = (
        _operator(primitives.floor_divide),
        _reflected(primitives.floor_divide),
    )
    __mod__, __rmod__ = _operator(primitives.remainder), _reflected(primitives.remainder)
    __pow__, __rpow__ = _operator(ops.power), _reflected(ops.power)
    __matmul__, __rmatmul__ = _operator(ops.matmul), _reflected(ops.matmul)
    __and__, __rand__ = _operator(primitives.bitwise_and), _reflected(primitives.bitwise_and)
    __or__, __ror__ = _operator(primitives.bitwise_or), _reflected(primitives.bitwise_or)
    __xor__, __rxor__ = _operator(primitives.bitwise_xor), _reflected(primitives.bitwise_xor)
    __rshift__ = _operator(primitives.right_shift)
    __iadd__, __isub__ = _in_place(ops.add), _in_place(ops.subtract)
    __imul__, __itruediv__ = _in_place(ops.multiply), _in_place(ops.divide)
    __lt__, __le__ = _operator(ops.less), _operator(ops.less_equal)
    __gt__, __ge__ = _operator(ops.greater), _operator(ops.greater_equal)
    __eq__: Any = _operator(ops.equal)
    __ne__: Any = _operator(ops.not_equal)
    __hash__ = object.__hash__  # by identity, so that Tensors can be keys
    __neg__, __pos__ = _unary(ops.negative), _method(np.positive)
    __abs__, __invert__ = _unary(ops.absolute), _unary(primitives.invert)

    exp, log, sqrt, abs = _unary(ops.exp), _unary(ops.log), _unary(ops.sqrt), __abs__
    sin, cos, tanh = _unary(ops.sin), _unary(ops.cos), _unary(ops.tanh)
    tan, sinh, cosh = _unary(primitives.tan), _unary(primitives.sinh), _unary(primitives.cosh)
    expm1, log1p = _unary(primitives.expm1), _unary(primitives.log1p)
    sign, square = _unary(ops.sign), _method(np.square)
    relu, sigmoid, softplus = _unary(ops.relu), _unary(ops.sigmoid), _unary(ops.softplus)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    any, all = _method(np.any), _method(np.all)
    cumsum, clip, dot = _method(np.cumsum), _method(np.clip), _method(np.dot)
    trace, diagonal, take = _method(np.trace), _method(np.diagonal), _method(np.take)
    squeeze, swapaxes, repeat = _method(np.squeeze), _method(np.swapaxes), _method(np.repeat)
    ravel, astype, copy = _method(np.ravel), _method(np.astype), _method(np.copy)

    def flatten(self: Array, order: str = "C") -> Array:
        return self.copy().ravel(order)

    def reshape(self: Array, *shape: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Array, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def softmax(self, axis: Any = -1) -> Array:
        return ops.exp(self.log_softmax(axis))

    def log_softmax(self, axis: Any = -1) -> Array:
        from .activations import log_softmax  # that file builds on this one

        return log_softmax(self, axis)

    def logsumexp(self, axis: Any = None, keepdims: bool = False) -> Array:
        from .activations import logsumexp

        return logsumexp(self, axis, keepdims)

    def detach(self) -> Array:
        """A copy of the values that no gradient flows through."""
        return ops.detach(self)

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def mT(self) -> Array:
        return self.swapaxes(-1, -2)

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())  # in a recording, a value can be a Python number

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return getattr(self.value, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(self.value).dtype

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Array]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Array:
        """Split the key into fixed parts, which are a setting, and arrays, which are inputs."""
        parts: list[Any] = []
        arrays = []
        for part in key if isinstance(key, tuple) else (key,):
            if part is None or part is ... or type(part) is int or isinstance(part, np.integer):
                parts.append(part)
            elif isinstance(part, slice):
                bounds = (part.start, part.stop, part.step)
                parts.append(slice(*[k if k is None else k.__index__() for k in bounds]))
            else:
                parts.append(ops.HOLE)
                arrays.append(_index_array(part))
        return self.apply_op(ops.index, (self, *arrays), {"key": tuple(parts)})

    def __setitem__(self, key: Any, value: Array) -> None:
        raise TypeError(
            "a Tensor cannot be written to by index: build a new one with np.where or "
            "np.concatenate, or change a parameter through p.data[...]"
        )


def _index_array(part: Any) -> Array:
    if not hasattr(part, "apply_op"):
        array = np.asarray(part)
        return array.astype(int) if array.size == 0 and array.dtype != bool else array
    if part.dtype == bool:  # the shape of the result depends on a mask's values
        return part.known_value("indexing by a mask (use np.where)")
    return part.detach()
