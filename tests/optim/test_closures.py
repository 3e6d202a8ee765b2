"""A step uses the gradient at the weights as they are, or refuses."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import optim


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit])
@pytest.mark.parametrize("forward", [np.tanh, lambda w: w[[0, 0]], lambda w: np.exp(w.T) + 1])
def test_an_old_forward_pass_is_refused(forward, wrap):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    opt, features = optim.SGD([w]), forward(w)
    step = wrap(lambda: opt.step(lambda: np.sum(features**2) + np.sum(w**2)))
    with pytest.raises((ValueError, RuntimeError), match="closure"):
        step(), step()
    assert opt.steps <= 1


def test_a_pass_made_just_before_each_step_is_right():
    w = mg.Tensor(1.0, requires_grad=True)
    opt = optim.SGD([w], lr=0.25)
    for _ in range(3):
        opt.step((w * w).copy)
    assert w.item() == 1 / 8


def test_an_old_pass_through_other_parameters_is_a_constant():
    body, head = (mg.Tensor(1.0, requires_grad=True) for _ in range(2))
    opt, feature = optim.SGD([head], lr=0.25), body * 1
    for _ in range(3):
        opt.step(lambda: (head * feature) ** 2)
    assert (body.item(), head.item()) == (1, 1 / 8)
