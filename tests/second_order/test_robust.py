"""Robust losses minimise the cost that their formulas define."""

import numpy as np
import pytest

import microgradopt as mg

RHO = {
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
T = np.linspace(0, 4, 40)
Y = (
    2 * np.exp(-0.7 * T)
    + np.random.default_rng(0).normal(0, 0.02, 40)
    + 5 * (np.arange(40) % 9 == 4)
)


def residuals(b):
    return b[0] * np.exp(-b[1] * T) - Y


@pytest.mark.parametrize("method", ["lm", "bfgs"])
@pytest.mark.parametrize("loss", RHO)
def test_outliers_are_discounted(loss, method):
    def cost(b):
        return 0.01 * np.sum(RHO[loss](residuals(b) ** 2 / 0.01)) / 2

    result = mg.least_squares(residuals, [1.5, 1], method, loss=loss, f_scale=0.1)
    assert result.success and result.cost == pytest.approx(cost(result.x))
    assert all(cost(result.x + h) > result.cost for h in 1e-6 * np.vstack([np.eye(2), -np.eye(2)]))
    np.testing.assert_allclose(result.x, [2, 0.7], rtol=0.04)
    np.testing.assert_allclose(result.fun, residuals(result.x))


@pytest.mark.parametrize("loss", RHO)
def test_residuals_of_exactly_0(loss):
    assert mg.least_squares(lambda b: b * T - 3 * T, 1.0, loss=loss).x == pytest.approx(3)


@pytest.mark.parametrize("settings", [{"loss": "l1"}, {"loss": "huber", "f_scale": 0}])
def test_bad_settings_are_named(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        mg.least_squares(residuals, [1, 1], **settings)


@pytest.mark.parametrize("seed", range(6))
def test_a_redundant_pair_is_not_followed_until_rounding_lowers_the_cost(seed):
    rng = np.random.default_rng(seed)
    t, y = rng.normal(size=(2, 12))
    A = np.column_stack([t, t]) / 20
    pair = mg.least_squares(lambda b: A @ b - y, [0.0, 0.0], loss="huber", f_scale=0.3)
    single = mg.least_squares(lambda b: A[:, 0] * b - y, 0.0, loss="huber", f_scale=0.3)
    assert pair.cost == pytest.approx(single.cost, rel=1e-12) and abs(pair.x).max() < 1e3
