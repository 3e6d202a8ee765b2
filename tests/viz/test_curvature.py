import numpy as np

from microgradopt import second_order, viz

from .axes import lines, new_axes


def test_a_spectrum_parts_the_signs():
    ax = new_axes()

    def f(x):
        return x[0] * x[1] + 50 * x[2] ** 2

    viz.spectrum(second_order.Curvature(f, np.ones(4)), ax)
    found = {name: points[:, 1].tolist() for name, points in lines(ax).items()}
    assert found == {"2 positive": [100, 1], "1 within 0.0001 of zero": [0], "1 negative": [-1]}


def test_the_edge_of_stability_is_two_over_the_rate():
    ax = new_axes()
    viz.top_eigenvalue([1.0, 3.0], ax, steps=[0, 10], lr=0.25)
    assert lines(ax)["2/η = 8"][:, 1].tolist() == [8, 8]
