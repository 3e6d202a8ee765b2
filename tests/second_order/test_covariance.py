"""Standard errors, against the textbook's formulas."""

import numpy as np
import pytest

import microgradopt as mg

rng = np.random.default_rng(0)
X = np.column_stack([np.ones(30), rng.normal(size=(30, 2)) * [1e-6, 1e3]])
Y = X @ [1, 2e6, 3e-3] + rng.normal(size=30)


def textbook(X, y):
    r = X @ np.linalg.lstsq(X, y)[0] - y
    return np.linalg.inv(X.T @ X) * (r @ r) / (len(X) - X.shape[1])


@pytest.mark.parametrize("method", ["lm", "newton"])
@pytest.mark.parametrize("bounds", [None, (-1e7, 1e7)])
def test_of_a_linear_model(method, bounds):
    result = mg.least_squares(lambda b: X @ b - Y, np.zeros(3), method, bounds=bounds)
    np.testing.assert_allclose(result.covariance, textbook(X, Y), rtol=1e-8)


@pytest.mark.parametrize("method", ["bfgs", "newton-cg"])
@pytest.mark.parametrize("bounds", [None, [(None, None), (0, None)]])
def test_of_a_normal_sample_in_the_form_of_x0(method, bounds):
    def negative_log_likelihood(p):
        return np.sum(np.log(p["spread"]) + (Y - p["mean"]) ** 2 / p["spread"] ** 2 / 2)

    result = mg.minimize(negative_log_likelihood, {"mean": 0, "spread": 1}, method, bounds=bounds)
    assert result.stderr == pytest.approx({"mean": Y.std() / 30**0.5, "spread": Y.std() / 60**0.5})


def test_a_redundant_variable_has_no_finite_error_and_spoils_no_other():
    result = mg.least_squares(lambda b: b[0] + b[1] + b[2] * X[:, 2] - Y, np.zeros(3))
    expected = [np.inf, np.inf, textbook(X[:, ::2], Y)[1, 1] ** 0.5]
    np.testing.assert_allclose(result.stderr, expected)


def test_a_fixed_variable_has_none():
    result = mg.least_squares(lambda b: X @ b - Y, np.zeros(3), bounds=([-9, 0, -9], [9, 0, 9]))
    np.testing.assert_allclose(result.stderr[::2] ** 2, np.diag(textbook(X[:, ::2], Y)))
    assert result.stderr[1] == 0


def test_nothing_is_claimed_without_spare_rows_or_without_a_minimum():
    assert np.isinf(mg.least_squares(lambda b: b - 1, [0.0, 0.0]).stderr).all()
    assert mg.least_squares(lambda b: X @ b - Y, np.zeros(3), max_iter=0).stderr is None


@pytest.mark.parametrize("method", ["bfgs", "newton"])
def test_of_a_location_that_is_large_beside_its_spread(method):
    sample = 100 + 0.01 * np.random.default_rng(1).normal(size=200)

    def gumbel(location):
        z = (sample - location) / 0.01
        return np.sum(z + np.exp(-z))

    assert mg.minimize(gumbel, 100.01, method).stderr == pytest.approx(0.01 / 200**0.5, rel=1e-5)
