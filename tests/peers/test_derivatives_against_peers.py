"""The same code, differentiated here and by JAX, autograd, PyTorch and micrograd."""

from functools import partial

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from micrograd.engine import Value
from numpy.testing import assert_allclose
from torch.nn import functional

import microgradopt as mg
from microgradopt import nn

jax.config.update("jax_enable_x64", True)

rng = np.random.default_rng(0)
X, V = rng.normal(size=(2, 3, 3))
LABELS, WEIGHTS = np.array([2, 0, 2]), np.array([1.0, 2.0, 0.5])
close = partial(assert_allclose, rtol=1e-10, atol=1e-12)

FUNCTIONS = [
    lambda np, x: np.sum(np.tanh(x @ x.T) * np.logaddexp(x, x[0])),
    lambda np, x: np.linalg.norm(np.linalg.solve(x + 4 * np.eye(3), x[1])),
    lambda np, x: np.einsum("ij,jk,ki->", x, np.sin(x), x) / np.std(x),
    lambda np, x: np.prod(np.cumsum(x, axis=1)[:, ::-2]) + np.trace(np.outer(x[0], x[1]) ** 2),
    lambda np, x: np.sum(np.max(np.concatenate([x, np.arctan2(x, x.T + 1)]), axis=0) ** 3),
]


@pytest.mark.parametrize("f", FUNCTIONS)
def test_against_jax_and_autograd(f):
    ours = partial(f, np)
    for peer, theirs in [(jax, partial(f, jnp)), (autograd, partial(f, anp))]:
        close(mg.grad(ours)(X), peer.grad(theirs)(X))
        close(mg.hessian(ours)(X), peer.hessian(theirs)(X))
    close(mg.jvp(ours, X, V), jax.jvp(partial(f, jnp), (X,), (V,)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda z: nn.mse(z, V), lambda z: functional.mse_loss(z, torch.tensor(V))),
        (lambda z: nn.mae(z, V), lambda z: functional.l1_loss(z, torch.tensor(V))),
        (lambda z: nn.huber(z, V), lambda z: functional.huber_loss(z, torch.tensor(V))),
        (
            lambda z: nn.cross_entropy(z, LABELS, WEIGHTS),
            lambda z: functional.cross_entropy(z, torch.tensor(LABELS), torch.tensor(WEIGHTS)),
        ),
        (
            lambda z: nn.binary_cross_entropy(z, V > 0),
            lambda z: functional.binary_cross_entropy_with_logits(z, torch.tensor(1.0 * (V > 0))),
        ),
        (lambda z: mg.gelu(z).sum(), lambda z: functional.gelu(z, approximate="tanh").sum()),
    ],
)
def test_against_pytorch(ours, theirs):
    x = torch.tensor(X)
    close(ours(X), theirs(x))
    close(mg.grad(ours)(X), torch.autograd.functional.jacobian(theirs, x))
    close(mg.hessian(ours)(X), torch.autograd.functional.hessian(theirs, x))


def test_against_micrograd():
    def run(scalar):
        a, b = scalar(1.5), scalar(-0.7)
        h = a * b + 2
        for _ in range(3):
            h += (h * a - b).relu() / (1 + h**2) - (b - a).relu()
        h.backward()
        return h.data, a.grad, b.grad

    close(run(partial(mg.Tensor, requires_grad=True)), run(Value))
