"""LayerNorm, BatchNorm and Embedding, against their formulas and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import zscore

import microgradopt as mg
from microgradopt import nn

X = np.random.default_rng(0).normal(3, 2, (7, 4))


@pytest.mark.parametrize(("layer", "axis"), [(nn.LayerNorm, 1), (nn.BatchNorm, 0)])
def test_standard_scores(layer, axis):
    assert_allclose(layer(4, eps=1e-300)(X).data, zscore(X, axis))
    assert mg.gradcheck(layer(4), X)
    with pytest.raises(ValueError, match="rows of 3"):
        layer(3)(X)


@pytest.mark.parametrize("backend", [None, "numpy", "native"])
def test_running_statistics_serve_in_evaluation(backend):
    layer = nn.BatchNorm(4, momentum=0.5)
    forward = mg.jit(layer, backend) if backend else layer
    for _ in range(3):
        forward(X)
    mean, variance = X.mean(0) * 7 / 8, X.var(0, ddof=1) * 7 / 8 + 1 / 8
    expected = (X - mean) / np.sqrt(variance + 1e-5)
    assert_allclose(forward(X[:1]).data, expected[:1])  # one row has no statistics of its own
    layer.eval()
    assert_allclose(forward(X).data, expected)
    assert_allclose(layer.running_mean.data, mean)


def test_batch_norm_pools_all_leading_axes():
    rows = X[:6].reshape(2, 3, 4)
    assert_allclose(nn.BatchNorm(4, eps=1e-300)(rows).data.reshape(6, 4), zscore(X[:6]))


def test_an_embedding_counts_each_use_of_a_row():
    table = nn.Embedding(4, 2, seed=0)
    out = table([[0, 3], [3, 3]])
    out.sum().backward()
    assert out.shape == (2, 2, 2)
    assert table.weight.grad[:, 0].tolist() == [1, 0, 0, 3]
    assert_allclose(table(np.array([2.0])).data, table.weight.data[2:3])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("code", [-1, 4, 0.5, np.nan])
def test_an_embedding_refuses_what_is_no_row_number(code, compiled):
    table = nn.Embedding(4, 2)
    forward = mg.jit(table) if compiled else table
    forward(np.zeros(1, type(code)))
    with pytest.raises(ValueError, match="from 0 to 3"):
        forward(np.array([code]))


def test_a_slice_shares_its_layers():
    model = nn.MLP([4, 5, 2], "tanh", seed=0).eval()
    body, head = model[:-1], model[-1:]
    assert type(body) is nn.Sequential and not body.training
    assert body.parameters()[0] is model.parameters()[0]
    assert_allclose(head(body(X)).data, model(X).data)


@pytest.mark.parametrize("name", ["mse", "mae", "huber", "binary_cross_entropy", "cross_entropy"])
def test_a_whole_weight_is_a_repeated_row(name):
    loss, weights = getattr(nn, name), np.array([2, 0, 1, 3, 1, 1, 4])
    y = np.arange(7) % 4 if name == "cross_entropy" else (X > 3) * 1.0
    repeated = loss(X.repeat(weights, 0), y.repeat(weights, 0))
    assert_allclose(loss(X, y, sample_weight=weights), repeated)
    assert loss(X, y, sample_weight=0 * weights) == 0
    with pytest.raises(ValueError, match="sample_weight must be finite and not negative"):
        loss(X, y, sample_weight=-weights)
