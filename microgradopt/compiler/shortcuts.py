"""The checks of a call, written out as straight-line Python. Nothing here changes a result.

A small training step takes less time than Python's loops and calls around it. So once a recording
has served a few times, its guard becomes one function, and the rest of a call another:

    if k0[k1] is not k2: return
    if k3.requires_grad is not True: return
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from ..engine.modes import mode
from ..engine.tensor import Tensor, thread
from .arguments import SWITCHES
from .guards import Guard, are_same, items_of
from .native import NativeExecutable
from .reach import ABSENT

LONGEST_SPELLED_OUT = 32  # items of a list; a longer one is checked by a loop
_compile = lru_cache(16)(compile)  # models of one structure get the same text


class Names(dict[int, tuple[str, Any]]):
    """Call it with an object, for the name by which the code knows that."""

    def __call__(self, item: Any) -> str:
        is_literal = item is None or type(item) is bool
        return repr(item) if is_literal else self.setdefault(id(item), (f"k{len(self)}", item))[0]

    def function(self, parameters: str, lines: Iterable[str]) -> Any:
        text = "\n    ".join([f"def shortcut({parameters}):", *lines])
        namespace = dict(self.values())
        exec(_compile(text, "<microgradopt.jit>", "exec"), namespace)
        return namespace.pop("shortcut")


def quick_guard(guard: Guard, tensors: list[Tensor]) -> Any:
    """A function of arrays: is all as it was, and are those still the Tensors' arrays?"""
    name = Names()
    lines = [f"    {line}" for line in _guard_lines(guard, tensors, name)]
    deleted = "except (AttributeError, LookupError, ValueError): return"
    return name.function("arrays", ["try:", *lines, deleted, "return True"])


def _guard_lines(guard: Guard, tensors: list[Tensor], name: Names) -> Iterator[str]:
    yield f"[{', '.join(f'array{k}' for k in range(len(tensors)))}] = arrays"
    yield from (f"if {name(x)}.value is not array{k}: return" for k, x in enumerate(tensors))
    for place in (x for x in guard.reach.places.values() if id(x) not in guard.live):
        key, value = place.key, place.value
        if place.items is None and value is ABSENT:
            yield f"if hasattr({name(place.owner)}, {key!r}): return"
        elif place.items is None:
            yield f"if {name(place.owner)}.{key} is not {name(value)}: return"
        elif value is ABSENT:
            yield f"if {key!r} in {name(place.items)}: return"
        else:
            yield f"if {name(place.items)}[{name(key)}] is not {name(value)}: return"
    for owner, keys in guard.namespaces:
        yield f"if len({name(vars(owner))}) != {len(keys)}: return"
        others = [key for key in keys if (id(owner), key) not in guard.reach.places]
        yield from (f"{name(vars(owner))}[{key!r}]" for key in others)  # none has made room
    for container, items in guard.containers:
        if type(container) is list and len(items) <= LONGEST_SPELLED_OUT:
            yield f"[{', '.join(f'item{k}' for k in range(len(items)))}] = {name(container)}"
            yield from (f"if item{k} is not {name(x)}: return" for k, x in enumerate(items))
        else:
            now = f"{name(items_of)}({name(container)})"
            yield f"if not {name(are_same)}({now}, {name(items)}): return"
    for item, measure, was in guard.measures:
        yield f"if {name(measure)}({name(item)}) != {name(was)}: return"


def quick_call(args: tuple[Any, ...], readers: list[Any], executable: Any) -> Any:
    """A function of a variant and of arguments like these, which returns the program's results.

    If anything is out of the ordinary, it returns None and has changed nothing.
    """
    is_small = isinstance(executable, NativeExecutable) and executable.is_small
    if not is_small or not {*map(type, args)} <= {np.ndarray, float}:
        return None
    name, inputs = Names(), [f"x{k}" for k in range(len(args) + len(readers))]
    lines = [
        f"if len(args) != {len(args)}: return",
        f"[{', '.join(inputs[: len(args)])}] = args",
        f"if {name(thread)}.interpreter is not {name(thread.interpreter)}: return",
        f"switches = {name(mode)}.__dict__",
        *[f"if switches[{x!r}] is not {name(getattr(mode, x))}: return" for x in SWITCHES],
        "if not variant.quick_guard(variant.arrays): return",
        *[f"{x} = {name(read)}()" for x, read in zip(inputs[len(args) :], readers)],
    ]
    for x, like in zip(inputs, [*args, *(read() for read in readers)]):
        lines += [f"if type({x}) is not {name(type(like))}: return"]
        if type(like) is np.ndarray:
            lines += [
                f"if {x}.shape != {like.shape} or {x}.dtype != {name(like.dtype)}: return",
                f"if id({x} if {x}.base is None else {x}.base) in variant.written_memory: return",
            ]
    return name.function("variant, args", lines + executable.lines(name, inputs, "variant.state"))
