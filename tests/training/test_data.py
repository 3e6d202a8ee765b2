"""Tables as users have them: named columns, text, and weights for the rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, metrics

import microgradopt as mg
from microgradopt import nn
from microgradopt.training.methods import SECOND_ORDER

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(40, 3)), columns=["age", "dose", "mass"])
X, Y = TABLE.to_numpy(), (TABLE.age - 2 * TABLE.mass + rng.normal(size=40)).to_numpy()
W = rng.integers(4, size=40)


def linear(outputs=1):
    return nn.Linear(3, outputs, seed=0)


def test_columns_are_matched_by_name(tmp_path):
    targets = pd.DataFrame({"up": Y, "down": -Y})
    shuffled = TABLE[["mass", "age", "dose"]], targets[["down", "up"]]
    history = mg.fit(linear(2), TABLE, targets, optimizer="lm", validation=shuffled)
    assert history.val_score[-1] == pytest.approx(history.score)
    mg.save(history.model, tmp_path / "model.npz")
    for model in (history.model, mg.load(tmp_path / "model.npz")):
        assert_array_equal(mg.predict(model, shuffled[0].assign(id="a")), mg.predict(model, X))
        assert_array_equal(mg.predict(nn.Sequential(model), shuffled[0]), mg.predict(model, X))
        assert_allclose(model(shuffled[0]).data, mg.predict(model, X))
        assert_allclose(model(shuffled[0].iloc[3]).data, mg.predict(model, X)[3])
        assert mg.evaluate(model, *shuffled).score == pytest.approx(history.score)
        assert mg.fit(model, *shuffled, epochs=0).score == pytest.approx(history.score)
        with pytest.raises(ValueError, match=r"columns.*'mass'.*'weight'"):
            mg.predict(model, TABLE.rename(columns={"mass": "weight"}))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.assign(dose="high"), "'high' in row 0, column 'dose'"),
        (TABLE.assign(mass=pd.Categorical(["a", "b"] * 20)), "'a' in row 0, column 'mass'"),
        (TABLE.assign(age=pd.Timestamp("2020-01-01")), "column 'age'"),
        (TABLE.assign(dose=[1.0] * 39 + [None]), "NaN.*row 39, column 'dose'"),
        ([[1.0, 2.0, "x"]] * 40, "'x' in row 0, column 2"),
        (X * 1j, "real numbers"),
        (np.ma.array(X), "masked"),
        (X.view(np.matrix), "matrix"),
    ],
)
def test_what_is_no_table_of_numbers_is_named(table, cause):
    with pytest.raises(ValueError, match=cause):
        mg.fit(linear(), table, Y)
    with pytest.raises(ValueError, match=cause):
        mg.predict(linear(), table)


@pytest.mark.parametrize("method", SECOND_ORDER)
def test_weights_give_weighted_least_squares(method):
    history = mg.fit(linear(), X, Y, optimizer=method, sample_weight=W, jit=method == "lm")
    expected = linear_model.LinearRegression().fit(X, Y, W)
    assert_allclose(history.model.weight.data.ravel(), expected.coef_, atol=1e-6)
    assert history.score == pytest.approx(expected.score(X, Y, W))


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(("outputs", "y"), [(1, Y), (1, Y > 0), (2, Y > 0)])
def test_a_weight_is_a_repeated_row(outputs, y, jit):
    repeated = np.repeat(X, W, 0), np.repeat(y, W)
    options = {"epochs": 5, "batch_size": None, "l2": 0.1, "jit": jit, "warn": False}
    a = mg.fit(linear(outputs), X, y, sample_weight=W, validation=(X, y, W), **options)
    b = mg.fit(linear(outputs), *repeated, validation=repeated, **options)
    assert_allclose([a.loss, a.val_loss, a.val_score], [b.loss, b.val_loss, b.val_score])
    assert_allclose(mg.evaluate(a.model, X, y, sample_weight=W), mg.evaluate(b.model, *repeated))


def test_weights_count_in_batches_of_one_row():
    y, weights = np.array([2.0, 4.0] * 20), np.array([1.0, 9.0] * 20)
    options = {"optimizer": "sgd", "lr": 0.003, "batch_size": 1, "warn": False}
    history = mg.fit(linear(), 0 * X, y, sample_weight=weights, **options)
    assert history.model.bias.item() == pytest.approx(3.8, abs=0.03)


def test_held_out_rows_keep_their_weights():
    history = mg.fit(linear(), X, Y, sample_weight=W + 1, validation=0.25, optimizer="lm")
    rows = np.sort(np.random.default_rng(0).permutation(40)[:10])
    outputs = mg.predict(history.model, X[rows])
    expected = metrics.mean_squared_error(Y[rows], outputs, sample_weight=W[rows] + 1)
    assert history.val_loss[-1] == pytest.approx(expected)


def test_a_loss_of_ones_own_takes_the_weights_or_is_refused():
    def own(p, t, sample_weight):
        return np.sum(sample_weight * (p.ravel() - t) ** 2) / np.sum(sample_weight)

    runs = [mg.fit(linear(), X, Y, f, sample_weight=W, epochs=3, warn=False) for f in (own, "mse")]
    assert_allclose(runs[0].loss, runs[1].loss)
    with pytest.raises(TypeError, match="yours must take it"):
        mg.fit(linear(), X, Y, lambda p, t: nn.mse(p, t), sample_weight=W)


@pytest.mark.parametrize("weights", [W[1:], -W, 0 * W, W * np.nan, np.ones((40, 2))])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        mg.fit(linear(), X, Y, sample_weight=weights)
