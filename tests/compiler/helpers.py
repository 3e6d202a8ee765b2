"""What the compiler's tests share."""

import numpy as np

import microgradopt as mg
from microgradopt import nn, optim

X, LABELS = mg.datasets.moons(24)


class Trainer:
    def __init__(self, wrap=lambda f: f, dropout=0.0, lr=0.01):
        self.model = nn.MLP([2, 5, 2], "tanh", dropout, seed=0)
        self.opt = optim.Adam(self.model.parameters(), lr=lr)
        self.step = wrap(lambda X, y: self.opt.step(lambda: nn.cross_entropy(self.model(X), y)))


def assert_same_weights(a, b):
    for name, value in a.state_dict().items():
        np.testing.assert_allclose(value, b.state_dict()[name], rtol=1e-9, atol=1e-12)


def assert_follows(jit, f, change, *args):
    """The compiled f gives what f does, before a change that alters the result and after it."""
    compiled, before = jit(f), f(*args)
    for _ in range(3):
        np.testing.assert_allclose(compiled(*args), before)
    change()
    assert not np.array_equal(f(*args), before)
    for _ in range(3):
        np.testing.assert_allclose(compiled(*args), f(*args))
