"""Time and memory when the job is ten times as large. Linear growth is a factor of 10."""

import tracemalloc

import numpy as np
from harness import seconds

import microgradopt as mg


def training(rows=2000, width=32, epochs=10):
    X, y = mg.datasets.moons(rows)
    return lambda: mg.fit(mg.nn.MLP([2, width, 32, 2], seed=0), X, y, epochs=epochs)


def chain(length):
    """Ops in no repeating order, so that each stretch of them needs a kernel of its own."""
    steps = [np.tanh, np.abs, lambda x: x * 1.01, lambda x: x + 0.1, lambda x: x - 0.2]
    order = np.random.default_rng().integers(len(steps), size=length).tolist()

    def f(x):
        for which in order:
            x = steps[which](x)
        return x.sum()

    return f


def backward(length):
    return lambda: chain(length)(mg.Tensor(np.ones(8), requires_grad=True)).backward()


def compiling(length, backend):
    return lambda: mg.jit(chain(length), backend=backend)(np.ones(8))


JOBS = {
    "`fit`: rows, from 20,000": lambda k: training(rows=20_000 * k, epochs=3),
    "`fit`: weights, from 10,000": lambda k: training(width=300 * k),
    "`fit`: epochs, from 300": lambda k: training(epochs=300 * k),
    "`backward`: depth, from 10,000 ops": lambda k: backward(10_000 * k),
    "compiling, native: from 1,000 ops": lambda k: compiling(1000 * k, "native"),
    "compiling, NumPy: from 1,000 ops": lambda k: compiling(1000 * k, "numpy"),
}


def peak_bytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    print("\n### Ten times the job\n")
    print("| what grows | time, small | time, large | factor | memory factor |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for label, job in JOBS.items():
        small, large = job(1), job(10)
        small()
        short, long = (min(seconds(work) for _ in range(2)) for work in (small, large))
        memory = peak_bytes(large) / peak_bytes(small)
        print(
            f"| {label} | {short:.3f} s | {long:.3f} s | {long / short:.1f} | {memory:.1f} |",
            flush=True,
        )
