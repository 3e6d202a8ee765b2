"""Each way to the Jacobian of residuals, against finite differences."""

import numpy as np
import pytest

from microgradopt import nn
from microgradopt.engine.flat import read_flat
from microgradopt.second_order import residuals
from microgradopt.second_order.evaluation import Function
from microgradopt.second_order.objective import variables
from microgradopt.second_order.residuals import SumOfSquares


@pytest.mark.parametrize("backend", [None, "numpy"])
@pytest.mark.parametrize("kind", ["plain", "shared layer", "coupled rows"])
def test_a_networks_jacobian(kind, backend):
    X = np.random.default_rng(0).normal(size=(7, 2))
    model = nn.MLP([2, 3, 2], "tanh", dropout=0.3, seed=0)

    def outputs():
        y = model(model(X)) if kind == "shared layer" else model(X)
        return y - y.mean(0) / 2 if kind == "coupled rows" else y

    objective = SumOfSquares(Function(outputs, model.parameters()), bool(backend), backend)
    point = objective(read_flat(model.parameters()))
    _, r, J = objective.linearised(point.x)
    ends = [[objective.residuals(point.x + h * e) for e in np.eye(17)] for h in (1e-6, -1e-6)]
    np.testing.assert_allclose(J.T, np.subtract(*ends) / 2e-6, atol=1e-7)
    assert r @ r / 2 == pytest.approx(point.loss)


TIMES = np.linspace(0.1, 2, 12)
CURVES = {
    "elementwise": lambda b: b[0] * np.exp(-b[1] * TIMES) + (b[0] / b[2]) ** 2 - TIMES,
    "branches": lambda b: np.where(TIMES < 1, b[0], TIMES ** b[1]) * np.maximum(TIMES, b[2]),
    "a table": lambda b: np.cumsum(np.tanh(TIMES[:, None] ** [0, 1, 2] @ b)),
    "a grid": lambda b: np.sin(b[0] * TIMES) * (b[1] + TIMES[:, None]) + b[2:],
    "a square of repeats": lambda b: b[0] * np.exp(-b[1] * TIMES) + b[2] - np.eye(len(TIMES)),
    "coupled by a sum": lambda b: (e := np.exp(b[0] * TIMES)) / e.sum() - b @ b,
    "coupled by a shift": lambda b: b[2] * np.exp(b[0] * TIMES)[::-1] + b[1] * TIMES,
}


@pytest.mark.parametrize("backend", [None, "numpy"])
@pytest.mark.parametrize("kind", CURVES)
@pytest.mark.parametrize("long_curve", [1, 1000])
def test_a_curves_jacobian(kind, backend, long_curve, monkeypatch):
    monkeypatch.setattr(residuals, "LONG_CURVE", long_curve)
    f, b = CURVES[kind], np.array([0.7, 1.3, 0.9])
    x, parameters = variables(b)
    objective = SumOfSquares(Function(lambda: f(x), parameters), bool(backend), backend)
    J = objective.linearised(b).J
    differences = [np.ravel(f(b + h) - f(b - h)) / 2e-6 for h in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(J.T, differences, atol=1e-7)
