from functools import partial

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn

from ..viz.axes import panels

race = partial(mg.race, quiet=True)


@pytest.mark.filterwarnings("error")
def test_divergence_and_refusal_are_rows(tmp_path):
    result = race("rosenbrock", methods=["sgd", "lm", "bfgs"], lr=10.0)
    assert [run.status for run in result] == ["diverged", "refused", "converged"]
    assert "residuals" in str(result)
    figure = result.plot(tmp_path / "race.png")
    assert all(abs(np.array(ax.axis())).max() < 4 for ax in panels(figure))


def test_residuals_let_levenberg_marquardt_join():
    def residuals(x):
        return np.stack([10 * (x[1] - x[0] ** 2), 1 - x[0]])

    for run in race(residuals, [-1.2, 1.0], methods=["lm", "bfgs"]):
        assert run.losses[0] == pytest.approx(24.2 / 2)
        np.testing.assert_allclose(run.path[-1], [1, 1], atol=1e-6)


def test_a_method_with_no_room_for_its_matrices_is_a_row():
    methods = {"newton": {"memory_limit": 1000}, "lbfgs": {}}
    on_model = race(nn.MLP([2, 8, 2], seed=0), *datasets.xor(), methods=methods, steps=3)
    on_function = race(datasets.rosenbrock, np.zeros(50), methods=methods, steps=3)
    for result in (on_model, on_function):
        assert [run.status for run in result] == ["refused", "out of steps"]
        assert "memory_limit" in str(result)
