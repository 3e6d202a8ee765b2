"""SciPy's special functions, far out and to high order."""

import numpy as np
import pytest
from scipy import special

import microgradopt as mg


@pytest.mark.parametrize("name", "gamma gammaln digamma erf erfc ndtr log_ndtr log_expit".split())  # noqa: SIM905
def test_fourth_derivatives(name):
    assert mg.gradcheck(getattr(special, name), np.array([-1.4, 0.6, 3.2]), order=4)


def test_the_tails_keep_their_digits():
    slope = mg.grad(special.log_ndtr)
    assert slope(-1e4) == pytest.approx(1e4 + 1e-4, rel=1e-14)  # −x − 1/x + 2/x³ − ...
    assert mg.grad(slope)(-50.0) == pytest.approx(-1 + 50.0**-2 - 6 * 50.0**-4, rel=1e-8)
    assert mg.grad(special.expit)(50.0) == pytest.approx(np.exp(-50), rel=1e-12, abs=0)


def test_a_count_of_zero_at_a_rate_of_zero():
    counts = np.array([0, 3])
    gradient = mg.grad(lambda rate: special.xlogy(counts, rate).sum())(np.array([0.0, 2.0]))
    assert gradient.tolist() == [0, 1.5]
