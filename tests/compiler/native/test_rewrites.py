"""What is rewritten for speed still gives NumPy's result."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import NativeProgram
from microgradopt.compiler.native.rewrites import reuse_exponentials

from .support import native, recorded, whole_numbers


def test_a_bias_and_a_relu_leave_one_call():
    def layer(x, w, b):
        return mg.relu(x @ w + b)

    x, w, b = whole_numbers(5, 7), whole_numbers(7, 16), whole_numbers(16)
    x[0, 0] = np.nan
    np.testing.assert_array_equal(native(layer)(x, w, b), layer(x, w, b))
    (stretch,) = NativeProgram(recorded(layer, x, w, b)).stretches
    assert len(stretch.inner) == 1


@pytest.mark.parametrize("shape", [(), (5, 1), (1, 16), (5, 16), (3, 5, 16)])
def test_whatever_is_added_to_a_product(shape):
    def f(x, w, b):
        product = x @ w
        return b + x[::-1] @ w, np.maximum(x @ -w, 0) + b, (x + 1) @ w + b.T.T, product + b, product

    arguments = whole_numbers(5, 7), whole_numbers(7, 16), whole_numbers(*shape)
    for got, expected in zip(native(f)(*arguments), f(*arguments)):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_softmax_takes_each_exponential_once():
    x = np.array([[1000.0, 999, -np.inf], [-700, 0, 3]])
    steps = reuse_exponentials(recorded(mg.softmax, x).instructions)
    assert [step.op.name for step in steps].count("exp") == 1
    np.testing.assert_allclose(native(mg.softmax)(x), mg.softmax(x), rtol=1e-13)


@pytest.mark.filterwarnings("ignore:overflow")
def test_exponentials_that_could_overflow_are_not_reused():
    def f(x):
        return np.exp(x - np.log(np.exp(x).sum()))

    np.testing.assert_array_equal(native(f)(np.array([1000.0, 1.0])), [0, 0])
