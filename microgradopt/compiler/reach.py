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
from types import FunctionType, MemberDescriptorType, ModuleType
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

# Code that names one of these can use an attribute or a global that it does not name.
ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "eval", "__dict__", "__getattribute__"}
ANY_ATTRIBUTE |= {"attrgetter", "methodcaller", "asdict", "astuple", "setattr", "delattr"}
CONSTRUCTORS = {"__init__", "__post_init__"}
ANY_GLOBAL = {"globals", "eval", "exec"}
PLAIN = (int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, np.ufunc)
UNWATCHABLE = (Iterator, ContextVar, threading.local, weakref.ref, *weakref.ProxyTypes)
GENERATORS: Any = (random.Random, np.random.RandomState, np.random.BitGenerator)
# Code with these names may test a stand-in's type, or leave the thread that is recorded.
KINDS = {"ndarray", "Tensor", "float", "int", "float32", "float64", "int64"}
THREADS = {"Thread", "ThreadPool", "ThreadPoolExecutor", "delayed"}
OTHER_THREAD = "may hand work to another thread, where it would not be recorded"
ABSENT = object()


class Place(NamedTuple):
    """An item of a list or a dict, or else an attribute; and what it held when it was found."""

    owner: Any
    key: Any
    items: Any  # the list or the mapping that has the key, such as `vars(owner)`, if there is one
    name: str
    value: Any = ABSENT

    @property
    def address(self) -> tuple[int, Any]:
        return id(self.owner), self.key

    def get(self) -> Any:
        if self.items is None:
            return getattr(self.owner, self.key, ABSENT)
        if isinstance(self.items, list):
            return self.items[self.key] if self.key < len(self.items) else ABSENT
        return self.items.get(self.key, ABSENT)

    def set(self, value: Any) -> None:
        if self.items is None or isinstance(self.owner, type):
            base: Any = type if isinstance(self.owner, type) else object  # even if it is frozen
            target, put, remove = self.owner, base.__setattr__, base.__delattr__
        else:
            target, put, remove = self.items, operator.setitem, operator.delitem
        if value is ABSENT:
            remove(target, self.key)
        else:
            put(target, self.key, value)


class Reach:
    """The places that these objects can read, and what was in them."""

    def __init__(self, *roots: Any) -> None:
        self.found: dict[int, Any] = {}  # by id
        self.names: dict[int, str] = {}  # under which each was found, for messages
        self.tensors: list[Tensor] = []
        self.places: dict[tuple[int, Any], Place] = {}  # by address
        self.containers: list[Any] = []  # of which any item may be read
        self.namespaces: list[Any] = []  # objects and classes in which a new name would matter
        self.data: list[Any] = []  # arrays, tables and random generators: their contents matter
        self.pinned: set[int] = set()  # what is held where no other thing could be put
        self.doubts: list[str] = []  # what the code may do that a recording would miss
        self._named: set[str] = set()  # by the user's code that has been found so far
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

    def _watch(self, owner: Any, key: Any, items: Any, name: str) -> None:
        value = Place(owner, key, items, name).get()
        place = Place(owner, key, items, name, value)
        self.places[place.address] = place
        self._follow(value, name, pinned=isinstance(owner, type))

    def _visit(self, item: Any) -> None:
        kind, name = type(item), self.names[id(item)]
        if isinstance(item, CONTAINERS):
            self._visit_container(item, name)
        if isinstance(item, io.IOBase) or kind in (tuple, partial, object, *CONTAINERS):
            return
        if isinstance(item, Tensor):
            self.tensors.append(item)
            self._watch(item, "requires_grad", None, name)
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
        elif hasattr(kind, "map") and (hasattr(kind, "submit") or hasattr(kind, "imap")):  # a pool
            self.doubts.append(OTHER_THREAD)
        elif isinstance(item, np.random.Generator):
            self._follow(item.bit_generator, name)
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
                self._watch(cell, "cell_contents", None, name)
        if is_ours(function):
            self._adopt(x for cell in cells.values() for x in gc.get_referents(cell))
        if {"dispatch", "registry"} <= vars(function).keys():
            self.doubts.append("may choose by an array's type in singledispatch: use isinstance")
        if not self.is_users(function):
            return
        (names, bare), home = names_in(code), function.__globals__
        self._named |= names | (CONSTRUCTORS if names & {"type", "replace"} else set())
        if "isscalar" in names or (names & {"__class__", "case"} and names & KINDS):
            self.doubts.append(f"may ask for an array's type in `{code.co_name}`: use isinstance")
        if names & THREADS:
            self.doubts.append(OTHER_THREAD)
        self._unwatched.append((function, set(vars(function))))
        for key in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._watch(function, key, None, f"a default of {function.__name__}")
        for name in bare | ({x for x in home if x[:2] != "__"} if bare & ANY_GLOBAL else set()):
            self._watch(home, name, home, name)
        for name in bare:  # it may be imported inside the function, even from its own package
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
                self.namespaces.append(base)
                self._unwatched.append((base, set(vars(base)) - called))
                self._watch_attributes(base, set(vars(base)) & called)

    def _visit_container(self, container: Any, name: str) -> None:
        self.containers.append(container)
        can_swap, is_mapping = isinstance(container, (list, dict)), isinstance(container, Mapping)
        for key, value in container.items() if is_mapping else enumerate(container):
            if can_swap and isinstance(value, (np.ndarray, tuple, partial)):
                self.places[id(container), key] = Place(container, key, container, name, value)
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
                self._named.add("getattr")
        if self.is_users(kind):
            place = Place(item, "__class__", None, name, item.__class__)
            self.places[place.address] = place
        if kind.__dictoffset__:
            self.namespaces.append(item)
        members = [x for base in filter(self.is_users, kind.__mro__) for x in vars(base).values()]
        slots = [x.__name__ for x in members if isinstance(x, MemberDescriptorType)]
        self._watch_attributes(item, used)
        self._unwatched.append((item, {*own, *slots} - used))

    def _watch_named(self) -> None:
        reads_any = not ANY_ATTRIBUTE.isdisjoint(self._named)
        for owner, unwatched in self._unwatched:
            names = unwatched & self._named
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
            self._watch(owner, name, own if name in own else None, name)


def can_rebuild(item: Any) -> bool:
    return type(item) in (tuple, partial) or hasattr(item, "_make")


def _namespace(item: Any) -> Any:
    return vars(item) if type(item).__dictoffset__ else {}


def _is_data(item: Any) -> bool:
    """Is it an array, a random generator, or another library's table or matrix?"""
    return isinstance(item, (bytearray, *GENERATORS)) or any(
        installed_package(base) and not is_ours(base)
        for base in type(item).__mro__
        if vars(base).keys() & {"__array__", "toarray", "tobytes"}
    )
