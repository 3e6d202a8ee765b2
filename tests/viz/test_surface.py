import numpy as np
import pytest

import microgradopt as mg
from microgradopt import second_order, viz

from .axes import lines, new_axes


def bowl_around(w):
    return lambda: np.sum(np.array([1.0, 4.0]) * w**2)


def test_a_loss_surface_has_the_right_contours_and_leaves_the_weights():
    ax = new_axes()
    w = mg.Tensor([1.0, 0.0], requires_grad=True)
    array = w.data
    viz.loss_surface(bowl_around(w), [w], ax, directions=np.eye(2), radius=2, points=81)
    contours = ax.collections[1]
    x, y = contours.get_paths()[4].vertices.T
    np.testing.assert_allclose((1 + x) ** 2 + 4 * y**2, contours.levels[4], atol=0.01)
    assert w.data is array and array.tolist() == [1, 0]
    with pytest.raises(ZeroDivisionError):
        viz.loss_surface(lambda: 1 / 0, [w], ax)
    assert w.data is array and array.tolist() == [1, 0]


def test_a_spectrum_parts_the_signs():
    ax = new_axes()

    def f(x):
        return x[0] * x[1] + 50 * x[2] ** 2

    viz.spectrum(second_order.Curvature(f, np.ones(4)), ax)
    found = {name: points[:, 1].tolist() for name, points in lines(ax).items()}
    assert found == {"2 positive": [100, 1], "1 within 0.0001 of zero": [0], "1 negative": [-1]}
