"""What a piece of code names, and whose code it is: ours, installed, or the user's."""

import inspect
import linecache
import os
import re
import sys
import sysconfig
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Mapping
from functools import cache, lru_cache
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from ..engine.tensor import Tensor

PACKAGE = __name__.partition(".")[0]
CONTAINERS = (list, dict, set, deque, UserDict, UserList, ChainMap, MappingProxyType)
STANDARD = "the standard library, or C"


def names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """All the names in some code, and those of them that may be globals or modules.

    `p.data` reads no global called `data`, but only the source can show that. Where it is missing
    or out of date, any name may be anything.
    """
    names = {name for part in _parts(code) for name in part.co_names}
    numbers = {line for part in _parts(code) for *_, line in part.co_lines() if line}
    text = "".join(linecache.getline(code.co_filename, line) for line in numbers)
    names.update(re.findall(r"^ *(case) ", text, re.MULTILINE))  # a pattern can test a type
    if "import" in text or not names <= set(re.findall(r"\w+", text)):
        return names, names
    return names, names.intersection(re.findall(r"(?<![.\w])\w+", text))


def _parts(code: CodeType) -> list[CodeType]:
    return [code, *(part for x in code.co_consts if isinstance(x, CodeType) for part in _parts(x))]


@lru_cache(256)
def our_names(kind: type) -> frozenset[str]:
    """The attributes that this library's part of a class defines or uses: `forward`, say."""
    names: set[str] = set()
    for base in filter(is_ours, kind.__mro__):
        names.update(vars(base))
        for member in vars(base).values():
            for function in [member.fget] if isinstance(member, property) else [member]:
                if isinstance(function, FunctionType):
                    names.update(*[x.co_names for x in _parts(inspect.unwrap(function).__code__)])
    return frozenset(names)


def attributes_we_use(item: Any) -> list[str]:
    """This library reads its own attributes, and looks through the others for parameters."""
    ours = our_names(item.__class__)
    return [name for name, x in vars(item).items() if name in ours or _holds_parameters(x)]


def _holds_parameters(item: Any) -> bool:
    """Is it a parameter or a layer, or a container with one somewhere inside?"""
    seen, unvisited = set(), [item]
    while unvisited:
        item = unvisited.pop()
        if isinstance(item, (tuple, *CONTAINERS)):
            if id(item) not in seen:
                seen.add(id(item))
                unvisited += item.values() if isinstance(item, Mapping) else item
        elif item.requires_grad if isinstance(item, Tensor) else our_names(item.__class__):
            return True
    return False


def is_ours(definition: Any) -> bool:
    """Is this class, function or module part of this library?"""
    if isinstance(definition, type):
        return definition.__module__.partition(".")[0] == PACKAGE
    return str(_home(definition).get("__name__")).partition(".")[0] == PACKAGE


def is_namespace(kind: type) -> bool:
    """Do its instances only hold attributes, as a SimpleNamespace does?"""
    has_methods = any(name[0] != "_" or name == "__call__" for name in dir(kind))
    return bool(kind.__dictoffset__) and not has_methods and kind is not ModuleType


def is_written_in_c(kind: type) -> bool:
    return bool(kind.__flags__ & 1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE


def installed_package(definition: type | FunctionType | ModuleType) -> str | None:
    """The installed package that holds this code, going by where its file is.

    It is None for the user's scripts, notebooks and projects, whatever they are called.
    """
    home = _home(definition)
    is_built_in = getattr(home.get("__spec__"), "origin", None) in ("built-in", "frozen")
    if is_built_in or (isinstance(definition, type) and is_written_in_c(definition)):
        return STANDARD
    return _package_at(home.get("__file__") or "")


def _home(definition: Any) -> dict[str, Any]:
    """The globals of the module that defines it. `functools.wraps` cannot disguise those."""
    if isinstance(definition, type):
        module = sys.modules.get(definition.__module__)
        # A class that `type` or `make_dataclass` made names a module that has never heard of it.
        return vars(module) if hasattr(module, definition.__qualname__.partition(".")[0]) else {}
    return definition.__globals__ if isinstance(definition, FunctionType) else vars(definition)


@cache
def _package_at(path: str) -> str | None:
    if found := re.search(r".*(?:site|dist)-packages[/\\]([^/\\]+)", path):
        return found[1]
    elsewhere = {os.path.dirname(np.__file__): "numpy", sysconfig.get_path("stdlib"): STANDARD}
    return next((x for folder, x in elsewhere.items() if path.startswith(folder + os.sep)), None)
