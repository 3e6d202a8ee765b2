"""Every benchmark, or only those named: `python run.py fit jit`. Run nothing else meanwhile."""

import platform
import sys
from importlib.metadata import version

import features
import growth
import second_order
import startup
import steps

BENCHMARKS = {
    "fit": steps.fit,
    "odd": steps.odd,
    "jit": steps.jit,
    "eager": steps.eager,
    "numpy": steps.numpy,
    "startup": startup.main,
    "second-order": second_order.main,
    "features": features.main,
    "growth": growth.main,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"no benchmark {', '.join(unknown)}: choose from {', '.join(BENCHMARKS)}")
    libraries = ["numpy", "llvmlite", "jax", "optax", "torch", "scipy", "scikit-learn"]
    print(
        f"Python {platform.python_version()}", *(f"{n} {version(n)}" for n in libraries), sep=", "
    )
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
