"""Success means a minimum: not a plateau, a falling valley or a saddle, however faint."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.datasets import rosenbrock

START = [-1.2, 1.0]


@pytest.mark.parametrize("method", ["newton", "bfgs"])
@pytest.mark.parametrize(
    ("f", "start"),
    [(np.log, 1.0), (lambda x: np.exp(-x), 0.0), (lambda x: 1 - np.exp(-((x - 99) ** 2)), 30.0)],
)
def test_a_pole_an_asymptote_or_a_plateau_is_no_minimum(f, start, method):
    result = mg.minimize(f, start, method)
    assert result.status in ("stalled", "diverged") and result.fun <= f(start)


SINGULAR = np.array([[1.0, 2, 3], [2, 5, 7], [3, 7, 10]]) / 7
T = np.linspace(0.1, 1, 10)
SIGNED_ROWS = np.array([[1.0, 1], [-1, -1], [2, 2], [-1, 1]])
NO_MINIMUM = {
    "a term that underflows": (lambda x: 1 + np.exp(-x[0]) + (x[1] - 1) ** 2, [0, 0]),
    "a term that saturates": (lambda x: np.tanh(x[0]) + (x[1] - 1) ** 2, [0, 0]),
    "a term that fades along a diagonal": (
        lambda x: 1 + np.exp(-x[0] - x[1]) + (x[0] - x[1]) ** 2,
        [0, 1],
    ),
    "a rate that tends to infinity": (
        lambda x: np.sum((x[0] * T / (x[1] + T) - T**1.2) ** 2),
        [1, 1],
    ),
    "a class that can be split off": (lambda w: np.sum(np.logaddexp(0, SIGNED_ROWS @ w)), [0, 0]),
    "a fall along a cubic": (lambda x: (x[1] - x[0] ** 3) * (x[1] - 2 * x[0] ** 3), [0, 1]),
    "a tilted trough": (lambda x: x[0] + (x[1] - x[0]) ** 2, [1, 1]),
    "a barely tilted trough": (lambda x: 1e-9 * x[0] + (x[1] - x[0]) ** 2, [1, 1]),
    "a singular quadratic": (lambda x: x @ SINGULAR @ x - x[0], [0, 0, 0]),
}
LEVEL_MINIMA = {
    "an unused variable": (lambda x: 1 + (x[0] - 1) ** 2, [3, 2]),
    "a flat region": (lambda x: 1 + np.sum(np.maximum(x, 0) ** 2), [1, 2]),
    "a flat half line": (lambda x: 1 + np.maximum(x[0], 0) ** 2 + (x[1] - 1) ** 2, [3, 3]),
    "a valley whose walls vary": (lambda x: 1 + (x[0] ** 2 - 2) ** 2 * (1 + x[1] ** 2), [3, 2]),
    "a circle": (lambda x: 1 + (x @ x - 1) ** 2, [2, 1]),
    "a hinge on a diagonal": (
        lambda x: 1 + np.maximum(x[0] + x[1], 0) ** 2 + (x[0] - x[1]) ** 2,
        [1, 2],
    ),
    "a ratio": (lambda x: 1 + np.sum((x[0] / x[1] * T - 3 * T) ** 2), [1, 1]),
    "two valleys that cross": (lambda x: 1 + (x[0] * x[1]) ** 2, [3, 2]),
    "a well behind a plateau": (lambda x: 2 - np.exp(-(x[0] ** 2)) + (x[1] - 1) ** 2, [30, 0]),
}


@pytest.mark.parametrize("method", ["newton", "dfp", "lbfgs"])
@pytest.mark.parametrize("case", NO_MINIMUM)
def test_a_slope_that_rounding_hides_is_no_minimum(case, method):
    f, start = NO_MINIMUM[case]
    result = mg.minimize(f, start, method, max_iter=1200)
    assert not result.success and result.fun < f(np.array(start, float))


@pytest.mark.parametrize("method", ["newton", "dfp", "lbfgs"])
@pytest.mark.parametrize("case", LEVEL_MINIMA)
def test_a_minimum_need_not_be_isolated(case, method):
    result = mg.minimize(*LEVEL_MINIMA[case], method)
    assert result.success and result.fun == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("method", ["newton", "bfgs"])
def test_a_minimum_far_from_0_keeps_its_digits(method):
    result = mg.minimize(lambda x: rosenbrock(x - 1e9), np.add(START, 1e9), method)
    assert result.success and abs(result.x - 1e9 - 1).max() < 1e-5


@pytest.mark.parametrize("method", ["newton-cg", "lbfgs"])
def test_a_flat_valley_of_minima_among_many_variables(method):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(400, 100)) @ rng.normal(size=(100, 300)), rng.normal(size=400)
    result = mg.least_squares(lambda x: A @ x - b, np.zeros(300), method)
    assert result.success
    np.testing.assert_allclose(A @ result.x, A @ np.linalg.lstsq(A, b)[0], atol=1e-7)


def test_running_out_on_the_wall_of_a_narrow_valley_is_no_success():
    def f(x):  # Powell's badly scaled function, whose minimum is at x[1] = 9.1
        return (1e4 * x[0] * x[1] - 1) ** 2 + (np.sum(np.exp(-x)) - 1.0001) ** 2

    assert mg.minimize(f, [0, 100], "newton", max_iter=501).status == "out of iterations"


@pytest.mark.parametrize("start", [0.0, -1.0])
def test_a_variable_that_is_clipped_away_is_tried_beyond_its_edge(start):
    target = np.array([2.0, -1, 1e-3, 40, -5])
    result = mg.minimize(lambda x: np.sum((np.clip(x, 0, None) - target) ** 2), np.full(5, start))
    assert result.success
    np.testing.assert_allclose(result.x.clip(0), target.clip(0), atol=1e-9)


@pytest.mark.parametrize("method", ["lm", "bfgs"])
def test_a_peak_that_has_underflowed_is_not_an_unused_variable(method):
    t = np.linspace(7e4, 7.1e4, 40)

    def curve(b):
        return b[0] * np.exp(-(((t - b[1]) / b[2]) ** 2)) + b[3]

    y = curve([2, 70500, 90, 1])
    far, near = (
        mg.least_squares(lambda b: curve(b) - y, start, method, max_iter=300)
        for start in ([1, 1, 1e-3, 0], [1, 70450, 100, 0])
    )
    assert far.status == "stalled" and far.x[3] == pytest.approx(y.mean())
    assert near.success and near.cost < 1e-20


@pytest.mark.parametrize("method", ["bfgs", "newton"])
@pytest.mark.parametrize(
    "fading",
    [
        lambda z: np.logaddexp(0, -z),
        lambda z: np.logaddexp2(-z, 0),
        lambda z: 0.5**z,
        lambda z: mg.softplus(-z),
        lambda z: -mg.log_softmax(np.stack([z, 0 * z]), axis=0)[0],
        mg.Op("fade", lambda z: np.exp(-z), lambda g, out, z: -g * out),
    ],
)
def test_a_loss_that_has_underflowed_to_0_is_no_minimum(fading, method):
    margins = np.array([[1.0, 0.5], [2, -1], [0.3, 1]])
    result = mg.minimize(lambda w: np.sum(fading(margins @ w)), [2e4, 1e4], method)
    assert result.fun == 0 and result.status == "stalled"


def test_a_saturated_variable_is_no_obstacle_when_the_residuals_are_0():
    assert mg.least_squares(lambda b: [b[0] * np.tanh(b[1]) - 2], [1.0, 50.0]).success


def test_terms_that_have_merged_are_split_again():
    t = np.linspace(0, 3, 30)
    y = np.exp(-t) + 2 * np.exp(-4 * t)
    result = mg.least_squares(lambda b: np.exp(-t[:, None] * b[2:]) @ b[:2] - y, np.ones(4))
    assert result.success
    np.testing.assert_allclose(np.sort(result.x[2:]), [1, 4])


def test_a_tiny_variable_that_matters_is_not_taken_for_0():
    t = np.linspace(200, 300, 12)
    y = 1e-15 * np.exp(0.11 * t)
    result = mg.least_squares(lambda b: b[0] * np.exp(b[1] * t) - y, [1e-6, 0.2])
    assert result.success == np.allclose(result.x, [1e-15, 0.11], rtol=1e-6, atol=0)
    assert result.cost <= y @ y


def test_a_hessian_that_the_ground_contradicts_verifies_nothing():
    slope = mg.Op("slope", lambda x: 2 * x, lambda g, out, x: -g)  # its own slope is wrong
    square = mg.Op("square", np.square, lambda g, out, x: g * slope(x))
    result = mg.minimize(lambda x: square(x - 1), 3.0)
    assert result.status == "stalled" and result.x == pytest.approx(1)


@pytest.mark.parametrize("size", [250, 2500])
def test_a_faint_saddle_among_many_variables_is_left(size):
    curvatures = np.append(np.logspace(0, 3, size - 1), -1e-3)
    result = mg.minimize(lambda x: curvatures @ x**2 + x[-1] ** 4, np.zeros(size), "newton-cg")
    assert result.success and result.fun == pytest.approx(-2.5e-7)


@pytest.mark.parametrize("offset", [0, 50, 2e5])
def test_float32_succeeds_only_where_its_floats_are_close_enough(offset):
    result = mg.minimize(lambda x: rosenbrock(x - offset), np.float32(START) + offset)
    assert result.success == (result.fun < 1e-3) == (offset < 1e3)


PLATEAUS = {  # each starts on flat ground, and is 0 at its minimum
    "narrow ramps": (lambda x: np.sum((np.clip(x, 2, 3) - 2.7) ** 2), [700.0, -55.0, 20.0]),
    "a far edge": (lambda x: (np.maximum(x[0], 1e5) / 1e5 - 2) ** 2, [1.0]),
    "a difference": (lambda x: (np.clip(x[0] - x[1], -1, 1) - 0.3) ** 2, [9.0, 0.0]),
    "along a valley": (
        lambda x: (np.clip(x[0] - x[1], -1, 1) - 0.3) ** 2 + (x[0] + x[1]) ** 2,
        [9.0, 0.0],
    ),
    "opposite ways": (lambda x: (np.maximum(x[0], 0) * np.minimum(x[1], 0) + 1) ** 2, [-1.0, 1.0]),
}


@pytest.mark.parametrize("name", PLATEAUS)
@pytest.mark.parametrize("jit", [False, True])
def test_a_run_finds_the_way_off_a_clipped_plateau(name, jit):
    result = mg.minimize(*PLATEAUS[name], jit=jit)
    assert result.success and result.fun < 1e-20


@pytest.mark.parametrize("method", ["lm", "bfgs", "newton"])
@pytest.mark.parametrize("combine", [np.add, np.multiply])
def test_a_redundant_pair_that_has_grown_far_from_its_start_is_a_minimum(combine, method):
    t = np.linspace(1, 5, 15)
    y = 900 * t + np.cos(7 * t)
    result = mg.least_squares(lambda b: combine(b[0], b[1]) * t - y, [1.0, 1.0], method)
    assert result.success and combine(*result.x) == pytest.approx(t @ y / (t @ t))


def test_merged_terms_that_cancel_are_split_where_their_valley_passes_0():
    t = np.linspace(0, 3, 30)
    y = np.exp(-t) + 2 * np.exp(-4 * t)

    def residuals(b):
        return np.exp(-t[:, None] * b[2:]) @ b[:2] - y

    size, rate = mg.least_squares(lambda b: b[0] * np.exp(-b[1] * t) - y, [1.0, 1.0]).x
    result = mg.least_squares(residuals, [size + 30, -30, rate, rate])
    assert not result.success or result.cost < 1e-20


def test_a_long_fit_is_verified_without_the_hessian():
    t = np.linspace(0, 3, 10_000)
    y = 2 * np.exp(-t) + 0.1 * np.cos(40 * t)
    lm, newton = (
        mg.least_squares(lambda b: b[0] * np.exp(-b[1] * t) - y, [1.0, 2.0], method)
        for method in ("lm", "newton")
    )
    assert lm.success and lm.nhev == 0
    np.testing.assert_allclose(lm.x, newton.x, rtol=1e-10)


@pytest.mark.parametrize("bend", [0.5, 0.5001, 0.6, 5])
@pytest.mark.parametrize("size", [2, 12])
def test_a_saddle_at_which_j_has_full_rank_is_no_minimum(size, bend):
    """The run keeps z at 0, where the loss falls along z and JᵀJ says that it rises."""

    padding = np.zeros(10_000)  # so that JᵀJ is tried first

    def residuals(x):
        z = x[0] - x[-1]
        return [
            z,
            1 - bend * z**2 - z**4,
            np.sinh(x[0] + x[-1] - 2),
            np.sinh(x[1:-1] - 1),
            padding * z,
        ]

    result = mg.least_squares(residuals, np.full(size, 2.0))
    assert result.success and result.cost < 0.49


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("at", [1, -1])
def test_an_inflection_that_is_convex_on_the_way_in_is_passed(at, side):
    def f(x):
        u, v = side * (x[0] - at), x[1] - 2
        return u * abs(u) + u**4 + v**2 + v**4

    result = mg.minimize(f, [at + side * (3 - at), 1.0], "gradient-descent")
    assert result.success and result.fun == pytest.approx(-0.25)


def test_a_cubic_far_from_0_has_no_minimum():
    result = mg.minimize(lambda x: (x[0] - 1000) ** 3 + (x[1] - 2) ** 2 + 5, [1002.0, 1], "lbfgs")
    assert result.status == "diverged"


def test_a_flat_minimum_is_found_well_within_the_rough_tolerance():
    result = mg.minimize(lambda x: np.sum((x - 1) ** 4), [3.0, -2.0], "ssbroyden")
    assert result.success and abs(result.x - 1).max() < 1e-8


def test_a_long_fit_in_float32_keeps_its_digits():
    t = np.linspace(0, 4, 6000, dtype=np.float32)
    y = 2 * np.exp(-t) + np.float32(0.1) * np.cos(40 * t)
    single, double = (
        mg.least_squares(lambda b: b[0] * np.exp(-b[1] * t) - y, np.array([1, 2], dtype))
        for dtype in (np.float32, np.float64)
    )
    assert single.success
    np.testing.assert_allclose(single.x, double.x, rtol=3e-7)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("rows", [10, 6000])
@pytest.mark.parametrize("start", [0.0, 0.5])
def test_a_join_that_is_landed_on_is_checked_on_both_sides(side, rows, start):
    """The loss is u²/2 and a constant on one side of u = 0, and falls away on the other."""
    t = np.linspace(-1, 1, rows)

    def residuals(b):
        u = side * (b[0] - 1)
        beyond = np.minimum(u, 0)
        return np.concatenate([(b[1] - 2) * t, np.stack([u, 1 - 2 * beyond**2])])

    result = mg.least_squares(residuals, [1 + side * start, 2.0])
    assert not result.success or result.cost < 0.49
