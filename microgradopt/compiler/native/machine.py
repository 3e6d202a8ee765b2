"""Compiling kernels for the processor at hand, each only once."""

import ctypes
import itertools
import threading
from collections.abc import Callable, Collection, Iterable
from functools import cache, cached_property
from typing import Protocol

import llvmlite.binding as llvm

from .ir import Function
from .sharing import HELP, Helper, usable_cores

# Without this width, LLVM would split 512-bit vectors in two on some processors.
ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
HURRIED = " noinline optnone"


class Kernel(Protocol):
    """A hashable description of a kernel, which can write its code."""

    def write(self, function: Function) -> None: ...


class Machine:
    def __init__(self, cpu: str, features: str) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        has = features.split(",")
        self.vector_bytes = 64 if "+avx512f" in has else 32 if "+avx" in has else 16
        # The kernels are written as they should run, so no optimisation pass is needed.
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(cpu, features, opt=1, jit=True)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._hot: set[Kernel] = set()
        self.cores = usable_cores()
        self.addresses: dict[Kernel, int] = {}

    def compile(self, kernels: Iterable[Kernel], hot: Collection[Kernel] = ()) -> None:
        """Add to `addresses` the kernels that it lacks.

        LLVM takes twice as long over those that are `hot`, for code that is some tenths quicker.
        """
        with self._lock:
            new = [k for k in kernels if k not in (self._hot if k in hot else self.addresses)]
            names = {kernel: f"kernel{next(self._numbers)}" for kernel in dict.fromkeys(new)}
            if not names:
                return
            self._engine.add_module(llvm.parse_assembly(module_text(names, hot)))
            self._engine.finalize_object()
            for kernel, name in names.items():
                self.addresses[kernel] = self._engine.get_function_address(name)
            self._hot.update(hot)

    def callable(self, kernel: Kernel) -> Callable[[int], int]:
        """The kernel as a Python function. Other threads run while it does."""
        self.compile([kernel])
        return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(self.addresses[kernel])

    @cached_property
    def helper(self) -> Helper:
        return Helper(self.callable(HELP))


def module_text(names: dict[Kernel, str], hot: Collection[Kernel] = ()) -> str:
    definitions, declarations = [], set()
    for kernel, name in names.items():
        function = Function()
        kernel.write(function)
        definitions.append(function.text(name, ATTRIBUTES + HURRIED * (kernel not in hot)))
        declarations |= function.declarations
    return "\n".join([*definitions, *sorted(declarations)])


@cache
def this_machine() -> Machine:
    return Machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
