"""One training step (forward, cross-entropy, backward, Adam), as each library does it best."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from harness import SEED

import microgradopt as mg
from microgradopt import nn, optim

RATE = 1e-3


class Workload(NamedTuple):
    sizes: list[int]
    activation: str
    batch: int
    dtype: type

    def __str__(self):
        layers = "-".join(map(str, self.sizes))
        return f"{layers} {self.activation}, batch {self.batch}, {self.dtype.__name__}"

    def data(self):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(self.batch, self.sizes[0])).astype(self.dtype)
        return X, rng.integers(self.sizes[-1], size=self.batch)

    def model(self):
        return nn.MLP(self.sizes, self.activation, seed=0, dtype=self.dtype)

    def weights(self):
        return [p.data for p in self.model().parameters()]

    def steps(self):
        """Enough for a tenth of a second or more in JAX."""
        work = self.batch * sum(a * b for a, b in pairwise(self.sizes))
        return max(1000, int(1e9 / (work + 2e4)))


def both_dtypes(*nets):
    return [Workload(*net, dtype) for net in nets for dtype in (np.float64, np.float32)]


WORKLOADS = both_dtypes(
    ([2, 4, 2], "tanh", 4),
    ([2, 16, 16, 2], "relu", 100),
    ([2, 32, 32, 3], "tanh", 300),
    ([64, 64, 10], "relu", 32),
    ([784, 128, 10], "relu", 128),
)


def drawn_workloads():
    """Five nets from tiny to large, whose shapes come from the seed."""
    rng = np.random.default_rng(SEED)

    def near(size):
        return round(size * rng.uniform(2 / 3, 3 / 2))

    nets = []
    for inputs, width, batch in [
        (3, 6, 5),
        (6, 20, 50),
        (12, 30, 200),
        (40, 80, 30),
        (200, 180, 250),
    ]:
        hidden = [near(width) for _ in range(rng.integers(1, 4))]
        sizes = [near(inputs), *hidden, int(rng.integers(2, 12))]
        nets.append((sizes, str(rng.choice(["relu", "tanh"])), near(batch)))
    return both_dtypes(*nets)


def our_fit(workload, backend=None):
    X, y = workload.data()
    options = {
        "lr": RATE,
        "epochs": workload.steps(),
        "batch_size": None,
        "backend": backend,
        "warn": False,
    }
    return lambda **changes: mg.fit(workload.model(), X, y, **options | changes)


def our_step(workload, wrap=lambda step: step):
    model, (X, y) = workload.model(), workload.data()
    adam = optim.Adam(model.parameters(), RATE)
    step = wrap(lambda X, y: adam.step(lambda: nn.cross_entropy(model(X), y)))
    return lambda: step(X, y)


def torch_step(workload):
    import torch

    layers = []
    for a, b in pairwise(workload.sizes):
        layers += [
            torch.nn.Linear(a, b),
            {"relu": torch.nn.ReLU, "tanh": torch.nn.Tanh}[workload.activation](),
        ]
    X, y = map(torch.from_numpy, workload.data())
    model = torch.nn.Sequential(*layers[:-1]).to(X.dtype)
    for p, start in zip(model.parameters(), workload.weights()):
        p.data = torch.from_numpy(start.T.copy())
    adam = torch.optim.Adam(model.parameters(), RATE)

    def step():
        adam.zero_grad()
        torch.nn.functional.cross_entropy(model(X), y).backward()
        adam.step()

    return step


def jax_parts(workload):
    """JAX, the net as a function, a step, and the state before the first step."""
    import jax
    import optax

    jax.config.update("jax_enable_x64", True)
    activation = {"relu": jax.nn.relu, "tanh": jax.numpy.tanh}[workload.activation]
    adam = optax.adam(RATE)

    def forward(weights, X):
        for w, b in zip(weights[:-2:2], weights[1:-2:2]):
            X = activation(X @ w + b)
        return X @ weights[-2] + weights[-1]

    def loss(weights, X, y):
        return optax.softmax_cross_entropy_with_integer_labels(forward(weights, X), y).mean()

    def step(state, X, y):
        weights, moments = state
        value, gradients = jax.value_and_grad(loss)(weights, X, y)
        updates, moments = adam.update(gradients, moments)
        return (optax.apply_updates(weights, updates), moments), value

    weights = jax.device_put(workload.weights())
    return jax, forward, step, (weights, adam.init(weights))


def jax_step(workload, calls=1):
    """`calls` steps, and one wait for them all, since JAX runs ahead of its results."""
    jax, _, step, state = jax_parts(workload)
    X, y = jax.device_put(workload.data())
    step = jax.jit(step, donate_argnums=0)

    def run():
        nonlocal state
        for _ in range(calls):
            state, loss = step(state, X, y)
        loss.block_until_ready()

    return run


def jax_scan(workload, steps):
    jax, _, step, start = jax_parts(workload)
    X, y = jax.device_put(workload.data())

    @jax.jit
    def train(state, X, y):
        return jax.lax.scan(lambda state, _: step(state, X, y), state, length=steps)

    return lambda: jax.block_until_ready(train(start, X, y))
