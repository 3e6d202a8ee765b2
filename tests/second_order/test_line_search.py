"""The line searches keep their promises, at any constants."""

import math

import numpy as np
import pytest

from microgradopt.second_order import Armijo, StrongWolfe, Wolfe
from microgradopt.second_order.line_search import Trial, choose


def random_line(rng):
    """A wavy parabola, at any scale, that starts downhill."""
    centre, height = 10 ** rng.uniform(-4, 4), 10 ** rng.uniform(-8, 8)
    wave, frequency = rng.uniform(0, 0.1), rng.uniform(1, 15)

    def line(step):
        t = step / centre
        value = (t - 1) ** 2 + wave * math.sin(frequency * t)
        slope = 2 * (t - 1) + wave * frequency * math.cos(frequency * t)
        return Trial(step, height * value, height * slope / centre)

    return line


@pytest.mark.parametrize(
    ("c1", "c2"), [(1e-4, 0.9), (1e-4, 0.1), (0.3, 0.4), (1e-8, 1e-4), (0.6, 0.99)]
)
def test_both_wolfe_conditions_hold(c1, c2):
    rng = np.random.default_rng(0)
    for _ in range(300):
        line = random_line(rng)
        start = line(0.0)
        found = StrongWolfe(c1, c2)(line, start)
        assert found.step > 0 and found.value <= start.value + c1 * found.step * start.slope
        assert abs(found.slope) <= c2 * abs(start.slope)


@pytest.mark.parametrize("c1", [1e-4, 0.3, 0.9])
def test_armijos_condition_holds(c1):
    rng = np.random.default_rng(1)
    for _ in range(300):
        line = random_line(rng)
        start = line(0.0)
        found = Armijo(c1)(line, start)
        assert 0 < found.step <= 1 and found.value <= start.value + c1 * found.step * start.slope


@pytest.mark.parametrize("search", [Armijo(), StrongWolfe()])
@pytest.mark.parametrize(
    "bad", [(math.nan, math.nan), (math.inf, 0), (-math.inf, 0), (-9, math.nan)]
)
def test_backs_away_from_values_that_are_not_finite(search, bad):
    def line(step):
        return Trial(step, *bad) if step > 1e-9 else Trial(step, -step, -1)

    found = search(line, line(0.0))
    assert 1e-11 < found.step <= 1e-9


@pytest.mark.parametrize("search", [Armijo(), StrongWolfe()])
def test_stays_put_if_nothing_is_lower(search):
    start = Trial(0.0, 0.0, -1.0)
    assert search(lambda step: Trial(step, step, 1.0), start) is start


def test_slopes_guide_it_where_values_are_lost_in_rounding():
    def line(step):
        return Trial(step, 1e20 + (step - 0.3) ** 2, 2 * (step - 0.3))

    assert StrongWolfe(c2=0.01)(line, line(0.0), noise=1e5).step == pytest.approx(0.3)


@pytest.mark.parametrize("make", [lambda: Armijo(1), lambda: StrongWolfe(0.5, 0.4)])
def test_impossible_constants_are_refused(make):
    with pytest.raises(ValueError, match="c1"):
        make()


def test_the_weak_search_steps_well_past_a_kink():
    def line(step):
        return Trial(step, abs(step - 7), math.copysign(1, step - 7))

    found = Wolfe()(line, line(0.0))
    assert found.slope > 0 and 1e-3 < found.value < 7


@pytest.mark.parametrize("search", [Armijo(0.1), Wolfe(c2=0.5), StrongWolfe(c2=0.5)])
def test_a_search_is_rebuilt_from_its_fields(search):
    assert choose(vars(search)) == search
    assert choose({"c1": 0.1, "c2": 0.2, "max_trials": 9}) == StrongWolfe(0.1, 0.2, 9)
