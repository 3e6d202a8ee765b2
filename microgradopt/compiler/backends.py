"""Turning a program into something to call: NumPy source, or machine code."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np

from ..engine.ops import Array
from ..engine.tracing.program import Program
from .source import Source

# Takes the arguments and the state, updates the state in place, and returns new result arrays.
Executable = Callable[[list[Array], list[Array]], list[Array]]


@cache
def has_llvmlite() -> bool:
    try:
        return find_spec("llvmlite") is not None
    except ImportError:
        return False


def choose_backend(backend: str | None) -> str:
    if backend is None:
        return "native" if has_llvmlite() else "numpy"
    if backend not in ("numpy", "native"):
        raise ValueError(f"backend must be 'numpy' or 'native', not {backend!r}")
    if backend == "native" and not has_llvmlite():
        raise ImportError("the native back end needs llvmlite: install the extra `fast`")
    return backend


def build(program: Program, backend: str) -> Executable:
    if backend == "native":
        from .native import NativeExecutable  # only now, since llvmlite is slow to import

        return NativeExecutable(program)

    source = Source(program, "program")
    exec(compile(source.code, "<microgradopt.jit>", "exec"), source.namespace)
    function = np.errstate(all="ignore")(source.namespace[source.name])
    return lambda arguments, state: function(*arguments, *state)
