"""What a piece of code names, read from its bytecode; and whose code it is."""

import dis
import inspect
import sys
import sysconfig
from functools import cache, lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

PACKAGE = __name__.partition(".")[0]
INSTALLED = tuple({sysconfig.get_path(kind) for kind in ("purelib", "platlib")})


class Names(NamedTuple):
    globals: set[str]
    modules: set[str]  # imported within the code
    methods: set[str]  # attributes that are called at once, as in `opt.step()`
    attributes: set[str]  # all other attributes


@lru_cache(256)
def names_in(code: CodeType) -> Names:
    """The names in this code, and in the functions that it defines."""
    names = Names(set(), set(), set(), set())
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            names.globals.add(step.argval)
        elif step.opname == "IMPORT_NAME":
            names.modules.update([step.argval, step.argval.partition(".")[0]])
        elif _loads_method(step):
            names.methods.add(step.argval)
        elif step.opcode in dis.hasname:
            names.attributes.add(step.argval)
        elif isinstance(step.argval, CodeType):
            for outer, inner in zip(names, names_in(step.argval)):
                outer.update(inner)
    return names


def _loads_method(step: dis.Instruction) -> bool:
    """Python 3.11 has an instruction for this; later versions have a flag."""
    return step.opname == "LOAD_METHOD" or (
        step.opname == "LOAD_ATTR" and "NULL|self" in step.argrepr
    )


def our_names(kind: type) -> set[str]:
    """The attributes that this library's part of a class defines or uses: `forward`, say."""
    return set().union(*[_names_of_class(base) for base in kind.__mro__ if _is_our_own(base)])


@cache
def _names_of_class(kind: type) -> set[str]:
    names = set(vars(kind))
    for member in vars(kind).values():
        for function in (member.fget, member.fset) if isinstance(member, property) else [member]:
            if isinstance(function, FunctionType):
                names.update(inspect.unwrap(function).__code__.co_names)
    return names


def package_of(item: Any) -> str:
    if isinstance(item, FunctionType):  # `functools.wraps` may have changed its `__module__`
        module = item.__globals__.get("__name__")
    else:
        module = item.__name__ if isinstance(item, ModuleType) else getattr(item, "__module__", "")
    return (module or "").partition(".")[0]


def _is_our_own(kind: type) -> bool:
    return package_of(kind) == PACKAGE


def is_ours(kind: type) -> bool:
    """Is it one of this library's classes, or derived from one?"""
    return any(map(_is_our_own, kind.__mro__))


def is_library(item: Any, home: str) -> bool:
    """Is it installed code? The package `home` is the user's own, even if it is installed."""
    package = package_of(item)
    if package == PACKAGE or package in sys.stdlib_module_names:
        return True
    path = getattr(sys.modules.get(package), "__file__", None) or ""
    return package != home and path.startswith(INSTALLED)
