"""Forward mode gives the Jacobian that backprop gives."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.engine.forward import can_push, push_forward
from microgradopt.engine.pullback import nodes_between

A = np.arange(6.0).reshape(3, 2)
FUNCTIONS = {
    "broadcasting": lambda x: np.sin(x[0]) * A[:, :1, None] + x[1, 2] + x,
    "choices": lambda x: np.where(x > 0, x**2, np.maximum(x, -0.5)),
    "matrices": lambda x: (x @ A) @ x @ x.T,
    "vectors": lambda x: x[0] @ A + x @ x[1] + x[0] @ x[1] + x[:, 0] @ x @ A,
    "sums": lambda x: x.sum(0) * x.sum(1, keepdims=True) + np.sum(x[0, 0] + A),
    "joining": lambda x: np.concatenate([x.T, A, np.broadcast_to(x[0, :2], (2, 2))]).ravel(),
    "picking": lambda x: x[[1, 1, 0]][..., None, ::-1] + x[[0, 1], [2, 0]][1],
    "stacks": lambda x: (x[None] * A[:, :1, None]) @ (x.T[None] * A[:, 1:, None]),
    "indices apart": lambda x: (x * A[:, :1, None])[0, :, [0, 2]],
    "a gradient": lambda x: mg.gradients(np.sum(x[[0, 0]] ** 3 * x[1, 1:2]), [x])[0],
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_matches_backprop(name):
    x = mg.Tensor(np.random.default_rng(0).normal(size=(2, 3)), requires_grad=True)
    y = FUNCTIONS[name](x)
    nodes = nodes_between([y], [x])
    assert can_push(nodes)
    columns = push_forward(nodes, {x: np.eye(6).reshape(6, 2, 3)}, False, True)
    rows = [mg.gradients(element, [x])[0].data.ravel() for element in y.ravel()]
    np.testing.assert_allclose(columns.reshape(6, -1).T, rows, atol=1e-12)


@pytest.mark.parametrize("f", [np.max, mg.softmax])
def test_says_when_it_has_no_rule(f):
    x = mg.Tensor(np.ones((2, 2, 2)), requires_grad=True)
    assert not can_push(nodes_between([f(x)], [x]))
