"""Operators and methods that make a Tensor read like an array. Each names an op or a function."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from . import activations, ops
from .boundary import Exits
from .habits import AbsentMethods, explains_keywords, refuse_keywords
from .numpy_api import dispatch, primitives, shapes
from .ops import Array, Op

T = TypeVar("T", bound="ArraySyntax")


def _operator(op: Op) -> Callable[[T, Array], T]:
    return lambda x, y: x.thread.interpreter.apply(op, (x, y), {})


def _reflected(op: Op) -> Callable[[T, Array], T]:
    return lambda y, x: y.thread.interpreter.apply(op, (x, y), {})


def _in_place(op: Op) -> Callable[[T, Array], T]:
    return lambda x, y: x.thread.interpreter.augment(x, y, op(x, y))


def _unary(op: Op) -> Callable[[T], T]:
    return lambda x: x.thread.interpreter.apply(op, (x,), {})


class Method(Protocol):
    """To a type checker: a method that returns a Tensor."""

    def __get__(self, x: T, owner: Any = None, /) -> Callable[..., T]: ...


def _method(function: Callable[..., Array]) -> Method:
    return cast(Method, explains_keywords(function))


class ArraySyntax(Exits, AbsentMethods):
    __slots__ = ()

    # NumPy calls these when one of its functions is given a Tensor.
    __array_ufunc__, __array_function__ = dispatch.array_ufunc, dispatch.array_function
    __pandas_priority__ = 5000  # so that a Series on the left leaves the operator to the Tensor

    __floordiv__ = _operator(primitives.floor_divide)
    __rfloordiv__ = _reflected(primitives.floor_divide)
    __mod__, __rmod__ = _operator(primitives.remainder), _reflected(primitives.remainder)
    __and__, __rand__ = _operator(primitives.bitwise_and), _reflected(primitives.bitwise_and)
    __or__, __ror__ = _operator(primitives.bitwise_or), _reflected(primitives.bitwise_or)
    __xor__, __rxor__ = _operator(primitives.bitwise_xor), _reflected(primitives.bitwise_xor)
    __rshift__ = _operator(primitives.right_shift)
    __iadd__, __isub__ = _in_place(ops.add), _in_place(ops.subtract)
    __imul__, __itruediv__ = _in_place(ops.multiply), _in_place(ops.divide)
    __ipow__, __imatmul__ = _in_place(ops.power), _in_place(ops.matmul)
    __ifloordiv__, __imod__ = _in_place(primitives.floor_divide), _in_place(primitives.remainder)
    __iand__, __ior__ = _in_place(primitives.bitwise_and), _in_place(primitives.bitwise_or)
    __ixor__, __irshift__ = _in_place(primitives.bitwise_xor), _in_place(primitives.right_shift)
    __lt__, __le__ = _operator(ops.less), _operator(ops.less_equal)
    __gt__, __ge__ = _operator(ops.greater), _operator(ops.greater_equal)
    __eq__: Any = _operator(ops.equal)
    __ne__: Any = _operator(ops.not_equal)
    __hash__ = object.__hash__  # by identity, so that Tensors can be keys
    __neg__, __pos__ = _unary(ops.negative), _method(np.positive)
    __abs__, __invert__ = _method(np.absolute), _unary(primitives.invert)

    exp, log, sqrt, abs = _unary(ops.exp), _unary(ops.log), _unary(ops.sqrt), __abs__
    sin, cos, tanh = _unary(ops.sin), _unary(ops.cos), _unary(ops.tanh)
    tan, sinh, cosh = _method(np.tan), _method(np.sinh), _method(np.cosh)
    expm1, log1p = _method(np.expm1), _method(np.log1p)
    sign, square, round = _unary(ops.sign), _method(np.square), _method(np.round)
    relu, sigmoid = _unary(ops.relu), _method(activations.sigmoid)
    softplus, softmax = _method(activations.softplus), _method(activations.softmax)
    log_softmax, logsumexp = _method(activations.log_softmax), _method(activations.logsumexp)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    max, min, var, std = _method(np.max), _method(np.min), _method(np.var), _method(np.std)
    argmax, argmin, argsort = _method(np.argmax), _method(np.argmin), _method(np.argsort)
    any, all, nonzero = _method(np.any), _method(np.all), _method(np.nonzero)
    cumsum, cumprod = _method(np.cumsum), _method(np.cumprod)
    clip, dot, conj = _method(np.clip), _method(np.dot), _method(np.conj)
    trace, diagonal, take = _method(np.trace), _method(np.diagonal), _method(np.take)
    squeeze, swapaxes, repeat = _method(np.squeeze), _method(np.swapaxes), _method(np.repeat)
    ravel, astype, copy = _method(np.ravel), _method(np.astype), _method(np.copy)
    detach = _unary(ops.detach)  # a copy of the values that no gradient flows through

    @explains_keywords
    def flatten(self, order: str = "C") -> Self:
        refuse_keywords(["start_dim"] if isinstance(order, int) else [])
        return self.copy().ravel(order)

    def reshape(self, *shape: Any, **options: Any) -> Self:
        return cast(Self, np.reshape(self, shape[0] if len(shape) == 1 else shape, **options))

    def transpose(self, *axes: Any) -> Self:
        return cast(Self, np.transpose(self, axes[0] if len(axes) == 1 else axes or None))

    @property
    def T(self) -> Self:
        turned: Self = shapes.transpose(self)
        return turned

    @property
    def mT(self) -> Self:
        return self.T if self.ndim == 2 else self.swapaxes(-1, -2)

    @property
    def real(self) -> Self:
        return self

    @property
    def shape(self) -> tuple[int, ...]:
        return getattr(self.value, "shape", ())  # in a recording, a value can be a Python number

    @property
    def ndim(self) -> int:
        return getattr(self.value, "ndim", 0)

    @property
    def size(self) -> int:
        return getattr(self.value, "size", 1)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.asarray(self.value).dtype

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, key: Any) -> Self:
        picked: Self = shapes.getitem(self, key)
        return picked

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, key: Any, value: Array) -> None:
        raise TypeError(
            "a Tensor cannot be written to by index: build a new one with np.where or "
            "np.concatenate, or change a parameter through p.data[...]"
        )
