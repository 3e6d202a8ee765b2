"""Interpolation at its knots, convolution of gaps, and a polynomial fit that is ill-conditioned."""

import numpy as np
import pytest

import microgradopt as mg


def test_the_slope_of_interp_at_its_knots_and_beyond():
    x = np.array([-np.inf, 0, 1, 3, 4])
    slopes = mg.grad(lambda x: np.interp(x, [0, 1, 3], [0, 2, 1]).sum())(x)
    assert slopes.tolist() == [0, 2, -0.5, -0.5, 0]


@pytest.mark.parametrize("f", [np.convolve, np.correlate])
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("length", [1, 2, 4, 5, 6])
def test_a_nan_spreads_as_far_as_in_numpy(f, mode, length):
    a, v = np.array([np.nan, 1, 2, 4]), np.arange(1.0, length + 1)
    np.testing.assert_array_equal(f(mg.Tensor(a), v, mode).data, f(a, v, mode))


def test_polyfit_to_years():
    years, y = np.arange(1990.0, 2020), np.sin(np.arange(30) / 5)
    np.testing.assert_allclose(
        np.polyfit(years, mg.Tensor(y), 3).data, np.polyfit(years, y, 3), 1e-6
    )
