"""Time the library against its peers, and print Markdown tables. Run nothing else meanwhile."""

import argparse
import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from harness import SUMMARY

PARTS = {  # the module and the function
    "fit": ("steps", "fit"),
    "jit": ("steps", "jit"),
    "eager": ("steps", "eager"),
    "jobs": ("jobs", "main"),
    "second-order": ("second_order", "main"),
    "numpy": ("steps", "numpy"),
    "startup": ("startup", "main"),
    "features": ("features", "main"),
    "estimators": ("estimators", "main"),
    "growth": ("growth", "main"),
}
# What holds each library to AVX2, as on most laptops. They read these when they are imported.
# JAX's matrix products come from YNNPACK, which has no such switch and uses AVX-512 if it can.
AVX2 = {
    "MICROGRADOPT_VECTOR_BITS": "256",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
LIBRARIES = ["numpy", "llvmlite", "jax", "optax", "torch", "scipy", "scikit-learn"]


def run_part(name, environment):
    """In its own process: once a peer is imported, every garbage collection takes longer."""
    module, function = PARTS[name]
    command = [sys.executable, "-u", "-c", f"import {module}; {module}.{function}()"]
    options = {"cwd": Path(__file__).parent, "env": environment, "encoding": "utf-8"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as process:
        yield from process.stdout
    if process.returncode:
        sys.exit(f"the part {name!r} failed")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes and the data")
    parser.add_argument("--widest", action="store_true", help="do not hold vectors to 256 bits")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part {', '.join(unknown)}: choose from {', '.join(PARTS)}")

    is_held = not options.widest and platform.machine().lower() in ("x86_64", "amd64")
    environment = {**os.environ, "BENCHMARK_SEED": str(options.seed), "PYTHONUTF8": "1"}
    environment |= AVX2 if is_held else {}
    vectors = "held to 256 bits" if is_held else "as wide as the processor's"
    print(f"Seed {options.seed}; vectors {vectors}; {os.cpu_count()} cores.")
    print(
        f"Python {platform.python_version()}", *(f"{x} {version(x)}" for x in LIBRARIES), sep=", "
    )
    summary = []
    for name in options.parts or PARTS:
        for line in run_part(name, environment):
            if line.startswith(SUMMARY):
                summary.append(line.removeprefix(SUMMARY))
            else:
                print(line, end="", flush=True)
    if summary:
        print("\n### Summary\n\n| what | geometric mean | worst row |\n| --- | ---: | --- |")
        print(*summary, sep="", end="")


if __name__ == "__main__":
    main()
