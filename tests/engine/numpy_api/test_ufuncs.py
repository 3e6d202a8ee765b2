"""Elementwise functions and operators, on shapes that broadcast."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as shapes
from scipy import special

import microgradopt as mg

from .checks import any_shape, check, quick

UNARY = {
    **{
        name: getattr(np, name)
        for name in """exp exp2 expm1 log log2 log10 log1p sqrt square reciprocal negative positive
        sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arctanh copy ravel transpose
        squeeze atleast_1d atleast_2d zeros_like ones_like isnan isinf isfinite
        logical_not""".split()  # noqa: SIM905
    },
    "arccosh": lambda x: np.arccosh(1 + x),
    "abs": lambda x: abs(x - 0.5) + np.abs(0.6 - x) + np.fabs(x - 0.4),
    "steps": lambda x: x * (np.sign(x - 0.5) + np.floor(4 * x) + np.ceil(3 * x)),
    "clip": lambda x: np.clip(x, 0.4, 0.7) + x.clip(max=0.5) + np.clip(x, 0.5, None),
    "powers": lambda x: x**3 + x**-1.5 + 2**x + x**0 + (-x) ** 2,
    "numbers": lambda x: (1 - x) / 3 + 2 / x - 4 * +x + 2 % x + 2 // x,
    "full_like": lambda x: x * np.full_like(x, 3) + np.full_like(x, np.sum(x)),
    "astype": lambda x: x.astype(np.float64) * (4 * x).astype(int),
    "bits": lambda x: np.where((16 * x).astype(int) >> 2 == 1, x, -x),
    "methods": lambda x: (1 * x).flatten().copy().T,
}


@pytest.mark.parametrize("name", UNARY)
@quick(3)
@given(any_shape(min_side=0))
def test_of_one_array(name, shape):
    check(UNARY[name], shape)


BINARY = {
    **{
        name: getattr(np, name)
        for name in """add subtract multiply divide power remainder floor_divide hypot arctan2
        logaddexp maximum minimum less less_equal greater greater_equal equal not_equal
        logical_and logical_or logical_xor""".split()  # noqa: SIM905
    },
    "where": lambda x, y: np.where(x > y, x * y, np.sin(y)),
    "masks": lambda x, y: np.where(~(x > 0.5) & (y < 0.6) | (x > y) ^ (y > 0.4), x, y),
    "clip": lambda x, y: np.clip(x, y - 0.1, y + 0.1),
}


@pytest.mark.parametrize("name", BINARY)
@quick(4)
@given(shapes.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=3))
def test_of_two_arrays_that_broadcast(name, drawn):
    check(BINARY[name], *drawn.input_shapes)


@pytest.mark.parametrize("f", [np.round, np.trunc, np.argsort, np.count_nonzero, np.nonzero])
def test_functions_with_no_slope_take_tracked_tensors(f):
    x = np.array([1.6, 0.0, -2.3])
    np.testing.assert_array_equal(f(mg.Tensor(x, requires_grad=True)), f(x))


def test_logarithms_of_exact_powers_are_exact():
    digits = mg.jit(lambda x, y: (np.floor(np.log10(x)), np.ceil(np.log2(y))))
    powers = np.arange(1, 23.0)
    assert np.array_equal(digits(10**powers, 2 ** (2 * powers)), [powers, 2 * powers])


@pytest.mark.parametrize("x", [0.0, 1e-9, 0.0397, 0.0399, 0.3])
def test_the_curvature_of_sinc_is_accurate_near_zero(x):
    y = np.pi * x  # sinc is the spherical Bessel function j₀
    exact = np.pi**2 * (2 * special.spherical_jn(2, y) - special.spherical_jn(0, y)) / 3
    assert mg.grad(mg.grad(np.sinc))(x) == pytest.approx(exact, rel=1e-11)


@pytest.mark.parametrize("add", [np.logaddexp, np.logaddexp2])
def test_impossible_states_get_no_gradient(add):
    def f(v):
        return add(add(v[0], v[1]), v[2])

    v = np.array([-np.inf, -np.inf, 0.5])
    assert mg.grad(f)(v).tolist() == [0, 0, 1]
    assert not mg.hessian(f)(v).any()


@pytest.mark.parametrize("name", "gamma gammaln digamma erf erfc ndtr log_ndtr log_expit".split())  # noqa: SIM905
def test_fourth_derivatives(name):
    assert mg.gradcheck(getattr(special, name), np.array([-1.4, 0.6, 3.2]), order=4)


def test_the_tails_keep_their_digits():
    slope = mg.grad(special.log_ndtr)
    assert slope(-1e4) == pytest.approx(1e4 + 1e-4, rel=1e-14)  # −x − 1/x + 2/x³ − ...
    assert mg.grad(slope)(-50.0) == pytest.approx(-1 + 50.0**-2 - 6 * 50.0**-4, rel=1e-8)
    assert mg.grad(special.expit)(50.0) == pytest.approx(np.exp(-50), rel=1e-12, abs=0)


def test_a_count_of_zero_at_a_rate_of_zero():
    counts = np.array([0, 3])
    gradient = mg.grad(lambda rate: special.xlogy(counts, rate).sum())(np.array([0.0, 2.0]))
    assert gradient.tolist() == [0, 1.5]
