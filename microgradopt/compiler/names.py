"""What a piece of code names, and whose code it is: ours, an installed package's, or the user's."""

import inspect
import linecache
import os
import re
import sys
import sysconfig
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

OURS, STANDARD, USERS = "this library", "the standard library, or C", "the user"


@lru_cache(256)
def names_in(code: CodeType) -> tuple[set[str], set[str]]:
    """All the names in some code, and those of them that may be globals or modules.

    `co_names` does not tell `model.train()` from a global `train`, which would bring in all that
    it reads. A name is left out only if the source has it, and always after a dot.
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
def our_names(kind: type) -> set[str]:
    """The attributes that this library's part of a class defines or uses: `forward`, say."""
    members = [x for base in kind.__mro__ if author(base) == OURS for x in vars(base).items()]
    names = {name for name, _ in members}
    for _, member in members:
        if isinstance(function := inspect.unwrap(getattr(member, "fget", member)), FunctionType):
            names.update(*[x.co_names for x in _parts(function.__code__)])
    return names


def author(definition: type | FunctionType | ModuleType) -> str:
    """OURS, STANDARD, USERS or an installed package. It goes by where the file is, not by name."""
    if isinstance(definition, type):
        return _author_of_class(definition)
    # `functools.wraps` cannot disguise a function's globals.
    home = definition.__globals__ if isinstance(definition, FunctionType) else vars(definition)
    if getattr(home.get("__spec__"), "origin", None) in ("built-in", "frozen"):
        return STANDARD
    return _author_of_file(home.get("__file__") or "")


@lru_cache(256)
def _author_of_class(kind: type) -> str:
    if is_written_in_c(kind):
        return STANDARD
    module: Any = sys.modules.get(kind.__module__)
    # A class that `type` or `make_dataclass` made names a module that has never heard of it.
    return author(module) if hasattr(module, kind.__qualname__.partition(".")[0]) else USERS


@cache
def _author_of_file(path: str) -> str:
    if path.startswith(f"{Path(__file__).parents[1]}{os.sep}"):
        return OURS
    if found := re.search(r".*(?:site|dist)-packages[/\\]([^/\\]+)", path):
        return found[1]
    folders = {os.path.dirname(np.__file__): "numpy", sysconfig.get_path("stdlib"): STANDARD}
    return next((x for folder, x in folders.items() if path.startswith(folder + os.sep)), USERS)


def is_written_in_c(kind: type) -> bool:
    return bool(kind.__flags__ & 1 << 8)  # Py_TPFLAGS_IMMUTABLETYPE
