"""Linear regression, against NIST's certified values and exact answers."""

import numpy as np
import pytest

import microgradopt as mg

from .test_least_squares import nist

ITERATIVE = ["gradient-descent", "newton", "newton-cg", "dfp", "bfgs", "lbfgs", "ssbroyden", "lm"]


@pytest.mark.parametrize("name", ["Norris", "Longley", "Filip", "Wampler1"])
def test_nist_linear_to_7_digits(shared_data, name):
    table, y, X = nist(shared_data, name)
    line = mg.linear_regression(X ** np.arange(1, len(table)) if X.shape[1] == 1 else X, y)
    np.testing.assert_allclose([line.intercept, *line.coef], table[:, 0], rtol=1e-7)


@pytest.mark.skipif(np.finfo(np.longdouble).eps > 1e-18, reason="needs a wider float")
def test_a_polynomial_under_huge_noise_keeps_its_digits():
    # The sixth difference of a quintic is 0, so this noise leaves the fit exactly as it was.
    X = np.arange(21.0)[:, None] ** np.arange(1, 6)
    noise = np.convolve(np.random.default_rng(0).integers(-(10**6), 10**6, 15), np.poly([1] * 6))
    line = mg.linear_regression(X, 1 + X.sum(1) + noise)
    np.testing.assert_allclose([line.intercept, *line.coef], 1, rtol=1e-8)


def table(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ rng.normal(size=(3, 3)) + 5
    y = X @ [1, -2, 3] + 4 + rng.normal(size=60)
    variants = {
        "plain": X,
        "repeated column": X[:, [0, 1, 2, 0]],
        "constant column": np.column_stack([X, np.full(60, 0.1)]),
        "scales": X * [1e-6, 1, 1e6],
        "vast scales": X * [1e-200, 1, 1e200],
    }
    ones = np.column_stack([X, np.ones(60)])
    return variants[kind], y, ones @ np.linalg.lstsq(ones, y)[0]


@pytest.mark.parametrize("method", ["lstsq", *ITERATIVE])
@pytest.mark.parametrize(
    "kind", ["plain", "repeated column", "constant column", "scales", "vast scales"]
)
def test_every_method_finds_the_same_fit(kind, method):
    X, y, fitted = table(kind)
    line = mg.linear_regression(X, y, method)
    assert line.success
    np.testing.assert_allclose(line.predict(X), fitted, atol=1e-6)
    np.testing.assert_allclose(line.coef, mg.linear_regression(X, y).coef, rtol=1e-5)


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize("seed", range(4))
def test_no_method_drifts_along_dependent_columns(seed, method):
    X, y = np.split(np.random.default_rng(seed).normal(size=(60, 4)), [3], axis=1)
    X, y = np.column_stack([X, 3 * X[:, 0]]), y[:, 0] + X.sum(1)
    line = mg.linear_regression(X, y, method, max_iter=300)
    assert line.success
    np.testing.assert_allclose(line.coef, mg.linear_regression(X, y).coef, rtol=1e-5)


@pytest.mark.parametrize("method", ["lstsq", "bfgs"])
def test_shapes_of_a_regression(method):
    through_0 = mg.linear_regression([1, 2, 3], [2, 4, 7], method, intercept=False)
    assert through_0.coef == pytest.approx([31 / 14]) and through_0.intercept == 0
    two = mg.linear_regression([1, 2, 3], [[3, 5], [5, 5], [7, 5]], method)
    np.testing.assert_allclose(two.predict([10]), [[21, 5]])
    assert mg.linear_regression([[1, 2]], [3], method).predict([[0, 0]]) == 3


@pytest.mark.parametrize("method", ["newton", "bfgs", "lm"])
def test_nearly_dependent_columns_give_the_fit_or_no_success(method):
    x = np.linspace(3, 9, 80)
    X, y = x[:, None] ** np.arange(1, 11), np.sin(2 * x)
    line = mg.linear_regression(X, y, method, max_iter=1000)
    fitted = np.polynomial.Polynomial.fit(x, y, 10)(x)
    assert not line.success or np.allclose(line.predict(X), fitted, atol=1e-5)
    assert abs(line.predict(X) - y).max() < 0.5  # y itself reaches 1


def test_a_regression_that_did_not_converge_says_so():
    line = mg.linear_regression(*table("plain")[:2], "gradient-descent", max_iter=2)
    assert (line.success, line.status) == (False, "out of iterations")


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([1, 2], [1], "rows"),
        ([1, np.nan], [1, 2], "NaN"),
        ([], [], "no rows"),
        (["a"], [1], "real"),
    ],
)
def test_bad_data_is_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        mg.linear_regression(X, y)


def test_bounds_are_refused_since_they_would_be_in_standardised_units():
    with pytest.raises(TypeError, match="least_squares"):
        mg.linear_regression([1, 2, 3], [2, 4, 7], "lm", bounds=(0, 1))
