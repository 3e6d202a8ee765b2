"""Compiling kernels for the processor at hand, each only once."""

import itertools
import threading
from collections.abc import Iterable
from functools import cache
from typing import Protocol

import llvmlite.binding as llvm

from .ir import Function

# Without these, LLVM would split 512-bit vectors in two on some processors.
ATTRIBUTES = 'attributes #0 = { nounwind "min-legal-vector-width"="512" }'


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
        self.addresses: dict[Kernel, int] = {}

    def compile(self, kernels: Iterable[Kernel]) -> None:
        """Add to `addresses` those of the kernels that it lacks."""
        with self._lock:
            new = dict.fromkeys(kernel for kernel in kernels if kernel not in self.addresses)
            names = {kernel: f"kernel{next(self._numbers)}" for kernel in new}
            if not names:
                return
            self._engine.add_module(llvm.parse_assembly(module_text(names)))
            self._engine.finalize_object()
            for kernel, name in names.items():
                self.addresses[kernel] = self._engine.get_function_address(name)


def module_text(names: dict[Kernel, str]) -> str:
    definitions, declarations = [], set()
    for kernel, name in names.items():
        function = Function()
        kernel.write(function)
        definitions.append(function.text(name))
        declarations |= function.declarations
    return "\n".join([*definitions, *sorted(declarations), ATTRIBUTES])


@cache
def this_machine() -> Machine:
    return Machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())
