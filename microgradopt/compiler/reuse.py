"""Programs that serve every model of one structure, so that a second `fit` records nothing.

If all that a function holds is this library's own, then what it does depends only on types,
settings and shapes. Those are the key to a cache of programs, which holds no Tensor and no data.
"""

from collections.abc import Hashable
from functools import partial
from itertools import chain
from operator import attrgetter, is_
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from .arguments import Call, is_input
from .names import attributes_we_use, is_ours
from .simplify import hashable
from .sketch import Sketch
from .variant import Variant

MOST_PROGRAMS = 64  # the one that was used longest ago is forgotten first
LARGEST_CONSTANTS = 2**20  # bytes in a program that is kept
LARGEST_SETTING = 1024  # elements of an array that counts as a setting, as class weights do
BY_VALUE = (type(None), bool, int, str, range, np.ufunc)
_requires_grad = attrgetter("requires_grad")
_programs: dict[Hashable, tuple[Variant, list[int]]] = {}  # with the positions of their Tensors


class NotOursError(Exception):
    """The function holds something whose behaviour no key can describe."""


class Structure:
    """A key that describes some objects, the Tensors in them, and a test that both still hold."""

    def __init__(self, *roots: Any) -> None:
        self.tensors: list[Tensor] = []
        self._seen: dict[int, tuple[int, Any]] = {}
        self._views: list[Any] = []  # of the contents of each list, dict and object
        self._cells: list[Any] = []
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self.key = self._describe(roots)
        self._before = self._contents()

    def _contents(self) -> list[Any]:
        cells = [cell.cell_contents for cell in self._cells]
        return [*chain.from_iterable(self._views), *map(_requires_grad, self.tensors), *cells]

    def holds(self) -> bool:
        now = self._contents()
        is_same = len(now) == len(self._before) and all(map(is_, now, self._before))
        return is_same and all(x.tobytes() == before for x, before in self._arrays)

    def _describe(self, item: Any) -> Any:
        kind: Any = type(item)
        if kind in BY_VALUE:
            return kind, item
        if kind is float or isinstance(item, (np.generic, np.dtype, slice)):
            return hashable(item)
        if isinstance(item, tuple) and (kind is tuple or is_ours(kind)):
            return kind, *map(self._describe, item)
        if id(item) in self._seen:  # such as a weight that two layers share
            return self._seen[id(item)][0]
        self._seen[id(item)] = len(self._seen), item
        if kind is Tensor and item.op is None:
            self.tensors.append(item)
            return item.shape, item.dtype, item.requires_grad, item.name
        if kind is np.ndarray and is_input(item) and item.size <= LARGEST_SETTING:
            self._arrays.append((item, item.tobytes()))
            return hashable(item)
        if kind is list:
            self._views.append(item)
            return kind, *map(self._describe, item)
        if kind is dict:
            self._views += [item, item.values()]
            return kind, *map(self._describe, item.items())
        if kind is MethodType:
            return self._describe((item.__func__, item.__self__))
        if kind is partial:
            return kind, self._describe((item.func, item.args, item.keywords))
        if kind is FunctionType and is_ours(item):
            self._cells += item.__closure__ or ()
            held = [cell.cell_contents for cell in item.__closure__ or ()]
            return id(item.__code__), self._describe((item.__defaults__, *held))
        if kind is type and is_ours(item):
            return item
        if not is_ours(kind) or not kind.__dictoffset__ or hasattr(item, "__wrapped__"):
            raise NotOursError
        own = vars(item)
        self._views.append(own.values())
        # What `fit` notes on a model, such as `columns_`, changes no arithmetic.
        names = [name for name in attributes_we_use(item) if not name.endswith("_")]
        return kind, *names, *[self._describe(own[name]) for name in names]


def reused(call: Call, signature: Hashable, backend: str) -> Variant | None:
    """The shared program for this call, recorded now if need be. None for the user's own code."""
    try:
        structure = Structure(call.function, *call.fixed())
    except (NotOursError, ValueError):  # or a closure's variable is not set yet
        return None
    key, tensors = (structure.key, signature, backend), structure.tensors
    if found := _programs.pop(key, None):
        _programs[key] = found
        return found[0].on([tensors[k] for k in found[1]], structure.holds, tensors)

    recording = Sketch(backend)
    with recording.open():
        result = call.with_stand_ins(recording).run()
    variant = Variant(recording, result, {}).on(recording.state, structure.holds, tensors)
    position = {tensor: k for k, tensor in enumerate(tensors)}
    if not structure.holds() or not position.keys() >= set(variant.tensors):
        return None
    read = {x for step in variant.program.instructions for x in step.inputs}
    is_small = sum(getattr(x.value, "nbytes", 0) for x in read) <= LARGEST_CONSTANTS
    if is_small and not (variant.needs_python or call.fixed()):
        _programs[key] = variant.on([], bool, []), [position[x] for x in variant.tensors]
        if len(_programs) > MOST_PROGRAMS:
            del _programs[next(iter(_programs))]
    return variant
