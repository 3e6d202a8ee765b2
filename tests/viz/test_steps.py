import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, second_order, viz

from .axes import lines, new_axes

pytestmark = [pytest.mark.usefixtures("in_tmp_path"), pytest.mark.filterwarnings("error")]


def span(bar):
    held = bar[np.isfinite(bar[:, 1]), 0]
    return held.min(), held.max()


def test_a_line_search_shows_where_each_condition_holds_and_its_trials():
    # φ(α) = (α − 1)², so Armijo's condition is α ≤ 2(1 − c₁), and Wolfe's is |α − 1| ≤ c₂.
    ax, search = new_axes(), second_order.StrongWolfe(c1=0.2, c2=0.4)
    viz.line_search(lambda x: x**2, -1.0, ax, direction=1.0, search=search, step=0.25)
    found = lines(ax)
    steps, values = found["φ(α)"].T
    np.testing.assert_allclose(values, (steps - 1) ** 2)
    assert span(found["Armijo: gains enough"]) == pytest.approx((0, 1.6), abs=0.01)
    assert span(found["Wolfe: flat enough, c₂ = 0.4"]) == pytest.approx((0.6, 1.4), abs=0.01)
    assert [found[name][0, 0] for name in found if name.startswith("trial")] == [0.25, 1]


@pytest.mark.parametrize("search", ["armijo", "weak-wolfe"])
def test_a_search_may_leave_the_domain(search):
    figure = viz.line_search(
        lambda x: np.sum(x - np.log(x)), [3.0], "a.png", search=search, step=50
    )
    assert np.isfinite(figure.axes[0].axis()).all()


def test_a_direction_uphill_is_refused():
    with pytest.raises(ValueError, match="< 0"):
        viz.line_search(np.exp, 0.0, direction=1.0)


def test_newtons_parabola_is_taylors():
    result = mg.minimize(lambda x: np.exp(x) - 2 * x, 2.0, "newton")
    figure = viz.newton_steps(lambda x: np.exp(x) - 2 * x, result, "a.png", steps=[1, 3])
    for ax, start in zip(figure.axes, result.path[[0, 2]], strict=True):
        x, drawn = lines(ax)["quadratic model"].T
        p = x - start
        np.testing.assert_allclose(drawn, np.exp(start) * (1 + p + p * p / 2) - 2 * x)


def test_the_textbook_step_goes_to_where_the_model_is_level():
    options = {"modification": None, "line_search": None}
    result = mg.minimize(datasets.saddle, [1.0, 0.3], "newton", **options)
    (ax,) = viz.newton_steps(datasets.saddle, result.path, "a.png", steps=1).axes
    np.testing.assert_allclose(lines(ax)["where its slope is 0"][0], result.path[1], atol=1e-12)
    assert ax.get_title().endswith("a saddle")


def test_many_variables_are_shown_along_the_step():
    result = mg.minimize(datasets.rosenbrock, np.zeros(5), "newton")
    figure = viz.newton_steps(datasets.rosenbrock, result, "a.png", steps=4)
    for k, ax in enumerate(figure.axes):
        np.testing.assert_allclose(lines(ax)["step taken"][:, 1], result.trace.loss[k : k + 2])
    assert len(figure.axes) == 4


def test_newton_steps_asks_for_one_array():
    def f(p):
        return p["a"] ** 2 + p["b"] ** 4

    with pytest.raises(TypeError, match="one array"):
        viz.newton_steps(f, mg.minimize(f, {"a": 1.0, "b": 1.0}, "newton"))
