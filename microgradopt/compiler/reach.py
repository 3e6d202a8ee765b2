"""Finding the Python values that a function can read, without running it.

Of a user's object, only the attributes that the code names are watched: a log or a counter kept
beside the model must not cause a new recording at every call.
"""

import dis
import sys
import sysconfig
from collections import deque
from collections.abc import Iterator
from functools import lru_cache, partial
from inspect import getattr_static
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine.ops import Op
from ..engine.tensor import Tensor

PACKAGE = __name__.partition(".")[0]
INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("purelib", "platlib")})
REFLECTION = {"getattr", "vars", "__dict__"}  # with these, code can read any attribute
HOLD_NOTHING = (int, float, str, type(None), np.generic, Tensor, Op)


class Reach:
    """The places that a function can read, found by following what it holds and names."""

    def __init__(self, function: Any, fixed_arguments: list[Any]) -> None:
        self.array_ids: set[int] = set()  # of the arrays found, which are read anew at each call
        self.containers: list[Any] = []  # lists and dicts, of which any item may be read
        self.entries: list[tuple[dict[str, Any], str]] = []  # globals and instance attributes
        self.attributes: list[tuple[Any, str]] = []  # of cells, and of objects with slots
        self._home = _package_of(function)  # the user's own, even if it is installed
        self._mentioned: set[str] = set()
        self._unread: list[tuple[Any, set[str]]] = []  # objects, and attributes not yet mentioned

        seen: dict[int, Any] = {}
        unvisited = [function, *fixed_arguments]
        while unvisited:
            item = unvisited.pop()
            if not isinstance(item, HOLD_NOTHING) and id(item) not in seen:
                seen[id(item)] = item
                unvisited += self._watch(item)
            if not unvisited:  # the code found since may mention more attributes
                unvisited = list(self._watch_mentioned())

    def _watch(self, item: Any) -> list[Any]:
        """Start watching what `item` holds, and return those things."""
        if isinstance(item, np.ndarray):
            self.array_ids.add(id(item))
            return []
        if isinstance(item, (list, dict, deque)):
            self.containers.append(item)
            return list(item.values() if isinstance(item, dict) else item)
        if isinstance(item, tuple):
            return list(item)
        if isinstance(item, MethodType):
            return [item.__self__, item.__func__]
        if isinstance(item, partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, FunctionType):
            return self._watch_function(item)
        if isinstance(item, property):
            return [item.fget]
        if isinstance(item, (type, ModuleType)):
            return [] if self._is_library(item) else self._watch_definitions(item)
        if isinstance(item, (staticmethod, classmethod)) or "__wrapped__" in _own_dict(item):
            return [item.__wrapped__]  # another jitted function, say
        if _is_ours(type(item)):
            return [_own_dict(item), type(item)]
        slots = [k for k, x in vars(type(item)).items() if isinstance(x, MemberDescriptorType)]
        shadowing = [] if self._is_library(type(item)) else dir(type(item))
        self._unread.append((item, {*_own_dict(item), *slots, *shadowing}))
        return [type(item)]

    def _watch_definitions(self, owner: type | ModuleType) -> list[Any]:
        self._unread.append((owner, set(vars(owner))))
        if isinstance(owner, ModuleType):
            return []
        self.containers.append(vars(owner))
        # Python, and this library, call some methods that the user's code never names.
        unnamed = [x for name, x in vars(owner).items() if _is_called_unnamed(owner, name)]
        return [*owner.__bases__, *(x for x in unnamed if isinstance(x, FunctionType))]

    def _watch_function(self, function: FunctionType) -> list[Any]:
        cells = [cell for cell in function.__closure__ or () if _is_filled(cell)]
        found = [self._watch_attribute(cell, "cell_contents") for cell in cells]
        if not self._is_library(function):
            global_names, other_names = _names_in(function.__code__)
            self._mentioned |= other_names
            found += [self._watch_entry(function.__globals__, name) for name in global_names]
        return [*found, function.__defaults__, function.__kwdefaults__]

    def _watch_mentioned(self) -> Iterator[Any]:
        reads_any = not REFLECTION.isdisjoint(self._mentioned)
        for owner, unread in self._unread:
            names = unread & self._mentioned
            if reads_any and not isinstance(owner, ModuleType):
                names |= {name for name in unread if not name.startswith("__")}
            unread -= names
            for name in names:
                stored = getattr_static(owner, name, None)
                if isinstance(owner, type):
                    yield stored
                elif isinstance(stored, MemberDescriptorType):
                    yield self._watch_attribute(owner, name)
                else:
                    yield self._watch_entry(_own_dict(owner), name)

    def _watch_entry(self, namespace: dict[str, Any], name: str) -> Any:
        self.entries.append((namespace, name))
        return namespace.get(name)

    def _watch_attribute(self, owner: Any, name: str) -> Any:
        self.attributes.append((owner, name))
        return getattr(owner, name, None)

    def _is_library(self, item: Any) -> bool:
        """Installed code is taken not to change while the program runs."""
        package = _package_of(item)
        if package == PACKAGE or package in sys.stdlib_module_names:
            return True
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        return package != self._home and path.startswith(INSTALLED)


@lru_cache(256)
def _names_in(code: CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """The globals that the code reads; and all the names in it, which may be attributes."""
    read = {x.argval for x in dis.get_instructions(code) if x.opname == "LOAD_GLOBAL"}
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            inner_read, inner_names = _names_in(constant)
            read, names = read | inner_read, names | inner_names
    return frozenset(read), frozenset(names)


def _is_filled(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:  # a variable of the enclosing function that is not set yet
        return False
    return True


def _package_of(item: Any) -> str:
    module = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", "")
    return (module or "").partition(".")[0]


def _is_ours(kind: type) -> bool:
    """Is it one of this library's classes, or derived from one?"""
    return any(_package_of(base) == PACKAGE for base in kind.__mro__)


def _is_called_unnamed(kind: type, method: str) -> bool:
    is_special = method.startswith("__")
    return method not in ("__init__", "__repr__") if is_special else _is_ours(kind)


def _own_dict(item: Any) -> dict[str, Any]:
    return vars(item) if type(item).__dictoffset__ else {}
