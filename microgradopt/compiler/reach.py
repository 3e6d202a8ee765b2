"""Finding all that a function can read, without running it.

The search follows closures, globals and containers. Of an object it follows only the attributes
that the code names, so that a log kept in a model causes no new recording. It does not enter the
code of installed libraries.
"""

import gc
import io
import operator
import random
import sys
import threading
import weakref
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor
from ..engine.tracing.recording import RecordingError
from .names import OURS, STANDARD, USERS, author, is_written_in_c, names_in, our_names

PLAIN = (int, float, complex, str, bytes, range, type(None), np.generic, np.dtype, np.ufunc)
CONTAINERS = (list, dict, set, deque, UserDict, UserList, ChainMap, MappingProxyType)
GENERATORS: Any = (random.Random, np.random.RandomState, np.random.BitGenerator)
UNWATCHABLE = (Iterator, ContextVar, weakref.ref, *weakref.ProxyTypes)
# Code that names one of these can use an attribute or a global that it does not name.
ANY_ATTRIBUTE = {"getattr", "hasattr", "vars", "eval", "__dict__", "__getattribute__"}
ANY_ATTRIBUTE |= {"attrgetter", "methodcaller", "asdict", "astuple", "setattr", "delattr"}
ANY_GLOBAL = {"globals", "eval", "exec"}
SEARCHES = {"parameters", "named_parameters", "named_tensors", "named_modules"}
CONSTRUCTORS = {"__init__", "__post_init__"}
# Code with these names may test a stand-in's type, or leave the thread that is recorded.
KINDS = {"ndarray", "Tensor", "float", "int", "float32", "float64", "int64"}
THREADS = {"Thread", "ThreadPool", "ThreadPoolExecutor", "delayed"}
OTHER_THREAD = "may hand work to another thread, where it would not be recorded"
ABSENT = object()


class Place:
    """An item of a list or a dict, or else an attribute; and the `value` that was found there."""

    def __init__(self, owner: Any, key: Any, name: str, items: Any = None) -> None:
        """`items` is the list or the mapping that has the key, such as `vars(owner)`."""
        self.owner, self.key, self.name, self.items = owner, key, name, items
        self.value = self.get()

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
    """The objects that can be reached from the roots, and the places that hold them."""

    def __init__(self, *roots: Any) -> None:
        self.roots = roots
        self.objects: list[Any] = []
        self.plain: list[Any] = []  # numbers and the like, which hold nothing and never change
        self.positions: dict[int, int] = {}  # among the objects, by id
        self.names: dict[int, str] = {}  # under which each was found, for messages
        self.trail: list[Any] = []  # the keys and positions that the search met: what holds what
        self.places: dict[tuple[int, Any], Place] = {}  # by the owner's id and the key
        self.tensors: list[Tensor] = []
        self.containers: list[Any] = []  # of which any item may be read
        self.namespaces: dict[int, Any] = {}  # objects of any kind in which a new name matters
        self.data: list[Any] = []  # arrays, tables and random generators: their contents matter
        self.pinned: set[int] = set()  # what is held where no stand-in could be put
        self.doubts: list[str] = []  # what the code may do that a recording would miss
        self._users = {USERS}  # and those packages of the user's that are installed
        self._named: set[str] = set()  # by the user's code that has been found so far
        self._unwatched: list[tuple[Any, set[str]]] = []  # objects, with their other attributes
        self._unvisited: list[Any] = []

        self._adopt(roots)
        self._follow(roots, "an argument")
        while self._unvisited:
            self._visit(self._unvisited.pop())
            if self._named and not self._unvisited:  # the code found since may name more attributes
                self._watch_named()

    def sees_into(self, item: Any) -> bool:
        """Is it ours, the user's, or a bare holder of attributes, as a SimpleNamespace is?"""
        kind = type(item)
        if isinstance(item, (type, ModuleType, FunctionType)):
            return author(item) in (OURS, *self._users)
        if author(kind) in (OURS, *self._users):
            return True
        return bool(kind.__dictoffset__) and all(x[0] == "_" and x != "__call__" for x in dir(kind))

    def _adopt(self, items: Iterable[Any]) -> None:
        """A function that is handed to this library is the user's own, wherever its file is."""
        for item in items:
            item = getattr(item, "__func__", item.func if isinstance(item, partial) else item)
            if isinstance(item, FunctionType):
                self._users |= {author(item)} - {OURS, STANDARD, "numpy"}

    def _follow(self, item: Any, name: str, pinned: bool = False) -> None:
        if isinstance(item, PLAIN) and is_written_in_c(type(item)) and type(item) is not np.void:
            self.plain.append(item)
            return self.trail.append(None)
        if id(item) not in self.positions:
            self.positions[id(item)], self.names[id(item)] = len(self.objects), name
            self.objects.append(item)
            self._unvisited.append(item)
        self.trail.append(self.positions[id(item)])
        if pinned:
            self.pinned.add(id(item))
        if isinstance(item, (tuple, partial)):
            for part in item if isinstance(item, tuple) else (item.func, item.args, item.keywords):
                self._follow(part, name, pinned or not can_rebuild(item))

    def _watch(self, owner: Any, keys: Iterable[str], name: str | None = None) -> None:
        """The keys name attributes or, if the owner is a plain dict, global variables."""
        own = owner if type(owner) is dict else _namespace(owner)
        for key in keys:
            place = Place(owner, key, name or key, own if own is owner or key in own else None)
            self.places[id(owner), key] = place
            self.trail.append(key)
            self._follow(place.value, place.name, pinned=isinstance(owner, type))

    def _watch_named(self) -> None:
        reads_any = not ANY_ATTRIBUTE.isdisjoint(self._named)
        for owner, unwatched in self._unwatched:
            keys = unwatched & self._named
            if reads_any and self.sees_into(owner):
                keys |= {x for x in unwatched if x[:2] != "__" and x != "_abc_impl"}
            elif self._named & SEARCHES and our_names(owner.__class__):  # a parameter may go here
                keys |= unwatched & {k for k, x in _namespace(owner).items() if _is_vacant(x)}
            unwatched -= keys
            self._watch(owner, keys)

    def _visit(self, item: Any) -> None:
        kind, name = type(item), self.names[id(item)]
        self.trail.append(kind)
        if isinstance(item, Tensor):
            self.tensors.append(item)
            self.places[id(item), "requires_grad"] = Place(item, "requires_grad", name)
            self._unwatched.append((item, {"name"}))
        elif kind in CONTAINERS:
            self._visit_container(item, name)
        elif kind is FunctionType:
            self._visit_function(item)
        elif isinstance(item, ModuleType):
            self._unwatched.append((item, set() if author(item) == OURS else set(vars(item))))
        elif isinstance(item, type):
            self._visit_class(item, unused=set())  # the code may make an instance
        elif author(kind) == OURS:
            self._visit_attributes(item)
        elif kind not in (tuple, partial, object) and not isinstance(item, io.IOBase):
            self._visit_object(item, name)

    def _visit_container(self, container: Any, name: str) -> None:
        self.containers.append(container)
        can_swap, is_mapping = isinstance(container, (list, dict)), isinstance(container, Mapping)
        for key, value in container.items() if is_mapping else enumerate(container):
            if can_swap and isinstance(value, (np.ndarray, tuple, partial)):  # for a stand-in
                self.places[id(container), key] = Place(container, key, name, container)
            self._follow(value, name, pinned=not can_swap)
            if is_mapping:
                self._follow(key, name)

    def _visit_function(self, function: FunctionType) -> None:
        code, home = function.__code__, function.__globals__
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            is_for_super = name == "__class__" and "super" in code.co_names  # it makes no instance
            if not is_for_super and (contents := gc.get_referents(cell)):  # it may not be set yet
                self._watch(cell, ["cell_contents"], name)
                self._adopt(contents if author(function) == OURS else ())
        if {"dispatch", "registry"} <= vars(function).keys():
            self.doubts.append("may choose by an array's type in singledispatch: use isinstance")
        if author(function) not in self._users:
            return
        names, bare = names_in(code)
        self._named |= names | (CONSTRUCTORS if names & {"type", "replace"} else set())
        if "isscalar" in names or (names & KINDS and names & {"__class__", "case"}):
            self.doubts.append(f"may ask for an array's type in `{code.co_name}`: use isinstance")
        if names & THREADS:
            self.doubts.append(OTHER_THREAD)
        self.namespaces[id(function)] = function
        self._unwatched.append((function, set(vars(function))))
        parts = [x for x in ("__code__", "__defaults__", "__kwdefaults__") if getattr(function, x)]
        self._watch(function, parts, f"a default of {function.__name__}")
        self._watch(home, bare | {x for x in home if x[:2] != "__"} if bare & ANY_GLOBAL else bare)
        for name in bare:  # it may be imported inside the function, even from its own package
            for module in (name, name.partition(".")[0], f"{home.get('__package__')}.{name}"):
                self._follow(sys.modules.get(module), name)

    def _visit_class(self, kind: type, unused: set[str]) -> None:
        if our_names(kind) and author(kind) != OURS:  # a user's Module, say
            self._users.add(author(kind))
        own = [base for base in kind.__mro__ if author(base) in self._users]
        for base in own:
            # Python, and the code of a base class, call methods that the user's code never names.
            inherited = our_names(kind).union(*[vars(x) for x in kind.__mro__ if x not in own])
            members = vars(base).items()
            called = {k for k, x in members if (callable(x) if k[:2] == "__" else k in inherited)}
            self.namespaces[id(base)] = base
            self._unwatched.append((base, set(vars(base))))
            self._watch(base, called - unused - {"__repr__", "__annotate_func__"})

    def _visit_object(self, item: Any, name: str) -> None:
        kind = type(item)
        is_opaque = isinstance(item, UNWATCHABLE) and author(kind) not in self._users
        if is_opaque or isinstance(item, threading.local):
            raise RecordingError(
                f"jit cannot tell when `{name}`, a {kind.__name__}, changes: "
                "take the value from it outside the function, and pass that as an argument"
            )
        if hasattr(kind, "map") and (hasattr(kind, "submit") or hasattr(kind, "imap")):  # a pool
            return self.doubts.append(OTHER_THREAD)
        if isinstance(item, np.random.Generator):
            return self._follow(item.bit_generator, name)
        if _is_data(item):
            has_objects = kind is np.ndarray and item.dtype == object
            self._follow(tuple(item.flat) if has_objects else None, name, pinned=True)
            return self.data.append(item)

        if isinstance(item, CONTAINERS):
            self._visit_container(item, name)
        elif is_written_in_c(kind):  # a bound method, a property, a view: all it holds may be used
            held = [x for x in gc.get_referents(item) if x is not _namespace(item)]
            self._follow(tuple(held), name, pinned=True)
        if isinstance(item, (operator.attrgetter, operator.methodcaller)):
            self._named.add("getattr")
        self._visit_class(kind, unused=CONSTRUCTORS)
        self._visit_attributes(item)
        if author(kind) in self._users:
            self.places[id(item), "__class__"] = Place(item, "__class__", name)
            members = [x for base in kind.__mro__ for x in vars(base).values()]
            slots = {x.__name__ for x in members if type(x) is MemberDescriptorType}
            self._unwatched.append((item, slots))

    def _visit_attributes(self, item: Any) -> None:
        """Functions may be called by anyone. This library also looks for parameters everywhere."""
        own, ours = _namespace(item), our_names(item.__class__)
        if ours and "__wrapped__" in own:  # of another jitted function, only that counts
            self._adopt([item.__wrapped__])
            return self._watch(item, ["__wrapped__"])
        if type(item).__dictoffset__:
            self.namespaces[id(item)] = item
            for key in ("__class__", "__dict__"):  # either may be replaced whole
                self.places[id(item), key] = Place(item, key, self.names[id(item)])
        used = [k for k, x in own.items() if k in ours or type(x) is FunctionType]
        used += [k for k in own if ours and k not in used and _holds_parameters(own[k], set())]
        self._unwatched.append((item, own.keys() - used))
        self._watch(item, used)


def can_rebuild(item: Any) -> bool:
    """Can one like it be made around a stand-in?"""
    return type(item) in (tuple, partial) or hasattr(item, "_make")


def _namespace(item: Any) -> Any:
    return vars(item) if type(item).__dictoffset__ else {}


def _is_vacant(item: Any) -> bool:
    return item is None or (type(item) in (tuple, *CONTAINERS) and not item)


def _holds_parameters(item: Any, seen: set[int]) -> bool:
    """Is it a parameter or a layer, or a container with one somewhere inside?"""
    if not isinstance(item, (tuple, *CONTAINERS)) or id(item) in seen:
        return item.requires_grad if isinstance(item, Tensor) else bool(our_names(item.__class__))
    seen.add(id(item))
    parts = item.values() if isinstance(item, Mapping) else item
    return any(_holds_parameters(part, seen) for part in parts)


def _is_data(item: Any) -> bool:
    """Is it an array, a random generator, or another library's table or matrix?"""
    return isinstance(item, (np.ndarray, bytearray, *GENERATORS)) or any(
        author(base) not in (OURS, USERS)
        for base in type(item).__mro__
        if vars(base).keys() & {"__array__", "toarray", "tobytes"}
    )
