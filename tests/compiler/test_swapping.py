"""A function that could tell a stand-in from an array still gives the eager result."""

import dataclasses
import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microgradopt as mg

from .helpers import assert_follows


def by_pattern(x):
    match x:
        case np.ndarray():
            return 2 * x
    return x


by_dispatch = functools.singledispatch(lambda x: x)
by_dispatch.register(np.ndarray, lambda x: 2 * x)
INPUTS = [np.zeros(2), np.zeros(2), np.zeros(2), np.array([9.0, -7.0])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 2 * x if isinstance(x, mg.Tensor) else x,
        lambda x: x**2 if isinstance(x, np.ndarray) else x**3,
        lambda x: x if isinstance(x.sum(), float) else -x,
        lambda x: 2 * x if type(x) is np.ndarray else x,
        lambda x: 2 * x if isinstance(type(x), type) else x,
        lambda x: -x if hasattr(x, "grad") else x,
    ],
)
def test_questions_about_types_get_the_eager_answers(jit, f):
    compiled = jit(f)
    for x in INPUTS:
        np.testing.assert_array_equal(compiled(x), f(x))
    assert "isinstance" not in globals()


@pytest.mark.parametrize(
    "f",
    [
        lambda x: 2 * x if x.__class__ is mg.Tensor else x,
        by_pattern,
        by_dispatch,
        lambda x: 2 * x if getattr(x, "flags", None) else x,
        lambda x: x * {"9": 2}.get(f"{x.astype(int)[0]}", 1),
        lambda x: x * np.isscalar(x.sum()),
        lambda x: ThreadPoolExecutor(1).submit(lambda: 2 * x).result(),
        lambda x: x + repr(x).startswith("array"),
    ],
)
def test_a_function_that_may_be_another_when_recorded_runs_eagerly(jit, f):
    compiled = jit(f)
    with pytest.warns(UserWarning, match="uncompiled"):
        found = [compiled(x) for x in INPUTS]
    np.testing.assert_array_equal(found, [f(x) for x in INPUTS])


@pytest.mark.parametrize(
    "f", [lambda x: x + time.perf_counter_ns(), lambda x: x + np.random.default_rng().normal()]
)
def test_a_function_that_never_repeats_itself(jit, f):
    compiled = jit(f)
    with pytest.raises(mg.RecordingError, match="second call"):
        compiled(1.0), compiled(1.0)


def test_a_rebound_number_that_is_turned_into_text(jit):
    compiled = jit(lambda x: x * {"0.5": 3}.get(str(rate), 1))
    for rate in (0.1, 0.2, 0.3, 0.4, 0.5):
        assert compiled(1.0) == (3 if rate == 0.5 else 1)


def test_a_function_with_no_result_is_judged_by_its_state():
    w = mg.Tensor([1.0])
    mg.jit(lambda x: w.assign(x + 2 * repr(x).startswith("array")))(np.zeros(1))
    assert w.item() == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_no_difference(dtype):
    x, compiled = np.full((1_000_000, 2), 100.1, dtype), mg.jit(lambda x: x.mean(0))
    for _ in range(3):  # NumPy's own float32 sum is far less exact
        np.testing.assert_allclose(compiled(x), 100.1, rtol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("f", [np.add, np.multiply, np.less, lambda a, b: np.negative(a)])
def test_numpy_turns_python_numbers_into_its_own(jit, f):
    def g(x, a, b):
        return x * f(a, b)[()]

    compiled, x = jit(g), np.ones(2, np.float32)
    for a in (1.0, 2.0, 3.0):
        np.testing.assert_array_equal(compiled(x, a, 3), g(x, a, 3), strict=True)


def test_a_large_array_in_a_frozen_object():
    box = dataclasses.make_dataclass("Box", ["A"], frozen=True, slots=True)(np.ones(200_000))
    assert_follows(mg.jit, lambda x: np.sum(x * box.A), lambda: box.A.fill(2), 1.0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("use", [np.sum, lambda A: float(A[0])])
def test_an_array_that_is_given_another_dtype(jit, use):
    A = np.ones(2)
    assert_follows(jit, lambda x: x * use(A), lambda: setattr(A, "dtype", np.int64), 1.0)
