"""What may enter a graph, and what may leave it. Nothing may lose a mask or a gradient unseen."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import ops
from .backprop import Node
from .modes import mode, using
from .ops import Array, Op

WORTH_BORROWING = 2**14  # bytes; a smaller array is as quick to copy as to look up


def value_of(x: Array) -> Array:
    return x.value if isinstance(x, Node) else x


def is_tracked(x: Array) -> bool:
    """Would what is done to x now become part of a graph?"""
    return isinstance(x, Node) and x.requires_grad and mode.grad_enabled


# ---- Ways in -------------------------------------------------------------------------------------


def plain(data: Any, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
    """`np.asarray`, except that it refuses the arrays whose meaning it would change."""
    if type(data) is np.ndarray and dtype is None and not copy:
        return data
    for kind in set(map(type, data)) if isinstance(data, (list, tuple)) else [type(data)]:
        if kind is np.ndarray or not issubclass(kind, np.ndarray):
            continue
        if issubclass(kind, np.ma.MaskedArray):
            raise TypeError(
                "a masked array would lose its mask here: use a.filled(value), or a.compressed() "
                "to drop the masked values"
            )
        if issubclass(kind, np.matrix):
            raise TypeError("`*` means another product for an np.matrix: pass np.asarray(matrix)")
    return np.asarray(data, dtype, copy=copy)


def own_array(data: ArrayLike, dtype: DTypeLike | None, needs_float: bool) -> np.ndarray:
    """A private copy of `data`: float64 or float32, or integers or booleans if those will do."""
    array = np.array(plain(data), dtype, order="C")
    kind = array.dtype.kind
    if kind not in "biuf":
        raise TypeError(f"a Tensor holds real numbers, not values of dtype {array.dtype}")
    if (kind == "f" or needs_float) and array.dtype != np.float32:
        return array.astype(np.float64, copy=False)
    return array


def operand(x: Array, op: Op, keep: bool) -> Array:
    """The value of a leaf, an array or a number. If a graph is to `keep` it, one that is safe."""
    if isinstance(x, Node):
        if not keep or op is ops.index:  # the rule of indexing reads only a shape
            return x.value
        x = x.value
    if type(x) is not np.ndarray:
        return x if isinstance(x, (float, int, np.generic)) else plain(x, copy=True)
    if x.ndim == 0:
        return x[()]  # a NumPy scalar, which cannot be written to
    if not keep:
        return x
    return mode.steady.keep(x) if mode.steady and x.nbytes >= WORTH_BORROWING else x.copy("K")


class SteadyData:
    """Spares a function that is evaluated many times from copying its data every time.

    A graph copies an array in case the function goes on to write to it, as to a scratch buffer.
    The first evaluation shows which arrays it leaves alone, and later ones borrow those.
    """

    def __init__(self) -> None:
        self._copies: list[tuple[np.ndarray, np.ndarray]] | None = []  # of the first evaluation
        self._unchanged: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()

    @contextmanager
    def evaluation(self) -> Iterator[None]:
        with using(steady=self):
            yield
        if self._copies is not None:
            copies, self._copies = self._copies, None
            self._unchanged.update({id(_owner(x)): _owner(x) for x, _ in copies})
            for x, before in copies:
                if not np.array_equal(x, before):
                    self._unchanged.pop(id(_owner(x)), None)

    def keep(self, x: np.ndarray) -> np.ndarray:
        if id(_owner(x)) in self._unchanged:
            return x
        kept = x.copy("K")
        if self._copies is not None:
            self._copies.append((x, kept))
        return kept


def _owner(x: np.ndarray) -> np.ndarray:
    """The same for an array and for its views."""
    return x.base if isinstance(x.base, np.ndarray) else x


# ---- Ways out ------------------------------------------------------------------------------------


class Exits(Node):
    """The part of a Tensor that hands its numbers to Python. Each way asks the interpreter."""

    __slots__ = ("_grad", "has_run_backward", "layers", "name")

    thread: ClassVar[Any]
    name: str | None
    layers: tuple[tuple[Any, int], ...]  # if set: each (Module that returned it, serial at entry)
    has_run_backward: bool  # set only once it is true
    _grad: Array

    @property
    def data(self) -> Any:
        """The values: an array, or a number. A leaf's may be changed: `p.data -= lr * p.grad`."""
        return self.thread.interpreter.get_data(self)

    @data.setter
    def data(self, new: ArrayLike) -> None:
        self._require_leaf()
        self.thread.interpreter.set_data(self, new)

    def assign(self, new: ArrayLike) -> None:
        """Overwrite a leaf's values in place, keeping its shape and dtype."""
        if self.op:
            self._require_leaf()
        self.thread.interpreter.assign(self, new)

    def _require_leaf(self) -> None:
        if self.op:
            raise ValueError(f"the result of `{self.op.name}` is in a graph: detach() it first")

    @property
    def grad(self) -> Any:
        """The sum of the gradients that `backward` has brought here; None before the first."""
        return self.thread.interpreter.get_grad(self)

    @grad.setter
    def grad(self, new: ArrayLike | None) -> None:
        self.thread.interpreter.set_grad(self, new)

    def known_value(self, purpose: str) -> np.ndarray:
        """The values, for Python to act on. An interpreter may refuse, and name the purpose."""
        self.thread.interpreter.require_known(self, purpose)
        return np.asarray(self.value)

    # These are asked for by name, or have no slope, so they drop no gradient by accident.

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
        return int(self.item())

    __trunc__ = __int__

    def __floor__(self) -> int:
        return math.floor(float(self.item()))

    def __ceil__(self) -> int:
        return math.ceil(float(self.item()))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        value = np.asarray(self.value)
        details = [np.array2string(value, separator=", ", prefix="Tensor(", threshold=200)]
        if value.size > 200 or value.size == 0:
            details.append(f"shape={value.shape}")
        if value.dtype not in (np.float64, np.int64, bool):
            details.append(f"dtype={value.dtype}")
        if self.name is not None:
            details.append(f"name={self.name!r}")
        if self.requires_grad:
            details.append(f"op={self.op.name}" if self.op else "requires_grad=True")
        return f"Tensor({', '.join(details)})"

    # Python and NumPy call these unasked, as in math.exp(t), array[i] = t and np.array([s, t]).

    def _awaits_backward(self) -> bool:
        return is_tracked(self) and not hasattr(self, "has_run_backward")

    def __float__(self) -> float:
        if self._awaits_backward():
            raise TypeError(
                "turning a Tensor into a float before its backward(), as math.exp(t) and "
                "array[i] = t do, would drop its gradient: use np.exp and np.stack, or t.item() "
                "if a constant is meant"
            )
        return float(self.known_value("float()").item())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._awaits_backward():
            raise TypeError(
                "turning a Tensor into an array before its backward() would drop its gradient: "
                "join Tensors with np.stack, write a @ t for a.dot(t) and frame.to_numpy() @ t "
                "for frame @ t, fill a masked array first, or use t.data if a constant is meant"
            )
        self.known_value("conversion to an array (for array[t], write Tensor(array)[t])")
        return np.array(self.value, dtype, copy=True if self.op else copy)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has the values and the gradient, and no graph."""
        if is_tracked(self) and mode.differentiating:
            raise TypeError("copy.copy and pickle would drop the gradient: use t.copy()")
        leaf = (
            self.known_value("a copy or a pickle"),
            self.requires_grad and self.op is None,
            self.name,
        )
        return type(self), leaf, (None, {"_grad": self._grad})

    def __deepcopy__(self, memo: Any = None) -> Self:
        """A leaf's copy is a new leaf. Any other node never changes, so it serves as its own."""
        if self.op:
            return self
        kind, leaf, _ = self.__reduce__()
        twin: Self = kind(*leaf)
        twin._grad = copy.copy(self._grad)
        return twin

    __copy__ = __deepcopy__
