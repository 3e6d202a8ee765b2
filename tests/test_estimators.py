import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from microgradopt.estimators import MLPClassifier, MLPRegressor
from microgradopt.training.methods import METHODS

rng = np.random.default_rng(0)
SIZE, COLOUR = rng.uniform(1000, 9000, 200), rng.choice(["red", "blue"], 200)
FRAME = pd.DataFrame({"size": SIZE, "colour": COLOUR})
PRICE = 1e6 + 30 * SIZE + 1e5 * (COLOUR == "red")
LABELS = np.where(PRICE > 1.2e6, "dear", "cheap")


@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor])
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(max_iter=1, l2=0))


@pytest.mark.parametrize("solver", METHODS)
@pytest.mark.parametrize(("kind", "y"), [(MLPClassifier, LABELS), (MLPRegressor, PRICE)])
def test_every_method_learns_raw_columns(kind, y, solver):
    model = kind(8, "tanh", solver=solver, l2=1e-4, max_iter=60, random_state=0)
    assert model.fit(FRAME[:150], y[:150]).score(FRAME[150:], y[150:]) > 0.9


def test_a_frame_with_blanks_of_every_type():
    frame = FRAME.assign(
        rooms=pd.array([1, None, 3, 2] * 50, "Int64"),
        zone=pd.Categorical([10, 20, None, 30] * 50),
        sold=pd.array([True, None] * 100, "boolean"),
        ref=[f"A{i}" for i in range(200)],
        day=pd.date_range("2020-01-01", periods=200),
    )
    frame.loc[:5, ["size", "colour", "day"]] = None
    model = MLPRegressor(random_state=0).fit(frame, PRICE)
    kinds = {c.name: type(c).__name__[0] for c in model.network_.preprocessing.inputs}
    assert kinds == {"size": "N", "rooms": "N", "colour": "C", "zone": "C", "sold": "C"}
    assert {"set aside 'day' (dates)"} < set(model.notes_)
    assert model.score(frame[6:], PRICE[6:]) > 0.95
    alone = [model.predict(frame[i : i + 1])[0] for i in range(8)]
    assert_allclose(alone, model.predict(frame[:8]))
    red, unseen, blue = (model.predict(frame[9:10].assign(colour=c)) for c in ["RED", "x", "blue"])
    assert red > unseen > blue


@pytest.mark.parametrize(
    ("cell", "message"), [("soon", "'soon'.*correct it$"), (np.inf, "infinity")]
)
def test_a_bad_cell_among_numbers_is_named(cell, message):
    bad = FRAME.assign(size=[cell, *SIZE[1:]])
    with pytest.raises(ValueError, match=message):
        MLPRegressor().fit(bad, PRICE)
    with pytest.raises(ValueError, match=message):
        MLPRegressor(l2=0, max_iter=1).fit(FRAME, PRICE).predict(bad)


def test_a_duration_is_an_amount():
    frame = FRAME.assign(size=pd.to_timedelta(SIZE, unit="min"))
    assert MLPRegressor(random_state=0).fit(frame, PRICE).score(frame, PRICE) > 0.99


def test_one_column_of_text_that_decides_the_label():
    X = pd.DataFrame({"town": [f"town {chr(65 + i % 20)}" for i in range(80)]})
    assert MLPClassifier(random_state=0).fit(X, np.arange(80) % 2).score(X, np.arange(80) % 2) == 1


def test_each_target_has_its_own_scale():
    y = np.column_stack([PRICE, 1e-6 * SIZE])
    assert MLPRegressor(random_state=0).fit(FRAME, y).score(FRAME, y) > 0.99


def test_weights_set_the_odds():
    X, y = [[0], [0], [1], [1]], ["a", "b", "a", "b"]
    model = MLPClassifier(l2=0, random_state=0).fit(X, y, sample_weight=[3, 1, 1, 9])
    assert_allclose(model.predict_proba([[0], [1]]), [[0.75, 0.25], [0.1, 0.9]], atol=0.01)


def test_four_rows_are_enough_for_xor():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert MLPClassifier(random_state=0).fit(X, y).predict(X).tolist() == y


def test_the_penalty_follows_the_noise():
    a, b, noise = np.random.default_rng(1).normal(size=(3, 300))
    exact, noisy = (MLPRegressor(random_state=0).fit(np.c_[a, b], y) for y in (a * b, noise))
    assert noisy.l2_ > 20 * exact.l2_


def test_real_tables_need_no_scaling():
    assert cross_val_score(MLPClassifier(random_state=0), *load_wine(return_X_y=True)).mean() > 0.95
    data = load_diabetes(return_X_y=True, scaled=False)
    ours, linear = (
        cross_val_score(m, *data).mean() for m in (MLPRegressor(random_state=0), Ridge())
    )
    assert ours > linear - 0.03


def test_a_search_in_two_processes_and_a_pickle():
    grid = {"mlpclassifier__l2": [1e-3, 100.0]}
    search = GridSearchCV(make_pipeline(MLPClassifier(8, random_state=0)), grid, cv=2, n_jobs=2)
    search.fit(FRAME, LABELS)
    assert search.best_params_ == {"mlpclassifier__l2": 1e-3}
    again = pickle.loads(pickle.dumps(search))
    assert_array_equal(again.predict_proba(FRAME), search.predict_proba(FRAME))


def test_after_an_encoder_with_sparse_output():
    X = rng.integers(20, size=(300, 1))
    model = make_pipeline(OneHotEncoder(), MLPClassifier(random_state=0))
    assert model.fit(X, X[:, 0] % 3).score(X, X[:, 0] % 3) == 1
