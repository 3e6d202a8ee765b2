"""Every benchmark, or only those named: `python run.py fit jit`. Run nothing else meanwhile."""

import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

BENCHMARKS = {  # the module and the function
    "fit": ("steps", "fit"),
    "odd": ("steps", "odd"),
    "jit": ("steps", "jit"),
    "eager": ("steps", "eager"),
    "numpy": ("steps", "numpy"),
    "startup": ("startup", "main"),
    "scalar": ("features", "scalar"),
    "second-order": ("second_order", "main"),
    "features": ("features", "main"),
    "growth": ("growth", "main"),
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}: choose from {', '.join(BENCHMARKS)}")
    if len(sys.argv) == 2:
        module, function = BENCHMARKS[sys.argv[1]]
        getattr(import_module(module), function)()
        sys.exit()
    libraries = ["numpy", "llvmlite", "jax", "optax", "torch", "scipy", "scikit-learn"]
    versions = [f"{name} {version(name)}" for name in libraries]
    print(f"Python {platform.python_version()}", *versions, sep=", ", flush=True)
    # Each in its own process: once a peer is imported, every garbage collection takes longer.
    for name in sys.argv[1:] or BENCHMARKS:
        subprocess.run([sys.executable, __file__, name], check=True)
