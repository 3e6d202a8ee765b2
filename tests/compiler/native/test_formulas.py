"""The vector formulas against NumPy's, over the whole range of floats."""

import numpy as np
import pytest

import microgradopt as mg

from .support import FLOATS, native


def whole_range(dtype):
    """Random bit patterns, which cover every exponent; the usual ranges densely; and the edges."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(100_000 * info.dtype.itemsize), dtype)
    dense = [rng.uniform(-limit, limit, 40_000) for limit in (1e-3, 1, 3, 25, 110, 760, 1e6)]
    edges = [0, np.inf, np.nan, 1, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    near_one = 1 + np.arange(-50, 50) * info.eps
    multiples_of_pi = np.arange(1, 5000) * np.pi / 2
    rest = np.concatenate([*dense, edges, np.negative(edges), near_one, multiples_of_pi])
    return np.concatenate([patterns, rest.astype(dtype)])


@pytest.mark.parametrize("bits", ["128", "512"])  # without a fused multiply-add, and with
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("f", [np.exp, np.log, np.tanh, np.expm1, np.log1p, np.sin, np.cos])
def test_within_4_ulp_over_the_whole_range(f, dtype, bits, use_machine):
    use_machine(bits)
    x = whole_range(dtype)
    with np.errstate(all="ignore"):
        exact = f(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        got = native(f)(x)
        finite = np.isfinite(rounded)
        errors = abs(got[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.nanmax(errors) <= 4
    assert np.isfinite(got[finite]).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_behave_as_in_numpy(dtype):
    special = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.0, 0.5], dtype)
    a, b = (x.ravel() for x in np.meshgrid(special, special))
    binary = [np.maximum, np.minimum, np.add, np.multiply, np.divide, np.power, np.less_equal]

    def f(a, b):
        unary = [np.sign(a), np.sqrt(a), np.floor(a), a**-1, a**0, np.isfinite(a), mg.relu(a)]
        rows = a.reshape(8, 8) * b.reshape(8, 8)
        reduced = [np.max(rows, 0), np.min(rows, 1), np.sum(rows, 1), rows @ rows]
        return [g(a, b) for g in binary] + [a == b, a != b, mg.sigmoid(a) > 0.5] + unary + reduced

    with np.errstate(all="ignore"):
        for got, expected in zip(native(f)(a, b), f(a, b), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)
