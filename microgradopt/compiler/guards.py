"""Noticing when a recorded function would no longer do what it did.

A recording freezes every Python value that the function read: a layer in a list, a Module's
`training` flag, a number in its closure. The guard finds all that the function can reach, and
before each call checks that each place still holds the very same object.
"""

import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from itertools import chain, starmap
from operator import attrgetter, is_
from types import CellType, CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..engine.ops import Op
from ..engine.tensor import Tensor

PACKAGE = __name__.partition(".")[0]
INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")})
MISSING = object()
_cell_contents = attrgetter("cell_contents")


class Guard:
    def __init__(self, *roots: Any) -> None:
        self.array_ids: set[int] = set()  # of the arrays found, which are read anew at each call
        self._containers: list[Any] = []  # lists, and live views of dicts' values
        self._cells: list[CellType] = []
        self._namespaces: list[Any] = []  # with `_names`: the globals that the code mentions
        self._names: list[str] = []
        self._slots: list[tuple[Any, str]] = []  # attributes of objects that have no dict
        self._explore(list(roots))
        self._expected = list(self._watched())

    def holds(self) -> bool:
        return all(map(is_, self._watched(), self._expected))

    def _watched(self) -> Iterator[Any]:
        globals_now = map(dict.get, self._namespaces, self._names)
        cells, slots = map(_cell_contents, self._cells), starmap(getattr, self._slots)
        # The last item is out of place if any container has grown or shrunk.
        return chain(globals_now, cells, slots, *self._containers, [MISSING])

    def _explore(self, unvisited: list[Any]) -> None:
        seen: dict[int, Any] = {}
        while unvisited:
            item = unvisited.pop()
            if not isinstance(item, (int, float, str, Tensor, Op)) and id(item) not in seen:
                seen[id(item)] = item
                unvisited += self._watch(item)

    def _watch(self, item: Any) -> list[Any]:
        """Start watching what `item` holds, and return those things."""
        if isinstance(item, np.ndarray):
            self.array_ids.add(id(item))
            return []
        if isinstance(item, (list, dict)):
            self._containers.append(item if isinstance(item, list) else item.values())
            return list(self._containers[-1])
        if isinstance(item, tuple):
            return list(item)
        if isinstance(item, MethodType):
            return [item.__self__, item.__func__]
        if isinstance(item, partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, FunctionType):
            return self._watch_function(item)
        if isinstance(item, type):  # its methods may mention globals, and it may hold settings
            if _is_library(item.__module__):
                return []
            self._containers.append(vars(item).values())
            return [*vars(item).values(), *item.__bases__]
        if isinstance(item, (staticmethod, classmethod)):
            return [item.__func__]
        if isinstance(item, property):
            return [item.fget]
        if "__wrapped__" in getattr(item, "__dict__", ()):  # such as another jitted function
            return [item.__wrapped__]
        if isinstance(item, ModuleType) or not _may_hold_settings(item):
            return []
        for slot in vars(type(item)).values():
            if isinstance(slot, MemberDescriptorType) and hasattr(item, slot.__name__):
                self._slots.append((item, slot.__name__))
        in_slots = [getattr(owner, name) for owner, name in self._slots if owner is item]
        return [getattr(item, "__dict__", None), type(item), *in_slots]

    def _watch_function(self, function: FunctionType) -> list[Any]:
        cells = [cell for cell in function.__closure__ or () if _is_filled(cell)]
        self._cells += cells
        found = [*map(_cell_contents, cells), function.__defaults__, function.__kwdefaults__]
        if _is_library(function.__globals__.get("__name__", "")):
            return found
        names = _names_in(function.__code__)
        namespaces = [function.__globals__]
        for namespace in namespaces:  # `config.rate` is a global of the user's module `config`
            for name in names & namespace.keys():
                value = namespace[name]
                self._namespaces.append(namespace)
                self._names.append(name)
                found.append(value)
                is_users = isinstance(value, ModuleType) and not _is_library(value.__name__)
                if is_users and not any(vars(value) is known for known in namespaces):
                    namespaces.append(vars(value))
        return found


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _is_filled(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not MISSING
    except ValueError:  # a variable of the enclosing function that is not set yet
        return False


def _is_library(module_name: str) -> bool:
    """Installed code is taken not to change while the program runs."""
    top = module_name.partition(".")[0]
    path = getattr(sys.modules.get(top), "__file__", None) or ""
    return top == PACKAGE or top in sys.stdlib_module_names or path.startswith(INSTALLED)


def _may_hold_settings(item: Any) -> bool:
    """True of the user's objects, of ours, and of plain namespaces; not of a logger or a plot."""
    classes = type(item).__mro__
    is_ours = any(kind.__module__.startswith(PACKAGE + ".") for kind in classes)
    return is_ours or "Namespace" in classes[0].__name__ or not _is_library(classes[0].__module__)
