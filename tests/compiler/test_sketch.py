"""A large batch is recorded on a few rows, and the program is the same."""

import tracemalloc

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn


def data(rows):
    X = np.random.default_rng(0).normal(size=(rows, 3))
    return X, X[:, 0] * X[:, 1]


@pytest.mark.parametrize("optimizer", ["adam", "lbfgs", "lm"])
@pytest.mark.parametrize(("rows", "width"), [(1500, 2), (1100, 1100), (5, 1200)])
def test_training_is_as_in_eager_code(optimizer, rows, width):
    if optimizer == "lm" and width > 2:
        width = 4

    def losses(jit):
        layers = [
            nn.Linear(3, width, bias=False, seed=0),
            nn.BatchNorm(width),
            nn.GELU(),
            nn.Dropout(0.1, seed=0),
        ]
        model = nn.Sequential(*layers, nn.Linear(width, 1, seed=1))
        options = {"epochs": 3, "batch_size": None, "sample_weight": 1.0 + np.arange(rows) % 3}
        return mg.fit(model, *data(rows), optimizer=optimizer, jit=jit, warn=False, **options).loss

    np.testing.assert_allclose(losses(True), losses(False), rtol=1e-7)


def test_memory_does_not_grow_with_the_batch():
    (X, y), model = data(100_000), nn.MLP([3, 100, 1], seed=0)
    tracemalloc.start()
    try:
        mg.fit(model, X, y, epochs=1, batch_size=None, warn=False)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < len(X) * 100 * 8 / 2  # half of one layer's activations
