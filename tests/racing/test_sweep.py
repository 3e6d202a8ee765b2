from functools import partial

import numpy as np
import pytest

import microgradopt as mg

from ..viz.axes import lines, new_axes

race = partial(mg.race, quiet=True)


@pytest.mark.parametrize("scale", [1e-7, 1.0, 1e9])
def test_the_sweep_finds_the_best_rate_at_any_scale(scale):
    # On ½·scale·x², one step of size 1/scale lands on the minimum.
    run = race(lambda x: scale * x**2 / 2, 3.0, ["sgd"], steps=20)["sgd"]
    assert run.lr == pytest.approx(1 / scale)
    assert run.sweep[run.lr] == run.loss < 1e-20 * scale


def test_the_sweep_is_the_stated_one_and_a_given_rate_is_kept():
    result = race("bowl", methods=["sgd", "adam", "adadelta"], lr={"ADAM": 0.25}, steps=30)
    assert list(result["sgd"].sweep) == [0.001, 0.01, 0.03, 0.1, 0.3, 1.0]
    assert result["sgd"].lr == 0.3  # the largest below 2/λ = 0.5
    assert (result["adam"].lr, result["adam"].sweep) == (0.25, {})
    assert result["adadelta"].lr is None
    shared = race("bowl", methods=["sgd", "adam", "newton"], lr=0.1, steps=3)
    assert [run.lr for run in shared] == [0.1, 0.1, None]


def test_a_list_of_rates_is_tried_as_given_and_plotted():
    result, ax = race("bowl", methods=["sgd", "bfgs"], lr=[1e30, 0.1, 0.2], steps=30), new_axes()
    expected = {
        rate: 0.5 * (1 - 0.04 * rate) ** 60 + 8 * (1 - 4 * rate) ** 60 for rate in (0.1, 0.2)
    }
    assert result["sgd"].sweep == pytest.approx(expected | {1e30: np.inf})
    assert result["sgd"].lr == 0.2 and "lr sweep" not in str(result)
    result.plot_sweep(ax)
    np.testing.assert_allclose(lines(ax)["sgd"][:2], list(expected.items()))
    with pytest.raises(ValueError, match="several rates"):
        race("bowl", methods=["bfgs"]).plot_sweep()


def test_no_rate_is_best_on_a_function_with_no_lower_bound():
    assert [run.lr for run in race(np.sum, [1.0], ["sgd", "adam"], steps=5)] == [0.1, 0.1]
