"""Turning a program into something to call: NumPy source, or machine code."""

import re
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from ..engine.tracing.program import Program
from .native import NativeExecutable, NativeProgram
from .source import Source

# Takes the arguments and the state, updates the state in place, and returns new result arrays.
Executable = Callable[[list[np.ndarray], list[np.ndarray]], list[np.ndarray]]
OLDEST_LLVMLITE = (0, 45)


@cache
def why_not_native() -> str | None:
    """What stands in the way of the native back end, if anything does."""
    try:
        from llvmlite import __version__ as version  # quick: this does not load LLVM
    except ImportError:
        return "it is not installed"
    is_recent = tuple(map(int, re.findall(r"\d+", version)[:2])) >= OLDEST_LLVMLITE
    return None if is_recent else f"version {version} is installed"


def choose_backend(backend: str | None) -> str:
    if backend is None:
        return "numpy" if why_not_native() else "native"
    if backend not in ("numpy", "native"):
        raise ValueError(f"backend must be 'numpy' or 'native', not {backend!r}")
    if backend == "native" and why_not_native():
        raise ImportError(
            "the native back end needs llvmlite {}.{} or later, and ".format(*OLDEST_LLVMLITE)
            + f"{why_not_native()}: run `pip install --upgrade llvmlite`, or use backend='numpy'"
        )
    return backend


def compile_program(program: Program, backend: str) -> Callable[[], Executable]:
    """Do the costly work once. The result makes executables, each with memory of its own."""
    if backend == "native":
        return partial(NativeExecutable, NativeProgram(program))

    source = Source(program, "program")
    exec(compile(source.code(), "<microgradopt.jit>", "exec"), source.namespace)
    function = np.errstate(all="ignore")(source.namespace[source.name])
    return lambda: lambda arguments, state: function(*arguments, *state)
