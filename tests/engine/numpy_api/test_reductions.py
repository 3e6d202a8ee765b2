"""Reductions, along drawn axes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import microgradopt as mg

from .checks import any_shape, check, quick, some_axes


@pytest.mark.parametrize(
    "f", [np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std, np.any, np.all]
)
@quick(8)
@given(st.data(), any_shape(min_dims=1), st.booleans())
def test_reductions(f, data, shape, keepdims):
    axis = data.draw(some_axes(len(shape)))
    check(lambda x: f(x, axis=axis, keepdims=keepdims), shape)


@pytest.mark.parametrize("f", [np.sum, np.prod, np.cumsum, np.linalg.norm])
def test_empty_arrays(f):
    check(f, (0, 3))


@pytest.mark.parametrize("x", [[2.0, 0, 3, 5, 7], [0.0, 2, 0], [1e-200, 1e-200, 1e200], [4.0]])
def test_products_need_no_division(x):
    x = np.array(x)
    others = [np.prod(np.delete(x, k)) for k in range(len(x))]
    np.testing.assert_allclose(mg.grad(lambda x: np.cumprod(x)[-1])(x), others)
    np.testing.assert_allclose(mg.grad(np.prod)(x), others)
