"""A recording is checked against an eager run."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microgradopt as mg


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + 1 if type(x) is np.ndarray else x,
        lambda x: x + 1 if isinstance(x, mg.Tensor) else x,
        lambda x: x**2 if isinstance(x, np.ndarray) else x**3,
        lambda x: ThreadPoolExecutor(1).submit(lambda: 2 * x).result(),
        lambda x: x + hasattr(x, "grad"),
        lambda x: x + np.isscalar(x.sum()),
        lambda x: x + time.perf_counter_ns() % 10**6,
        lambda x: x + np.random.default_rng().normal(),
    ],
)
def test_a_function_that_is_another_when_recorded(jit, f):
    with pytest.raises(mg.RecordingError, match="another result under jit"):
        jit(f)(np.ones(2))


def test_a_function_with_no_result_is_judged_by_its_state():
    w = mg.Tensor([1.0])
    with pytest.raises(mg.RecordingError, match="another result"):
        mg.jit(lambda x: w.assign(x + isinstance(x, np.ndarray)))(np.zeros(1))
    assert w.item() == 1


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:overflow")
def test_rounding_is_no_difference(dtype):
    x = np.random.default_rng(0).normal(3, 1, (1000 if dtype is np.float16 else 200_000, 2))
    noise = mg.jit(lambda x: (x**2 - (x**2).mean(0)).sum(0), backend="numpy")(x.astype(dtype))
    assert np.abs(noise).max() < 0.01 * len(x)
