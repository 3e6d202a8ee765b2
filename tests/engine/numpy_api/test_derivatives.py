"""Each call in `cases`, against finite differences to second order, in float32 and under vmap."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.trees import leaves

from .cases import DIFFERENTIABLE
from .test_same_as_numpy import name_of, variant

pytestmark = pytest.mark.filterwarnings("ignore")


def as_loss(function):
    """One number that depends on every finite output, and not linearly."""

    def loss(*xs):
        outputs = [1.0 * y for y in leaves(function(*xs))]
        finite = [np.where(np.isfinite(y), y, 0).ravel() for y in outputs]
        return sum(np.sum(np.arcsinh(y) * np.cos(np.arange(y.size))) for y in finite)

    return loss


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=name_of)
def test_derivatives(call):
    case = variant(call, "")
    loss, everything = as_loss(case.function), tuple(range(len(case.arrays)))
    gaps = [np.where(np.isnan(x), x, 0) for x in case.arrays]
    filled = [np.nan_to_num(x) for x in case.arrays]
    assert mg.gradcheck(lambda xs: loss(*(x + gap for x, gap in zip(xs, gaps))), filled, order=2)

    gradient = mg.grad(loss, everything)
    expected = gradient(*case.arrays)
    for found, exact in zip(gradient(*(x.astype(np.float32) for x in case.arrays)), expected):
        assert found.dtype == np.float32
        assert np.allclose(found, exact, 1e-3, 1e-3 * np.max(abs(exact)) + 1e-5)

    batches = [np.stack([0.97 * x, x]) for x in case.arrays]
    for found, exact in zip(mg.vmap(gradient)(*batches), expected):
        np.testing.assert_allclose(found[1], exact, 1e-9, 1e-12)

    compiled = mg.jit(gradient, backend="numpy")
    compiled(*(batch[0] for batch in batches))  # it is recorded at other values
    for found, exact in zip(compiled(*case.arrays), expected):
        np.testing.assert_allclose(found, exact, 1e-9, 1e-12)


@pytest.mark.parametrize("call", DIFFERENTIABLE, ids=name_of)
def test_forward_mode_agrees_with_backprop(call):
    case = variant(call, "")
    loss, rng = as_loss(case.function), np.random.default_rng(1)
    v = [rng.normal(size=x.shape) for x in case.arrays]
    gradient = mg.grad(lambda xs: loss(*xs))(case.arrays)
    slope = sum(np.sum(g * d) for g, d in zip(gradient, v))

    def along_v(t):
        return loss(*(x + t * d for x, d in zip(case.arrays, v)))

    np.testing.assert_allclose(mg.jvp(along_v, 0.0, 1.0)[1], slope, 1e-8, 1e-10)
    tall = mg.jacobian(lambda t: along_v(t) * np.ones(50))(0.0)
    np.testing.assert_allclose(tall, np.full(50, slope), 1e-8, 1e-10)
    np.testing.assert_allclose(mg.hessian(along_v)(0.0), mg.hvp(along_v, 0.0, 1.0), 1e-8, 1e-10)
