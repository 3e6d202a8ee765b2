"""Programs that serve every model of one structure, so that a second `fit` records nothing.

If all that a function can reach is this library's own, it needs no trial, and what it does depends
only on types, settings and shapes. Those are the key to a cache that holds no Tensor and no data.
"""

from collections.abc import Hashable
from functools import partial
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from .arguments import Call
from .guards import Guard
from .names import OURS, author
from .reach import Reach
from .simplify import hashable
from .sketch import Sketch
from .variant import Variant

MOST_PROGRAMS = 64  # the one that was used longest ago is forgotten first
LARGEST_CONSTANTS = 2**20  # bytes in a program that is kept
LARGEST_SETTING = 1024  # elements of an array that counts as a setting, as class weights do
_programs: dict[Hashable, tuple[Variant, list[int]]] = {}  # with the positions of their Tensors


def reused(call: Call, backend: str, reach: Reach) -> Variant | None:
    """The shared program for this call, recorded now if need be. None for the user's own code."""
    outlines = tuple(map(_outline, reach.objects))
    if None in outlines or call.fixed:
        return None
    key = outlines, tuple(reach.trail), hashable(reach.plain), call.signature, backend
    guard = Guard(reach)
    if not (found := _programs.pop(key, None)):
        recording = Sketch(backend)
        with recording.open():
            result = call.record(call.function, recording)
        variant = Variant(recording, result)
        if guard.undo() or variant.sets_attributes or not {*recording.state} <= {*reach.tensors}:
            return None
        found = variant, [reach.positions[id(x)] for x in recording.state]
    variant, positions = found
    if variant.bytes_of_constants <= LARGEST_CONSTANTS:
        _programs[key] = found
    if len(_programs) > MOST_PROGRAMS:
        del _programs[next(iter(_programs))]
    return variant.on([reach.objects[k] for k in positions], guard)


def _outline(item: Any) -> Any:
    """What matters about an object, besides what it holds. None if it is not ours."""
    kind: Any = type(item)
    if kind is Tensor:
        return None if item.op else (item.shape, item.dtype, item.requires_grad, item.name)
    if kind in (tuple, list, dict):
        return kind, len(item)
    if kind is np.ndarray:
        return hashable(item) if item.size <= LARGEST_SETTING and item.dtype != object else None
    if kind is FunctionType:
        return (item.__code__, hashable(item.__defaults__)) if author(item) == OURS else None
    if kind is type:
        return item if author(item) == OURS else None
    return kind if kind in (partial, MethodType, slice) or author(kind) == OURS else None
