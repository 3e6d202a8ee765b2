"""Finding the Python values that a function can read, without running it.

The search follows closures, globals and containers. Of an object it follows only the attributes
that the code names, so that a log kept in the model does not cause a new recording at every call.
It does not enter the code of installed libraries.
"""

import gc
import io
import operator
import random
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..engine.tensor import Tensor
from ..engine.tracing.recording import RecordingError
from .names import (
    CONTAINERS,
    STANDARD,
    attributes_we_use,
    installed_package,
    is_namespace,
    is_ours,
    is_written_in_c,
    names_in,
    our_names,
)

# Code that names one of these can read an attribute or a global that it does not name.
ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "eval", "__dict__", "__getattribute__"}
ANY_ATTRIBUTE |= {"attrgetter", "methodcaller", "asdict", "astuple"}
CONSTRUCTORS = {"__init__", "__post_init__"}
ANY_GLOBAL = {"globals", "eval", "exec"}
PLAIN = (int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, np.ufunc)
UNWATCHABLE = (Iterator, ContextVar, threading.local, weakref.ref, *weakref.ProxyTypes)
ABSENT = object()


class Place(NamedTuple):
    """An item of a list or a dict, or else an attribute; and what it held when it was found."""

    owner: Any
    key: Any
    value: Any
    is_attribute: bool
    name: str

    def get(self) -> Any:
        if self.is_attribute:
            return getattr(self.owner, self.key, ABSENT)
        if isinstance(self.owner, list):
            return self.owner[self.key] if self.key < len(self.owner) else ABSENT
        return self.owner.get(self.key, ABSENT)

    def set(self, value: Any) -> None:
        if not isinstance(self.owner, MappingProxyType):  # a class is never written to
            (setattr if self.is_attribute else operator.setitem)(self.owner, self.key, value)


class Reach:
    """The places that these objects can read, and what was in them."""

    def __init__(self, *roots: Any) -> None:
        self.found: dict[int, Any] = {}  # by id
        self.names: dict[int, str] = {}  # under which each was found, for messages
        self.tensors: list[Tensor] = []
        self.places: list[Place] = []
        self.containers: list[Any] = []  # of which any item may be read
        self.namespaces: list[Mapping[str, Any]] = []  # in which a new name would matter
        self.data: list[Any] = []  # arrays, tables and random generators: their contents matter
        self.pinned: set[int] = set()  # what is held where no other thing could be put
        self.named: set[str] = set()  # by the user's code that has been found so far
        self._read: set[str] = set()  # those of them that it does not merely call
        self._unwatched: list[tuple[Any, set[str]]] = []  # objects, with their other attributes
        self._classes: set[type] = set()
        self._own_packages: set[str | None] = {None}  # the user's, though they may be installed
        self._unvisited: list[Any] = []

        self._adopt(roots)
        self._follow(roots, "an argument")
        while self._unvisited:
            self._visit(self._unvisited.pop())
            if not self._unvisited:  # the code found since may name more attributes
                self._watch_named()

    def is_users(self, definition: Any) -> bool:
        return not is_ours(definition) and installed_package(definition) in self._own_packages

    def _adopt(self, items: Any) -> None:
        """A function that is handed to this library is the user's own, wherever its file is."""
        for item in items:
            item = getattr(item, "__func__", item.func if isinstance(item, partial) else item)
            if isinstance(item, FunctionType) and not is_ours(item):
                self._own_packages |= {installed_package(item)} - {STANDARD, "numpy"}

    def _follow(self, item: Any, name: str, pinned: bool = False) -> None:
        is_plain = isinstance(item, PLAIN) and not isinstance(item, np.void)  # that is a view
        if is_plain and is_written_in_c(type(item)):
            return
        if isinstance(item, (tuple, partial)):  # these can be rebuilt around another item
            for part in item if isinstance(item, tuple) else (item.func, item.args, item.keywords):
                self._follow(part, name, pinned or not can_rebuild(item))
        if pinned:
            self.pinned.add(id(item))
        if id(item) not in self.found:
            self.found[id(item)], self.names[id(item)] = item, name
            self._unvisited.append(item)

    def _watch(self, owner: Any, key: Any, name: str, is_attribute: bool = False) -> None:
        value = getattr(owner, key, ABSENT) if is_attribute else owner.get(key, ABSENT)
        self.places.append(Place(owner, key, value, is_attribute, name))
        self._follow(value, name)

    def _visit(self, item: Any) -> None:
        kind, name = type(item), self.names[id(item)]
        if isinstance(item, CONTAINERS):
            self._visit_container(item, name)
        if isinstance(item, io.IOBase) or kind in (tuple, partial, object, *CONTAINERS):
            return
        if isinstance(item, Tensor):
            self.tensors.append(item)
            self._watch(item, "requires_grad", name, is_attribute=True)
            self._unwatched.append((item, {"name"}))
        elif isinstance(item, FunctionType):
            self._visit_function(item)
        elif isinstance(item, ModuleType):
            if not is_ours(item):
                self._unwatched.append((item, set(vars(item))))
        elif isinstance(item, type):
            self._visit_class(item)
            for base in filter(self.is_users, item.__mro__):  # the code may make an instance
                self._watch_attributes(base, CONSTRUCTORS & set(vars(base)))
        elif _is_data(item):
            self.data.append(item)
            if kind is np.ndarray and item.dtype == object:
                self._follow(tuple(item.flat), name, pinned=True)
        elif isinstance(item, UNWATCHABLE) and (
            isinstance(item, threading.local) or not self.is_users(kind)
        ):
            raise RecordingError(
                f"jit cannot tell when `{name}`, a {kind.__name__}, changes: "
                "take the value from it outside the function, and pass that as an argument"
            )
        else:
            self._visit_object(item, name)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        for name, cell in cells.items():
            if gc.get_referents(cell):  # or else it is not set yet
                self._watch(cell, "cell_contents", name, is_attribute=True)
        if is_ours(function):
            self._adopt(x for cell in cells.values() for x in gc.get_referents(cell))
        if not self.is_users(function):
            return
        names, home = names_in(code), function.__globals__
        self.named |= names.all | (CONSTRUCTORS if names.all & {"type", "replace"} else set())
        self._read |= names.values
        self._unwatched.append((function, set(vars(function))))
        for key in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._watch(function, key, f"a default of {function.__name__}", is_attribute=True)
        everything = home if names.globals & ANY_GLOBAL else ()
        for name in names.globals | {x for x in everything if x[:2] != "__"}:
            self._watch(home, name, name)
        for name in names.modules:  # imported inside the function, perhaps from its own package
            for module in (name, name.partition(".")[0], f"{home.get('__package__')}.{name}"):
                self._follow(sys.modules.get(module), name)

    def _visit_class(self, kind: type) -> None:
        if any(map(is_ours, kind.__mro__[1:])) and not is_ours(kind):  # a user's Module, say
            self._own_packages.add(installed_package(kind))
        # Python, and the code of a base class, call methods that the user's code never names.
        inherited = {x for base in kind.__mro__ if not self.is_users(base) for x in vars(base)}
        for base in kind.__mro__:
            if base not in self._classes and self.is_users(base):
                self._classes.add(base)
                special = {k for k, x in vars(base).items() if k[:2] == "__" and callable(x)}
                called = {k for k in inherited | our_names(kind) if k[:2] != "__"} | special
                called -= {*CONSTRUCTORS, "__repr__", "__annotate_func__"}
                self.namespaces.append(vars(base))
                self._unwatched.append((base, set(vars(base)) - called))
                self._watch_attributes(base, set(vars(base)) & called)

    def _visit_container(self, container: Any, name: str) -> None:
        self.containers.append(container)
        can_swap, is_mapping = isinstance(container, (list, dict)), isinstance(container, Mapping)
        for key, value in container.items() if is_mapping else enumerate(container):
            if can_swap and isinstance(value, (np.ndarray, tuple, partial)):
                self.places.append(Place(container, key, value, False, f"{name}[{key!r}]"))
            self._follow(value, name, pinned=not can_swap)
            self._follow(key, name)

    def _visit_object(self, item: Any, name: str) -> None:
        kind: Any = type(item)
        own = _namespace(item)
        self._visit_class(kind)
        used = {key for key, x in own.items() if isinstance(x, FunctionType)}
        if is_ours(kind) and "__wrapped__" in own:  # of another jitted function, only that counts
            self._adopt([item.__wrapped__])
            return self._watch_attributes(item, {"__wrapped__"})
        if our_names(kind):
            used.update(attributes_we_use(item))
        elif is_written_in_c(kind) and not isinstance(item, CONTAINERS):
            # A bound method, a property, a dict's view or the like: all it holds may be used.
            self._follow(tuple(x for x in gc.get_referents(item) if x is not own), name, True)
            if isinstance(item, (operator.attrgetter, operator.methodcaller)):
                self.named.add("getattr")
        if self.is_users(kind):
            self.places.append(Place(item, "__class__", item.__class__, True, name))
        if kind.__dictoffset__:
            self.namespaces.append(own)
        members = [x for base in filter(self.is_users, kind.__mro__) for x in vars(base).values()]
        slots = [x.__name__ for x in members if isinstance(x, MemberDescriptorType)]
        self._watch_attributes(item, used)
        self._unwatched.append((item, {*own, *slots} - used))

    def _watch_named(self) -> None:
        reads_any = not ANY_ATTRIBUTE.isdisjoint(self.named)
        for owner, unwatched in self._unwatched:
            names = unwatched & self.named
            # A counter `self.step` is not what `opt.step()` means.
            names -= {x for x in names - self._read if type(_namespace(owner).get(x)) is int}
            author = owner if isinstance(owner, (type, ModuleType, FunctionType)) else type(owner)
            if reads_any and (
                self.is_users(author) or is_namespace(type(owner)) or is_ours(author)
            ):
                names |= {x for x in unwatched if x[:2] != "__" and x != "_abc_impl"}
            unwatched -= names
            self._watch_attributes(owner, names)

    def _watch_attributes(self, owner: Any, names: set[str]) -> None:
        own = _namespace(owner)
        for name in sorted(names):
            self._watch(*((own, name, name) if name in own else (owner, name, name, True)))
            if name in own and isinstance(owner, type):
                self._follow(own[name], name, pinned=True)


def can_rebuild(item: Any) -> bool:
    return type(item) in (tuple, partial) or hasattr(item, "_make")


def _namespace(item: Any) -> Any:
    return vars(item) if type(item).__dictoffset__ else {}


def _is_data(item: Any) -> bool:
    """Is it an array, a random generator, or another library's table or matrix?"""
    generators = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
    return isinstance(item, (bytearray, *generators)) or any(
        installed_package(base) and not is_ours(base)
        for base in type(item).__mro__
        if vars(base).keys() & {"__array__", "toarray", "tobytes"}
    )
