"""What a new process costs: imports, compilation, a first trained net, and peak memory."""

import statistics
import subprocess
import sys
from pathlib import Path

from harness import Row, report, seconds

PRELUDE = "import time\nclock = time.perf_counter\n"
OUR_MOONS = """
import microgradopt as mg
X, y = mg.datasets.moons()
assert mg.fit(mg.nn.MLP([2, 16, 16, 2], seed=0), X, y, epochs=500, batch_size=None).score > 0.95
"""
JAX_MOONS = """
import jax, optax, numpy as np
rng = np.random.default_rng(0)
y, angle = np.arange(200) % 2, np.linspace(0, np.pi, 200)
arc = np.column_stack([np.cos(angle), np.sin(angle)])
X = np.where(y[:, None] == 0, arc, [1, 0.5] - arc) + rng.normal(0, 0.1, (200, 2))
shapes = [(2, 16), (16, 16), (16, 2)]
weights = [(rng.normal(0, (2 / a) ** 0.5, (a, b)), np.zeros(b)) for a, b in shapes]
def loss(weights, h=X):
    for w, b in weights:
        logits = h @ w + b
        h = jax.nn.relu(logits)
    return optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
adam = optax.adam(0.01)
def step(state, _):
    value, gradients = jax.value_and_grad(loss)(state[0])
    updates, moments = adam.update(gradients, state[1])
    return (optax.apply_updates(state[0], updates), moments), value
assert jax.jit(lambda w: jax.lax.scan(step, (w, adam.init(w)), length=500)[1][-1])(weights) < 0.1
"""
FIRST_CALL = """
from contenders import *
step = {}
start = clock(); step(); print(clock() - start)
"""
DIGITS = """
import warnings, microgradopt as mg
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier
warnings.simplefilter("ignore")
X, y = load_digits(return_X_y=True)
start = clock(); {}; print(clock() - start)
"""
OUR_DIGITS = (
    "mg.fit(mg.nn.MLP([64, 64, 10], seed=0), X / 16, y, lr=1e-3, epochs={0}, batch_size=32)"
)
SKLEARN_DIGITS = (
    "MLPClassifier([64], batch_size=32, max_iter={0}, n_iter_no_change={0}).fit(X / 16, y)"
)
PEAK_MEMORY = """
from contenders import *
{}
print(next(int(line.split()[1]) for line in open("/proc/self/status") if "VmHWM" in line) / 1024)
"""


def python(program):
    command = [sys.executable, "-c", PRELUDE + program]
    folder = Path(__file__).parent
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def whole_process(program):
    return seconds(lambda: python(program))


def printed(program):
    return float(python(program))


def compare(measure, label, ours, peer, theirs, unit="s", rounds=3):
    pairs = [(measure(ours), measure(theirs)) for _ in range(rounds)]
    our_figure, their_figure = map(statistics.median, zip(*pairs))
    return Row(label, our_figure, peer, their_figure, unit)


def rows():
    importing = "start = clock(); import {}; print(clock() - start)".format
    for label in ("numpy, microgradopt", "microgradopt.nn, microgradopt.optim"):
        ours, numpy = importing(label), importing("numpy")
        yield compare(printed, f"`import {label}`", ours, "NumPy", numpy, rounds=9)
    yield compare(whole_process, "start to a trained two-moons net", OUR_MOONS, "JAX", JAX_MOONS)
    ours = FIRST_CALL.format("our_step(WORKLOADS[2], mg.jit)")
    theirs = FIRST_CALL.format("jax_step(WORKLOADS[2])")
    yield compare(printed, "compiling a 2-16-16-2 step", ours, "JAX", theirs)
    for epochs in (30, 100):
        ours, theirs = (DIGITS.format(fit.format(epochs)) for fit in (OUR_DIGITS, SKLEARN_DIGITS))
        label = f"digits, 64-64-10, {epochs} epochs, compile included"
        yield compare(printed, label, ours, "scikit-learn", theirs)
    if sys.platform == "linux":
        ours = PEAK_MEMORY.format("our_fit(WORKLOADS[8])()")
        theirs = PEAK_MEMORY.format("step = torch_step(WORKLOADS[8]); [step() for _ in range(100)]")
        yield compare(printed, "peak memory, 784-128-10", ours, "PyTorch", theirs, "MB", 1)


def main():
    report("In a new process", rows(), with_mean=False)
