"""Levenberg-Marquardt and linear regression, against NIST's certified values and exact answers."""

import re

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn
from microgradopt.second_order.objective import variables
from microgradopt.second_order.residuals import SumOfSquares


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def rational(b, x):
    powers = x[:, None] ** np.arange(len(b) // 2 + 1)
    return powers @ b[: powers.shape[1]] / (1 + powers[:, 1:] @ b[powers.shape[1] :])


def enso(b, x):
    cycles = [(12, b[1], b[2]), b[3:6], b[6:9]]
    angle = 2 * np.pi * x
    return b[0] + sum(c * np.cos(angle / T) + s * np.sin(angle / T) for T, c, s in cycles)


NONLINEAR = {
    "BoxBOD": saturation,
    "Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "ENSO": enso,
    "Kirby2": rational,
    "Lanczos3": lambda b, x: np.exp(-x[:, None] * b[1::2]) @ b[::2],
    "MGH09": lambda b, x: b[0] * (x * x + x * b[1]) / (x * x + x * b[2] + b[3]),
    "Misra1a": saturation,
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * np.exp(-b[2] * heat),
    "Thurber": rational,
}
ITERATIVE = ["gradient-descent", "newton", "newton-cg", "dfp", "bfgs", "lbfgs", "ssbroyden", "lm"]


def nist(folder, name):
    """The table of parameters, y, and the predictors."""
    lines = (folder / "nist" / f"{name}.dat").read_text().splitlines()
    rows = [
        match[1].split() for x in lines[:60] if (match := re.match(r"\s*[bB]\d+ +=?(.*\d.*)", x))
    ]
    data = np.loadtxt(lines[60:])
    return np.array(rows, float), data[:, 0], data[:, 1:]


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", NONLINEAR)
def test_nist_nonlinear_to_6_digits(shared_data, name, start):
    table, y, X = nist(shared_data, name)
    y = np.log(y) if name == "Nelson" else y
    result = mg.least_squares(lambda b: NONLINEAR[name](b, *X.T) - y, table[:, start])
    assert result.success
    np.testing.assert_allclose(result.x, table[:, 2], rtol=1e-6)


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


def test_the_result_has_scipys_fields():
    t, y = np.arange(5.0), np.array([2, 3, 5, 8, 12])
    calls = []
    result = mg.least_squares(lambda b: calls.append(1) or b[0] * np.exp(b[1] * t) - y, [1, 0])
    a, growth = result.x[0], np.exp(result.x[1] * t)
    np.testing.assert_allclose(result.fun, a * growth - y)
    np.testing.assert_allclose(result.jac, np.column_stack([growth, a * t * growth]))
    assert result.cost == pytest.approx(result.fun @ result.fun / 2) and result.nfev == len(calls)
    np.testing.assert_allclose(result.grad, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("residuals", "start", "minimum"),
    [
        (lambda x: [1e-5 * 10 * (x[1] - x[0] ** 2), 1e-5 * (1 - x[0])], [-1.2, 1], [1, 1]),
        (lambda x: [1e6 * 10 * (x[1] - x[0] ** 2), 1e6 * (1 - x[0])], [-1.2, 1], [1, 1]),
        (lambda x: [1e6, 10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], [1, 1]),
        (lambda x: [x[0], x[1] ** 2 - 1], [1, 0], [0, 1]),  # towards a saddle
        (lambda x: np.log(x), 10, 1),  # a full step leaves the domain
        (lambda x: np.exp(x) - 2, -20, np.log(2)),
        (lambda x: x**2 + 1, 3, 0),  # JᵀJ vanishes at the minimum
        (lambda x: x[0] + x[1] - 2, [0, 0], [1, 1]),  # more weights than residuals
        (lambda x: x - 1, [1, 1], [1, 1]),
    ],
)
def test_hard_starts_and_scales(residuals, start, minimum):
    result = mg.least_squares(residuals, start)
    assert result.success
    np.testing.assert_allclose(abs(result.x), minimum, atol=1e-6)


@pytest.mark.parametrize("rows", [30, 200])
def test_many_weights_with_fewer_or_more_residuals(rows):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(rows, 80)), rng.normal(size=rows)
    result = mg.minimize(lambda x: A @ x - b, np.zeros(80), "lm")
    assert result.success
    np.testing.assert_allclose(result.x, np.linalg.lstsq(A, b)[0], atol=1e-8)


def test_a_wall_is_no_minimum():
    result = mg.least_squares(lambda x: np.where(x < 2, x - 3, np.inf), 0.0)
    assert result.status == "stalled" and 1.999 < result.x < 2


@pytest.mark.parametrize("backend", [None, "numpy"])
@pytest.mark.parametrize("kind", ["plain", "shared layer", "coupled rows"])
def test_a_networks_jacobian(kind, backend):
    X = np.random.default_rng(0).normal(size=(7, 2))
    model = nn.MLP([2, 3, 2], "tanh", dropout=0.3, seed=0)

    def outputs():
        y = model(model(X)) if kind == "shared layer" else model(X)
        return y - y.mean(0) / 2 if kind == "coupled rows" else y

    objective = SumOfSquares(outputs, model.parameters(), backend)
    point = objective.start()
    _, r, J = objective.linearised(point.x)
    ends = [[objective.residuals(point.x + h * e) for e in np.eye(17)] for h in (1e-6, -1e-6)]
    np.testing.assert_allclose(J.T, np.subtract(*ends) / 2e-6, atol=1e-7)
    assert r @ r / 2 == pytest.approx(point.loss)


TIMES = np.linspace(0.1, 2, 12)
CURVES = {
    "elementwise": lambda b: b[0] * np.exp(-b[1] * TIMES) + (b[0] / b[2]) ** 2 - TIMES,
    "branches": lambda b: np.where(TIMES < 1, b[0], TIMES ** b[1]) * np.maximum(TIMES, b[2]),
    "a grid": lambda b: np.sin(b[0] * TIMES) * (b[1] + TIMES[:, None]) + b[2:],
    "coupled by a sum": lambda b: (e := np.exp(b[0] * TIMES)) / e.sum() - b @ b,
    "coupled by a shift": lambda b: b[2] * np.exp(b[0] * TIMES)[::-1] + b[1] * TIMES,
}


@pytest.mark.parametrize("backend", [None, "numpy"])
@pytest.mark.parametrize("kind", CURVES)
def test_a_curves_jacobian(kind, backend):
    f, b = CURVES[kind], np.array([0.7, 1.3, 0.9])
    x, parameters = variables(b)
    objective = SumOfSquares(lambda: f(x), parameters, backend)
    J = objective.linearised(objective.start().x).J
    differences = [np.ravel(f(b + h) - f(b - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(J.T, differences, atol=1e-7)


@pytest.mark.parametrize("degree", [2, 7])
def test_a_long_curve_well_or_badly_conditioned(degree):
    t, exact = np.linspace(1, 2, 6000), np.arange(1.0, degree + 2)
    result = mg.least_squares(lambda b: sum(c * t**k for k, c in enumerate(b - exact)), 0 * exact)
    assert result.success
    np.testing.assert_allclose(result.x, exact, rtol=1e-7)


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
