"""A missing value that the loss leaves out adds nothing to any derivative."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import microgradopt as mg
from microgradopt.engine.nans import has_nan, is_finite

rng = np.random.default_rng(0)
X, Y, W = rng.normal(size=(6, 2)), rng.normal(size=6), np.array([0.3, -0.7])
X[1, 0] = Y[4] = np.nan
KNOWN = ~np.isnan(X.sum(1) + Y)


def errors(w, x, y):
    return (np.tanh(x @ w) * w[0] + np.exp(x[:, 0] / w[1]) - y) ** 2


@pytest.mark.parametrize("transform", [mg.grad, mg.hessian, lambda f: mg.jit(mg.grad(f))])
@pytest.mark.parametrize(
    ("skipping", "plain"),
    [
        (np.nanmean, np.mean),
        (np.nanstd, np.std),
        (np.nanmax, np.max),
        (np.nanmedian, np.median),
        (lambda e: e[KNOWN].sum(), np.sum),
        (lambda e: np.where(np.isnan(e), 0, e).sum(), np.sum),
    ],
)
def test_it_is_as_if_the_rows_were_dropped(skipping, plain, transform):
    found = transform(lambda w: skipping(errors(w, X, Y)))(W)
    assert_allclose(found, transform(lambda w: plain(errors(w, X[KNOWN], Y[KNOWN])))(W), 1e-10)


@pytest.mark.parametrize("first", [np.ones(6), Y])
def test_a_compiled_gradient_follows_the_gaps(first):
    gradient = mg.jit(mg.grad(lambda w, y: np.nansum((w - y) ** 2)))
    for y in (first, Y[::-1].copy(), np.arange(6.0)):
        assert_allclose(gradient(0.5, y), 2 * np.nansum(0.5 - y))


def test_only_a_later_example_has_a_gap():
    ys = np.stack([np.ones(6), Y])
    curvature = mg.vmap(mg.hessian(lambda w, y: np.nansum((w - y) ** 4)), (None, 0))(0.5, ys)
    assert_allclose(curvature, 12 * np.nansum((0.5 - ys) ** 2, 1))


def test_a_value_that_replaces_a_gap_keeps_its_curvature_at_a_minimum():
    def loss(w):
        return np.sum(np.where(np.isnan(Y), w, 0) ** 2) + np.nansum(0 * w * w * Y)

    assert mg.hessian(loss)(0.0) == 2


@pytest.mark.filterwarnings("ignore")
def test_any_other_nan_is_still_an_error():
    with pytest.raises(FloatingPointError, match="result is NaN"):
        mg.grad(lambda w: np.mean(errors(w, X, Y)))(W)
    with pytest.raises(FloatingPointError, match="derivative of `sqrt`"):
        mg.grad(lambda w: np.nansum(np.sqrt(w) * Y[:, None]))(W)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("size", [1, 7, 64, 1001])
def test_one_bad_element_is_found_wherever_it_is(dtype, size):
    for position in {0, size // 2, size - 1}:
        for bad in (np.nan, np.inf, -np.inf):
            x = np.linspace(-1e30, 1e30, size).astype(dtype)
            assert is_finite(x) and not has_nan(x)
            x[position] = bad
            assert not is_finite(x) and not is_finite(x[::-1])
            assert has_nan(x) == has_nan(np.stack([x, np.full_like(x, np.inf)]).T) == np.isnan(bad)
