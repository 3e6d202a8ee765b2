"""The activations, against SciPy and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import microgradopt as mg

from .numpy_api.checks import an_axis, any_shape, check, quick


def normal_gelu(x):
    return x * special.expit(2 * (2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))


ACTIVATIONS = {
    mg.relu: lambda x: x * (x > 0),
    mg.leaky_relu: lambda x: np.maximum(x, 0.01 * x),
    mg.sigmoid: special.expit,
    mg.softplus: lambda x: np.logaddexp(x, 0),
    mg.gelu: normal_gelu,
}


@pytest.mark.parametrize("f", ACTIVATIONS)
@quick(3)
@given(any_shape())
def test_activations(f, shape):
    check(lambda x: f(8 * x - 4), shape, truth=lambda x: ACTIVATIONS[f](8 * x - 4))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
@quick(5)
@given(st.data(), any_shape(min_dims=1))
def test_softmax_and_its_kin(name, data, shape):
    axis = data.draw(st.none() | an_axis(len(shape)))
    ours, theirs = getattr(mg, name), getattr(special, name)
    check(lambda x: ours(x, axis), shape, truth=lambda x: theirs(x, axis))


def test_a_chain_of_logsumexp_may_pass_through_impossible_states():
    def likelihood(transitions):
        alpha = np.array([0, -np.inf, -np.inf])
        for _ in range(3):
            alpha = mg.logsumexp(alpha[:, None] + transitions + forbidden, axis=0)
        return alpha[2]

    forbidden = np.where(np.eye(3) + np.eye(3, k=1), 0, -np.inf)
    assert mg.gradcheck(likelihood, np.random.default_rng(0).normal(size=(3, 3)))
    assert mg.logsumexp(np.full(2, -np.inf)) == -np.inf


@pytest.mark.parametrize("f", [mg.softmax, mg.log_softmax, mg.logsumexp])
def test_dim_is_answered_with_axis(f):
    with pytest.raises(TypeError, match="write axis="):
        f(np.ones(2), dim=0)
