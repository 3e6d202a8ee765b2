"""Bounds hold at every call of f, for every method, and minima on them are found exactly."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.training.methods import METHODS, SECOND_ORDER

LOW, HIGH = np.array([0, -np.inf, -1, -1e12]), np.array([np.inf, 0.2, 1, 1e12])


def by_every_active_set(A, y):
    """The best of the fits that hold some variables on a bound and leave the others free."""
    fits = []
    for held in map(np.array, itertools.product(*zip([np.nan] * 4, LOW, HIGH))):
        x, free = np.nan_to_num(held, posinf=1e12, neginf=-1e12), np.isnan(held)
        x[free] = np.linalg.lstsq(A[:, free], y - A @ x)[0]
        fits += [x] if ((x >= LOW) & (x <= HIGH)).all() else []
    return min(fits, key=lambda x: np.sum((A @ x - y) ** 2))


@pytest.mark.parametrize("method", SECOND_ORDER)
@pytest.mark.parametrize("seed", range(3))
def test_bounded_least_squares_from_a_start_on_the_bounds(seed, method):
    rng = np.random.default_rng(seed)
    A, y = rng.normal(size=(9, 4)), rng.normal(0, 4, 9)

    def residuals(x):
        assert ((x.data >= LOW) & (x.data <= HIGH)).all()
        return A @ x - y

    result = mg.least_squares(residuals, [0, 0.2, -1, 0], method, bounds=(LOW, HIGH))
    assert result.success
    np.testing.assert_allclose(result.x, by_every_active_set(A, y), rtol=1e-7)
    np.testing.assert_allclose(result.grad, result.fun @ A, atol=1e-12)
    assert ((result.path >= LOW) & (result.path <= HIGH)).all()


@pytest.mark.parametrize("method", [name for name in METHODS if name != "lm"])
def test_every_method_takes_bounds(method):
    def f(x):
        assert x[0] >= 0 and x[1] <= 1
        return np.sum((x - np.array([-1, 2, 0.5])) ** 2)

    pairs = [(0, None), (None, 1), (-5, 5)]
    result = mg.minimize(f, [-3, 0.8, 0.3], method, bounds=pairs, max_iter=400)
    np.testing.assert_allclose(result.x, [0, 1, 0.5], atol=0.02)


@pytest.mark.parametrize("jit", [False, True])
def test_forms_of_bounds(jit):
    def f(p):
        return [p["a"] - 5, p["w"] + 5]

    start = {"a": 0.0, "w": np.zeros(2)}
    sides = {"a": 0, "w": [-1, -2]}, {"a": 3, "w": np.inf}
    for bounds in sides, ([0, -1, -2], 3), SimpleNamespace(lb=[0, -1, -2], ub=3):
        x = mg.least_squares(f, start, jit=jit, bounds=bounds).x
        assert (x["a"], x["w"].tolist()) == (3, [-1, -2])


def test_float32_stays_inside_and_equal_bounds_fix_a_variable():
    def f(x):
        assert x.dtype == np.float32 and 0 <= x[0].item() <= 0.1 and x[1] == 1
        return np.sum(x * np.log(x))

    result = mg.minimize(f, np.float32([1, 2]), bounds=[(0, 0.1), (1, 1)])
    assert result.success and result.x[0] == pytest.approx(0.1)


@pytest.mark.parametrize("size", [1e-19, 1, 1e9])
def test_a_bound_costs_no_digits(size):
    result = mg.minimize(lambda x: np.cosh(x / size - 1.6), size, bounds=[(0, 1e12)])
    assert result.success and result.x == pytest.approx(1.6 * size, rel=1e-9, abs=0)


@pytest.mark.filterwarnings("error")
def test_the_largest_float_is_no_bound():
    most = np.finfo(float).max
    assert mg.least_squares(lambda x: x - 3, 0.0, bounds=(-most, most)).x == pytest.approx(3)


def test_a_maximum_on_a_bound_is_left():
    assert mg.minimize(lambda x: -(x**2), 0.0, bounds=[(0, 2)]).x == 2


@pytest.mark.parametrize(
    ("solve", "bounds", "message"),
    [
        (mg.minimize, [(1, 0)], "no higher"),
        (mg.minimize, [(np.nan, 0)], "a number"),
        (mg.minimize, (0, 1), "for each variable"),
        (mg.minimize, [(0, 1)] * 3, "2 variables"),
        (mg.least_squares, (3, 4), "outside"),
        (mg.least_squares, [(0, 5)] * 3, "lower bounds"),
    ],
)
def test_bad_bounds_are_named(solve, bounds, message):
    with pytest.raises(ValueError, match=message):
        solve(lambda x: x @ x, [1.0, 2.0], bounds=bounds)


def test_a_fixed_variable_is_not_taken_for_a_saturated_one():
    result = mg.minimize(lambda x: np.sum((x - 3) ** 2), [1.0, 1.0], bounds=[(1, 1)] * 2)
    assert result.success and result.fun == 8

    def f(x):  # leaving the plateau of x[1] moves the free variable behind x[0] too
        return x[0] ** 2 + (np.maximum(x[1], 2) - 3) ** 2

    result = mg.minimize(f, [1.0, 1.0], bounds=[(1, 1), (None, None)])
    assert result.success and np.allclose(result.x, [1, 3])
