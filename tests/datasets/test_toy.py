import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from sklearn.datasets import make_moons
from sklearn.neighbors import KNeighborsClassifier

from microgradopt import datasets

CLASSIFICATION = [datasets.xor, datasets.moons, datasets.circles, datasets.spirals]


@pytest.mark.parametrize("make", [*CLASSIFICATION, datasets.curve])
def test_sizes_and_seeds(make):
    X, y = make(n=101, noise=0.1)
    assert X.shape == (101, 1 if make is datasets.curve else 2) and y.shape == (101,)
    assert_equal(make(n=101, noise=0.1), (X, y))
    other = make(n=101, noise=0.1, seed=1)
    assert not np.array_equal(np.column_stack(other), np.column_stack([X, y]))
    for bad in ({"n": 0}, {"n": 10.5}, {"noise": -1}, {"noise": np.inf}):
        with pytest.raises(ValueError, match=f"{next(iter(bad))} must"):
            make(**bad)


@pytest.mark.parametrize("make", CLASSIFICATION)
def test_classes_are_balanced_and_can_be_told_apart(make):
    X, y = make(n=300)
    assert len(set(np.bincount(y))) == 1
    assert KNeighborsClassifier(3).fit(X, y).score(*make(n=300, seed=1)) > 0.97


def test_shapes_without_noise():
    X, y = datasets.xor()
    assert_array_equal(y, X[:, 0] != X[:, 1])
    X, y = datasets.circles(noise=0)
    assert_allclose(np.hypot(*X.T), np.where(y == 1, 0.5, 1))
    X, y = datasets.curve(noise=0)
    assert_allclose(y, np.sin(6 * X[:, 0]) * np.exp(X[:, 0]))

    def in_order(X, y):
        return X[np.lexsort([X[:, 0], y])]

    assert_allclose(in_order(*datasets.moons(noise=0)), in_order(*make_moons(200)), atol=1e-12)
