"""One block of memory for all of a program's temporaries, so that a call allocates nothing."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...engine.ops import Array
from .plan import Plan
from .views import Buffer, View

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


class Place(NamedTuple):
    array: Array
    offset: int
    address: int


def allocate(plan: Plan) -> dict[Buffer, Place]:
    """A place for each buffer not borrowed. A temporary reuses that of one no longer needed."""
    uses = [[x.buffer for x in call.operands if isinstance(x, View)] for call in plan.calls]
    lasting = [x.buffer for x in plan.arguments + plan.results]
    last_use = {buffer: k for k, used in enumerate([*uses, lasting], 1) for buffer in used}
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    end = 0
    for k, used in enumerate([lasting, *uses]):
        in_arena = [b for b in dict.fromkeys(used) if b.constant is None and b.borrowed is None]
        sizes = [-(-buffer.size // ALIGNMENT) * ALIGNMENT for buffer in in_arena]
        for buffer, size in zip(in_arena, sizes):
            if buffer not in offsets:
                offsets[buffer] = free[size].pop() if free[size] else end
                end = max(end, offsets[buffer] + size)
        for buffer, size in zip(in_arena, sizes):
            if last_use[buffer] == k:
                free[size].append(offsets[buffer])
    arena = np.empty(end + ALIGNMENT, np.uint8)
    base = arena.ctypes.data
    start = -base % ALIGNMENT
    places = {b: Place(arena, start + at, base + start + at) for b, at in offsets.items()}
    constants = [buffer for buffer in last_use if buffer.constant is not None]
    return places | {b: Place(b.constant, 0, b.constant.ctypes.data) for b in constants}
