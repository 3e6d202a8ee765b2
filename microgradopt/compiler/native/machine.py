"""Compiling kernels for the processor at hand, each only once."""

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Iterable
from functools import cache

from .cores import usable_cores
from .ir import Function, Kernel

# Without this width, LLVM would split 512-bit vectors in two on some processors.
# Never add `optnone` to compile sooner: LLVM 22 then aborts on some conversions of integers.
ATTRIBUTES = 'nounwind "min-legal-vector-width"="512"'
# For each width of vector, how the names of the x86 features that need a wider one begin.
TOO_WIDE = {"128": ("avx", "fma", "f16c", "vaes", "vpclmul"), "256": ("avx512", "avx10"), "512": ()}
MOST_CORES = 32

_compiling = threading.RLock()  # LLVM serves one thread at a time


class Machine:
    def __init__(self, most_bits: str, cores: int) -> None:
        import llvmlite.binding as llvm  # only now, since it is optional and slow to import

        if most_bits not in TOO_WIDE:
            raise ValueError(f"MICROGRADOPT_VECTOR_BITS must be 128, 256 or 512, not {most_bits!r}")
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        has = llvm.get_host_cpu_features()
        has.update({name: False for name in has if name.startswith(TOO_WIDE[most_bits])})
        self.vector_bytes = 64 if has.get("avx512f") else 32 if has.get("avx") else 16
        self.cores = min(cores, MOST_CORES)
        self.addresses: dict[Kernel, int] = {}
        # The kernels are written as they should run, so no optimisation pass is needed.
        target = llvm.Target.from_triple(llvm.get_process_triple())
        processor = llvm.get_host_cpu_name(), has.flatten()
        machines = [target.create_target_machine(*processor, opt, jit=True) for opt in (0, 1)]
        self._engines = [llvm.create_mcjit_compiler(llvm.parse_assembly(""), x) for x in machines]
        self._parse, self._numbers = llvm.parse_assembly, itertools.count()
        self._tuned: set[Kernel] = set()

    def compile(self, kernels: Iterable[Kernel], tuned: bool) -> None:
        """Add these kernels to `addresses`. Tuned code gives the same bits, some times quicker.

        But LLVM takes three times as long to make it.
        """
        with _compiling:
            new = [k for k in kernels if k not in (self._tuned if tuned else self.addresses)]
            names = {kernel: f"kernel{next(self._numbers)}" for kernel in dict.fromkeys(new)}
            if not names:
                return
            engine = self._engines[tuned]
            engine.add_module(self._parse(module_text(names)))
            engine.finalize_object()
            self.addresses.update({k: engine.get_function_address(names[k]) for k in names})
            self._tuned.update(names if tuned else ())

    def callable(self, kernel: Kernel) -> Callable[..., int]:
        """The kernel as a Python function. Other threads run while it does."""
        self.compile([kernel], tuned=False)
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(self.addresses[kernel])


def module_text(names: dict[Kernel, str]) -> str:
    lines, declarations = [], set()
    for kernel, name in names.items():
        function = Function()
        kernel(function)
        parameters = ", ".join(map(str, function.parameters))
        lines += [
            f"define i64 @{name}({parameters}) {ATTRIBUTES} {{",
            *function.lines,
            "ret i64 0 }",
        ]
        declarations |= function.declarations
    return "\n".join([*lines, *sorted(declarations)])


def this_machine() -> Machine:
    """The one machine of this process. It owns the kernels' code, so it must never be replaced."""
    _let_forks_wait()
    with _compiling:
        return _machine()


@cache
def _machine() -> Machine:
    return Machine(os.environ.get("MICROGRADOPT_VECTOR_BITS") or "512", usable_cores())


@cache
def _let_forks_wait() -> None:
    """A child forked in the middle of compiling would inherit LLVM half changed, and locked."""
    acquire, release = _compiling.acquire, _compiling.release
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=acquire, after_in_parent=release, after_in_child=release)
