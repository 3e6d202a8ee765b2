"""The first-order rules follow optax, and PyTorch where its convention is chosen."""

from functools import partial

import jax
import numpy as np
import optax
import pytest
import torch
from numpy.testing import assert_allclose

import microgradopt as mg
from microgradopt import optim

jax.config.update("jax_enable_x64", True)

STEPS = 100
rng = np.random.default_rng(0)
START, TARGETS = rng.normal(size=5), rng.normal(size=(STEPS, 5))


def loss(x, target):
    """A new target at each step stands in for a mini-batch. Every library can run this."""
    return ((x - target) ** 2).sum() + 0.1 * (x**4).sum() + x[0] * x[1]


def our_path(make, way):
    x = mg.Tensor(START, requires_grad=True)
    optimizer, points = make([x]), []

    def step(target):
        optimizer.step(lambda: loss(x, target))

    step = step if way == "eager" else mg.jit(step, backend=way)
    for target in TARGETS:
        step(target)
        points.append(x.data.copy())
    return points


def optax_path(rule):
    @jax.jit
    def step(x, state, target):
        change, state = rule.update(jax.grad(loss)(x, target), state, x)
        return optax.apply_updates(x, change), state

    x, state, points = START, rule.init(START), []
    for target in TARGETS:
        x, state = step(x, state, target)
        points.append(x)
    return points


def torch_path(make):
    x = torch.tensor(START, requires_grad=True)
    optimizer, points = make([x]), []
    for target in TARGETS:
        optimizer.zero_grad()
        loss(x, torch.tensor(target)).backward()
        optimizer.step()
        points.append(x.detach().numpy().copy())
    return points


def in_float64(schedule):
    """optax counts steps in int32, from which its schedules would compute in float32."""
    return lambda count: schedule(count.astype("float64"))


OPTAX = {
    "sgd": (partial(optim.SGD, lr=0.05), optax.sgd(0.05)),
    "momentum": (partial(optim.Momentum, lr=0.02, momentum=0.8), optax.sgd(0.02, 0.8)),
    "nesterov": (partial(optim.Nesterov, lr=0.02, momentum=0.8), optax.sgd(0.02, 0.8, True)),
    "adagrad": (partial(optim.AdaGrad, lr=0.1, eps=1e-3), optax.adagrad(0.1, 0.0, 1e-3)),
    "rmsprop": (partial(optim.RMSprop, lr=0.01, rho=0.8, eps=1e-3), optax.rmsprop(0.01, 0.8, 1e-3)),
    "adadelta": (partial(optim.AdaDelta, rho=0.8, eps=1e-4), optax.adadelta(1.0, 0.8, 1e-4)),
    "adam": (optim.Adam, optax.adam(1e-3)),
    "adam, set": (
        partial(optim.Adam, lr=0.1, betas=(0.8, 0.9), eps=1e-3),
        optax.adam(0.1, 0.8, 0.9, 1e-3),
    ),
    "adamw": (partial(optim.AdamW, lr=0.1, weight_decay=0.2), optax.adamw(0.1, weight_decay=0.2)),
    "clipped and decayed": (
        partial(optim.Adam, lr=0.1, clip_value=2, clip_norm=3, weight_decay=0.1),
        optax.chain(
            optax.clip(2),
            optax.clip_by_global_norm(3),
            optax.add_decayed_weights(0.1),
            optax.adam(0.1),
        ),
    ),
    "cosine": (
        partial(optim.Adam, lr=optim.CosineDecay(0.1, 80, final=0.01)),
        optax.adam(in_float64(optax.cosine_decay_schedule(0.1, 80, alpha=0.1))),
    ),
    "steps": (
        partial(optim.SGD, lr=optim.StepDecay(0.1, 30, 0.5)),
        optax.sgd(in_float64(optax.exponential_decay(0.1, 30, 0.5, staircase=True))),
    ),
}


@pytest.mark.parametrize("name", OPTAX)
def test_against_optax(name):
    ours, theirs = OPTAX[name]
    expected = optax_path(theirs)
    for way in ("eager", "numpy", "native"):
        assert_allclose(our_path(ours, way), expected, rtol=0, atol=1e-10, err_msg=way)


OUTSIDE = {"eps": 1e-3, "eps_inside_sqrt": False}
TORCH = [
    (optim.SGD, {}, torch.optim.SGD, {}),
    (optim.Momentum, {}, torch.optim.SGD, {"momentum": 0.9}),
    (optim.Nesterov, {}, torch.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (optim.AdaGrad, OUTSIDE, torch.optim.Adagrad, {"eps": 1e-3}),
    (optim.RMSprop, OUTSIDE, torch.optim.RMSprop, {"eps": 1e-3, "alpha": 0.9}),
    (optim.AdaDelta, {}, torch.optim.Adadelta, {"eps": 1e-5}),
    (optim.Adam, {}, torch.optim.Adam, {}),
    (optim.AdamW, {}, torch.optim.AdamW, {}),
]


@pytest.mark.parametrize("weight_decay", [0.0, 0.1])
@pytest.mark.parametrize(("ours", "our_options", "theirs", "their_options"), TORCH)
def test_against_pytorch(ours, our_options, theirs, their_options, weight_decay):
    shared = {"lr": 0.02, "weight_decay": weight_decay}
    expected = torch_path(partial(theirs, **shared, **their_options))
    actual = our_path(partial(ours, **shared, **our_options), "eager")
    assert_allclose(actual, expected, rtol=0, atol=1e-10)
