"""A fit that ends worse than a constant says so."""

import numpy as np
import pandas as pd
import pytest

import microgradopt as mg
from microgradopt import datasets, nn

X, LABELS = datasets.moons(60)
TABLE = pd.DataFrame({"ratio": X[:, 0], "income": 5e4 + 1e4 * X[:, 1]})


@pytest.mark.parametrize(
    ("outputs", "y", "loss"),
    [
        (2, LABELS, None),
        (1, LABELS, None),
        (1, X[:, 0], None),
        (1, X[:, 0], lambda p, t: np.mean(abs(p.ravel() - t))),
    ],
)
def test_unscaled_columns_are_named(outputs, y, loss):
    with pytest.warns(UserWarning, match="worse than a constant.*'income'") as caught:
        mg.fit(nn.MLP([2, 8, outputs], seed=0), TABLE, y, loss, epochs=5)
    assert "ratio" not in str(caught[0].message) and caught[0].filename == __file__


def test_an_unscaled_target_is_named():
    with pytest.warns(UserWarning, match=r"unscaled: y \("):
        mg.fit(nn.MLP([2, 8, 1], seed=0), X, TABLE.income, epochs=5)


@pytest.mark.filterwarnings("error")
def test_a_fit_that_is_good_by_its_own_loss_says_nothing():
    def poisson(log_rate, counts):
        return np.mean(np.exp(log_rate.ravel()) - counts * log_rate.ravel())

    def whitened(p, t):
        return np.mean((p.ravel() / np.linalg.cholesky(np.ptp(p.data) * np.eye(1))[0] - t) ** 2)

    mg.fit(nn.Linear(2, 1, seed=0), X, X[:, 0], whitened, epochs=1)
    counts = np.random.default_rng(0).poisson(np.exp(3 + X[:, 0] / 4))
    assert mg.fit(nn.Linear(2, 1, seed=0), X, counts, poisson, "bfgs").score < 0
    assert np.isnan(mg.fit(nn.Linear(2, 1, seed=0), X, np.full(60, 0.1), epochs=2).score)
