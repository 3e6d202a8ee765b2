import os
import subprocess
import sys

import numpy as np

import microgradopt as mg

FLOATS = [np.float64, np.float32]
WIDTHS = ["128", "256", "512"]


def native(f):
    return mg.jit(f, backend="native")


def recorded(f, *arguments):
    compiled = native(f)
    compiled(*arguments)
    return compiled.program


def whole_numbers(*shape, dtype=float):
    """Their sums and products are exact, so the order of adding cannot matter."""
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(dtype)


def in_a_new_process(code, **environment):
    """For what could crash or hang. Returns what the code printed."""
    code = "import os, signal, threading, time, numpy as np, microgradopt as mg\n" + code
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", code]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
