"""Curvature, against matrices known in closed form and against finite differences."""

import numpy as np
import pytest
from scipy.optimize import rosen_hess
from scipy.sparse.linalg import cg, eigsh

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.second_order import Curvature, GaussNewton

compiled_or_not = pytest.mark.parametrize("jit", [False, True])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def differences(model, value):
    """The Jacobian of `value()` by the model's weights, by central differences."""
    columns = []
    for p in model.parameters():
        for at in np.ndindex(p.shape):
            ends, middle = [], p.data[at]
            for h in (1e-5, -1e-5, 0):
                p.data[at] = middle + h
                ends.append(value())
            columns.append((ends[0] - ends[1]) / 2e-5)
    return np.array(columns).T


@compiled_or_not
def test_a_functions_curvature(jit):
    x, v = np.random.default_rng(0).normal(size=(2, 120))
    H, true = Curvature(rosenbrock, x, jit=jit), rosen_hess(x)
    np.testing.assert_allclose([H @ v, v @ H], [true @ v] * 2)
    np.testing.assert_allclose(H @ np.eye(120, 2), true[:, :2], atol=1e-9)
    np.testing.assert_allclose(H.dense(), true, atol=1e-9)
    assert H.trace() == pytest.approx(np.trace(true))
    assert H.trace(samples=200) == pytest.approx(np.trace(true), rel=0.02)
    spectrum = np.linalg.eigvalsh(true)
    for (values, vectors), expected in [(H.top(3), spectrum[:-4:-1]), (H.bottom(3), spectrum[:3])]:
        np.testing.assert_allclose(values, expected)
        np.testing.assert_allclose(true @ vectors, vectors * values, atol=1e-3)


def test_repeated_and_zero_eigenvalues():
    H = Curvature(lambda x: np.array([3, 3, 3, 1, 0, 0]) @ x**2 / 2, np.ones(6))
    np.testing.assert_allclose(H.top(6)[0], [3, 3, 3, 1, 0, 0], atol=1e-12)
    assert Curvature(np.sum, np.ones(3)).top(2)[0].tolist() == [0, 0]


def test_scipy_accepts_it():
    x, b = np.ones(50), np.arange(50.0)
    H, true = Curvature(rosenbrock, x), rosen_hess(x)
    np.testing.assert_allclose(cg(H, b, rtol=1e-12)[0], np.linalg.solve(true, b))
    np.testing.assert_allclose(eigsh(H, 2)[0], np.linalg.eigvalsh(true)[-2:])


def test_products_reuse_the_forward_pass():
    calls = []
    H = Curvature(lambda x: calls.append(1) or rosenbrock(x), np.ones(200_000))
    for _ in range(2):
        np.testing.assert_allclose((H @ np.ones(200_000))[1:-1], 202)
    assert len(calls) == 1
    with pytest.raises(MemoryError, match="L-BFGS"):
        H.dense()


@compiled_or_not
def test_a_models_curvature_stays_where_it_was_taken(jit):
    X, labels = datasets.moons(20)
    model = nn.MLP([2, 3, 2], "tanh", seed=0)

    def loss():
        return nn.cross_entropy(model(X), labels)

    def gradient():
        return np.concatenate([g.data.ravel() for g in mg.gradients(loss(), model.parameters())])

    true, H = differences(model, gradient), Curvature(loss, model.parameters(), jit=jit)
    model[0].weight.data[:] = 7
    np.testing.assert_allclose(H.dense(), true, atol=1e-8)
    np.testing.assert_allclose(H @ H.x, true @ H.x, atol=1e-8)
    assert (model[0].weight.data == 7).all()
    assert [part.shape for part in H.split(H.x)] == [p.shape for p in model.parameters()]


@compiled_or_not
def test_gauss_newton(jit):
    X, labels = datasets.moons(20)
    model = nn.MLP([2, 3, 1], "tanh", seed=0)
    J, p = differences(model, lambda: model(X).data.ravel()), mg.sigmoid(model(X)).data
    squares = GaussNewton(lambda: model(X), model.parameters(), jit=jit)
    np.testing.assert_allclose(squares.dense(), J.T @ J, atol=1e-7)
    logistic = GaussNewton(
        lambda: model(X), model.parameters(), lambda z: nn.binary_cross_entropy(z, labels), jit=jit
    )
    true = J.T @ (p * (1 - p) / 20 * J)
    np.testing.assert_allclose(logistic @ logistic.x, true @ logistic.x, atol=1e-8)
    np.testing.assert_allclose(logistic.dense(), true, atol=1e-8)


@compiled_or_not
def test_with_dropout_every_product_has_the_same_mask(jit):
    X, y = datasets.curve(20)
    model = nn.MLP([1, 6, 1], "tanh", dropout=0.5, seed=0)
    H = Curvature(lambda: nn.mse(model(X), y), model.parameters(), jit=jit)
    model(X)  # moves the random stream on
    np.testing.assert_allclose(H @ np.eye(19), H.dense(), atol=1e-12)


def test_a_loss_that_is_already_computed_or_constant():
    x = mg.Tensor([1.0, 2.0], requires_grad=True)
    loss = rosenbrock(x)
    np.testing.assert_allclose(Curvature(lambda: loss, [x]).dense(), rosen_hess(x.data))
    assert not Curvature(lambda x: 3.0, [1.0, 2.0]).dense().any()
