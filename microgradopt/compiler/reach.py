"""Finding the Python values that a function can read, without running it.

Of an object, only the attributes that the code names are watched: a log or a counter kept in or
beside the model must not cause a new recording at every call. Installed code is not watched.
"""

import sys
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from inspect import getattr_static
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from ..engine.ops import Op
from ..engine.tensor import Tensor
from .names import is_library, is_ours, names_in, our_names, package_of
from .simplify import hashable

REFLECTION = {"getattr", "hasattr", "vars", "attrgetter", "__dict__"}  # can read any attribute
HOLD_NOTHING = (int, float, str, type(None), np.generic, Tensor, Op)
CONTAINERS = (list, dict, set, deque, UserDict, UserList, ChainMap, MappingProxyType)


class Reach:
    """The places that a function can read, found by following what it holds and names."""

    def __init__(self, function: Any, fixed_arguments: list[Any]) -> None:
        self.found: dict[int, Any] = {}  # by id
        self.containers: list[Any] = []  # lists and dicts, of which any item may be read
        self.closed: list[Mapping[str, Any]] = []  # namespaces in which a new name would matter
        self.entries: list[tuple[Mapping[str, Any], str]] = []  # globals and attributes
        self.attributes: list[tuple[Any, str]] = []  # of cells, and of objects with slots
        self._home = package_of(function)
        self._named: set[str] = set()  # attributes that the code found so far reads
        self._called: set[str] = set()  # and those that it calls
        self._unwatched: list[tuple[Any, set[str]]] = []  # objects, with their other attributes

        unvisited = [function, *fixed_arguments]
        while unvisited:
            item = unvisited.pop()
            if not isinstance(item, HOLD_NOTHING) and id(item) not in self.found:
                self.found[id(item)] = item
                unvisited += self._watch(item)
            if not unvisited:  # the code found since may name more attributes
                unvisited = list(self._watch_named())

    def found_of(self, kind: type) -> list[Any]:
        return [item for item in self.found.values() if isinstance(item, kind)]

    def random_states(self) -> Hashable:
        """Where the generators stand from which the function could draw."""
        states: list[Any] = []
        if "numpy.random" in sys.modules:  # or else there are none, and it is slow to import
            states += [x.bit_generator.state for x in self.found_of(np.random.Generator)]
            states += [x.get_state() for x in self.found_of(np.random.RandomState)]
            if "random" in self._named:
                states.append(np.random.get_state())
        return hashable(states)

    def _watch(self, item: Any) -> list[Any]:
        """Start watching what `item` holds, and return those things."""
        if isinstance(item, np.ndarray):
            return []
        if isinstance(item, (tuple, *CONTAINERS)):
            if not isinstance(item, tuple):
                self.containers.append(item)
            is_plain = type(item) in (tuple, *CONTAINERS)
            return _contents(item) if is_plain else _contents(item) + self._watch_object(item)
        if isinstance(item, MethodType):
            return [item.__self__, item.__func__]
        if isinstance(item, partial):
            return [item.func, item.args, item.keywords]
        if isinstance(item, FunctionType):
            return self._watch_function(item)
        if isinstance(item, property):
            return [item.fget, item.fset]
        if isinstance(item, (type, ModuleType)):
            return [] if is_library(item, self._home) else self._watch_definitions(item)
        if isinstance(item, (staticmethod, classmethod)) or "__wrapped__" in _namespace(item):
            return [item.__wrapped__]  # another jitted function, say
        return self._watch_object(item)

    def _watch_object(self, item: Any) -> list[Any]:
        kind, own = type(item), _namespace(item)
        names = {*own, *(k for k, x in vars(kind).items() if isinstance(x, MemberDescriptorType))}
        if not is_library(kind, self._home):
            names.update(dir(kind))  # inherited slots, and what the object may come to override
        self._unwatched.append((item, names))
        if not is_ours(kind):
            return [kind]
        # This library reads its own attributes, and looks through the others for parameters.
        ours = our_names(kind)
        used = {name for name, x in own.items() if name in ours or _holds_parameters(x)}
        if len(used) == len(own):
            names -= used
            return [kind, own]  # the quickest to check
        self.closed.append(own)
        return [kind, *self._watch_names(item, used, names)]

    def _watch_definitions(self, owner: type | ModuleType) -> list[Any]:
        names = set(vars(owner))
        self._unwatched.append((owner, names))
        if isinstance(owner, ModuleType):
            return []
        self.closed.append(vars(owner))
        # Python, and this library, call some methods that the user's code never names.
        special = {k for k, x in vars(owner).items() if k.startswith("__") and callable(x)}
        for_us = {name for name in names & our_names(owner) if not name.startswith("__")}
        unnamed = (special | for_us) - {"__init__", "__repr__"}
        return [*owner.__bases__, *self._watch_names(owner, unnamed, names)]

    def _watch_function(self, function: FunctionType) -> list[Any]:
        cells = [cell for cell in function.__closure__ or () if _is_filled(cell)]
        found = [self._watch_attribute(cell, "cell_contents") for cell in cells]
        if not is_library(function, self._home):
            names = names_in(function.__code__)
            self._named |= names.attributes | (names.globals & REFLECTION)
            self._called |= names.methods
            self._unwatched.append((function, set(vars(function))))
            found += [self._watch_entry(function.__globals__, name) for name in names.globals]
            found += [sys.modules.get(name) for name in names.modules]
        return [*found, function.__defaults__, function.__kwdefaults__]

    def _watch_named(self) -> Iterator[Any]:
        reads_any = not REFLECTION.isdisjoint(self._named | self._called)
        for owner, unwatched in self._unwatched:
            names = unwatched & self._named
            names |= {name for name in unwatched & self._called if _may_be_called(owner, name)}
            if reads_any and not isinstance(owner, ModuleType):
                names |= {name for name in unwatched if not name.startswith("__")}
                if names:
                    self.closed.append(_namespace(owner))
            yield from self._watch_names(owner, names, unwatched)

    def _watch_names(self, owner: Any, names: set[str], unwatched: set[str]) -> list[Any]:
        unwatched -= names
        found = []
        for name in names:
            is_slot = isinstance(getattr_static(owner, name, None), MemberDescriptorType)
            if is_slot and not isinstance(owner, type):
                found.append(self._watch_attribute(owner, name))
            else:
                found.append(self._watch_entry(_namespace(owner), name))
        return found

    def _watch_entry(self, namespace: Mapping[str, Any], name: str) -> Any:
        self.entries.append((namespace, name))
        return namespace.get(name)

    def _watch_attribute(self, owner: Any, name: str) -> Any:
        self.attributes.append((owner, name))
        return getattr(owner, name, None)


def _contents(container: Any) -> list[Any]:
    return list(container.values() if isinstance(container, Mapping) else container)


def _holds_parameters(item: Any) -> bool:
    """Is it a parameter or a layer, or a container with one somewhere inside?"""
    seen, unvisited = set(), [item]
    while unvisited:
        item = unvisited.pop()
        if isinstance(item, (tuple, *CONTAINERS)):
            if id(item) not in seen:
                seen.add(id(item))
                unvisited += _contents(item)
        elif item.requires_grad if isinstance(item, Tensor) else is_ours(type(item)):
            return True
    return False


def _may_be_called(owner: Any, name: str) -> bool:
    """A counter `self.step` is not what `opt.step()` means."""
    return not isinstance(getattr_static(owner, name, None), (int, float, list, Tensor))


def _is_filled(cell: CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:  # a variable of the enclosing function that is not set yet
        return False
    return True


def _namespace(item: Any) -> Mapping[str, Any]:
    return vars(item) if type(item).__dictoffset__ else {}
