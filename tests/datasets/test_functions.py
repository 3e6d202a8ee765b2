import numpy as np
import pytest
from scipy import optimize

import microgradopt as mg
from microgradopt import datasets


@pytest.mark.parametrize("name", ["rosenbrock", "beale", "himmelblau", "bowl", "saddle"])
def test_the_listed_minima_are_minima_and_in_view(name):
    f = datasets.FUNCTIONS[name]
    assert f is getattr(datasets, name)
    for minimum in np.array(f.minima):
        found = optimize.minimize(f, minimum + 0.01, method="Nelder-Mead", tol=1e-12)
        np.testing.assert_allclose(found.x, minimum, atol=1e-6)
        assert found.fun < 1e-15
        assert np.linalg.eigvalsh(mg.hessian(f)(minimum)).min() > 0
    for point in [f.start, *f.minima]:
        assert all(low < x < high for x, (low, high) in zip(point, f.bounds))


@pytest.mark.parametrize("size", [2, 7])
def test_rosenbrock_is_scipys(size):
    x = np.random.default_rng(0).normal(size=size)
    assert datasets.rosenbrock(list(x)) == pytest.approx(optimize.rosen(x))
    np.testing.assert_allclose(mg.hessian(datasets.rosenbrock)(x), optimize.rosen_hess(x))


def test_each_function_has_the_feature_that_it_is_known_for():
    origin = np.zeros(2)
    assert datasets.beale(origin) == 14.203125
    assert datasets.himmelblau([-0.270845, -0.923039]) == pytest.approx(181.617, abs=1e-3)
    assert np.linalg.cond(mg.hessian(datasets.bowl)(origin)) == pytest.approx(100)
    assert not mg.grad(datasets.saddle)(origin).any()
    assert np.linalg.eigvalsh(mg.hessian(datasets.saddle)(origin)).tolist() == [-4, 2]
