"""The hardest of Moré, Garbow and Hillstrom's problems at three scales, and the rest at one."""

import pytest

from .mgh import PROBLEMS, solve

METHODS = ["newton", "newton-cg", "bfgs", "lbfgs", "lm"]
HARD = ["powell_badly_scaled", "brown_badly_scaled", "jennrich_sampson", "powell_singular", "biggs"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("name", "scale"),
    [*((name, 1) for name in PROBLEMS), *((name, s) for name in HARD for s in (1e-8, 1e8))],
)
def test_reaches_the_published_minimum_and_says_so(name, scale, method):
    result = solve(name, method, scale)
    assert result.success and PROBLEMS[name].is_solved_at(result.x)
