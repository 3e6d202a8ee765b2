"""`least_squares`, against NIST's certified values and exact answers."""

import re

import numpy as np
import pytest

import microgradopt as mg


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
    np.testing.assert_allclose(result.stderr, table[:, 3], rtol=1e-5)


@pytest.mark.parametrize("name", ["BoxBOD", "Chwirut2", "Kirby2", "Misra1a", "Nelson"])
def test_from_guessed_starts_a_success_is_the_certified_fit(shared_data, name):
    table, y, X = nist(shared_data, name)
    y = np.log(y) if name == "Nelson" else y
    results = [
        mg.least_squares(lambda b: NONLINEAR[name](b, *X.T) - y, start, max_iter=200)
        for start in (np.ones(len(table)), 2 * table[:, 1], 5 * table[:, 1], table[:, 1] / 5)
    ]
    assert any(result.success for result in results)
    for result in results:
        assert result.success == np.allclose(result.x, table[:, 2], rtol=1e-5, atol=0)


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


@pytest.mark.parametrize("degree", [2, 7])
def test_a_long_curve_well_or_badly_conditioned(degree):
    t, exact = np.linspace(1, 2, 6000), np.arange(1.0, degree + 2)
    result = mg.least_squares(lambda b: sum(c * t**k for k, c in enumerate(b - exact)), 0 * exact)
    assert result.success
    np.testing.assert_allclose(result.x, exact, rtol=1e-7)


def test_args_reach_the_function():
    t = np.arange(4.0)
    assert mg.least_squares(lambda b, t, y: b * t - y, 1.0, args=(t, 3 * t)).x == pytest.approx(3)
    assert mg.least_squares(lambda b, t, y: b * t - y, 1.0, args=[t, 2 * t]).x == pytest.approx(2)
    assert mg.minimize(lambda x, t: np.sum((x - t) ** 2), 0.0, args=t).x == pytest.approx(1.5)


@pytest.mark.parametrize("failing", range(2, 9))
def test_an_arithmetic_error_at_any_trial_point_is_backed_away_from(failing):
    t, calls = np.arange(5.0), []

    def residuals(b):
        calls.append(b.data.tolist())
        if len(calls) >= failing and calls[-1] == calls[failing - 1]:
            raise np.linalg.LinAlgError
        return b[0] * np.exp(b[1] * t) - [2, 3, 5, 8, 12]

    assert mg.least_squares(residuals, [2.0, 0.3]).cost < 0.07
