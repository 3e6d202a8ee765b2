"""Running a recording: its state, gradients and results."""

import copy

import numpy as np

import microgradopt as mg
from microgradopt import nn, optim

from .helpers import LABELS, Trainer, X, assert_same_weights


def test_memory_changed_under_another_name(jit):
    w = mg.Tensor([1.0, 2.0])
    first = w.data[:1]

    def f():
        w.assign(w + 1)
        return w * first

    compiled = jit(f)
    for k in (2, 3, 4):
        np.testing.assert_array_equal(compiled().data, [k * k, k * (k + 1)])


def test_results_and_arguments_are_never_overwritten(jit):
    w = mg.Tensor(np.ones(3), requires_grad=True)

    def f(x):
        before = w.data * 1
        w.data = w.data + x
        return x, x[::-1], before, w.data, np.zeros(3)

    compiled, x = jit(f), np.arange(3.0)
    kept = compiled(x)
    copies = [y.copy() for y in kept]
    for y in compiled(x + 1):
        y[:] = 99
    assert not compiled(x)[-1].any()
    np.testing.assert_array_equal(kept, copies)
    np.testing.assert_array_equal(x, [0, 1, 2])
    np.testing.assert_array_equal(w.data, [2, 5, 8])


def test_data_is_rebound_or_updated_in_place_as_in_eager_code(jit):
    rebound, updated, aliased = (mg.Tensor(np.zeros(3), requires_grad=True) for _ in range(3))

    def step():
        rebound.data = rebound.data + 1
        updated.data += 1
        array = aliased.data
        array += 1

    compiled, kept = jit(step), []
    for _ in range(4):
        kept.append([x.data for x in (rebound, updated, aliased)])
        compiled()
    np.testing.assert_array_equal(np.array(kept)[:, :, 0], [[k, 4, 4] for k in range(4)])


def test_backward_and_grad_inside(jit):
    def make():
        model = nn.MLP([2, 4, 2], seed=0)

        def accumulate(X, y):
            nn.cross_entropy(model(X), y).backward()

        def descend(rate):
            for p in model.parameters():
                p.data -= rate * p.grad
            model.zero_grad()

        return model, accumulate, descend

    (eager, *plain), (compiled, *jitted) = make(), make()
    for accumulate, descend in (plain, map(jit, jitted)):
        for rate in (0.1, 0.2, 0.3):
            for _ in range(3):
                accumulate(X, LABELS)
            descend(rate)
    assert compiled[0].weight.grad is None
    assert_same_weights(eager, compiled)


def test_results_are_of_the_eager_kinds(jit):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)

    def f(x, a, flag):
        return {"array": x * a, "scalar": x.sum(), "tensor": w * x, "number": a * 2, "as is": flag}

    got, expected = jit(f)(np.ones(2), 1.5, "yes"), f(np.ones(2), 1.5, "yes")
    assert {k: type(y) for k, y in got.items()} == {k: type(y) for k, y in expected.items()}
    assert got["number"] == 3 and not got["tensor"].requires_grad


def test_eager_steps_both_back_ends_and_copies_share_one_state():
    eager, mixed = Trainer(), Trainer()
    for _ in range(2):
        steps = [mixed.step, mg.jit(mixed.step, "numpy"), mg.jit(mixed.step, "native")]
        for step in steps * 3:
            eager.step(X, LABELS), step(X, LABELS)
        assert_same_weights(eager.opt, mixed.opt)
        mixed.model, mixed.opt = copy.deepcopy((mixed.model, mixed.opt))
    assert_same_weights(eager.model, mixed.model)


def test_a_rule_that_is_not_elementwise_sees_each_parameter_alone(jit):
    class Normalised(optim.SGD):
        def update(self, x, g, *, lr, t):
            return (x - lr * g / np.linalg.norm(g),)

    a, b = mg.Tensor([3.0, 4.0], requires_grad=True), mg.Tensor([5.0], requires_grad=True)
    opt = Normalised([a, b], lr=1)
    opt.step(lambda: (a * a).sum() + (b * b).sum())
    jit(lambda: opt.step(lambda: (a * a).sum() + (b * b).sum()))()
    np.testing.assert_allclose([*a.data, *b.data], [1.8, 2.4, 3])


def test_dropout_draws_the_eager_masks(jit):
    layer, twin, ones = nn.Dropout(0.5, seed=0), nn.Dropout(0.5, seed=0), np.ones((7, 9))
    compiled = jit(layer)
    masks = [np.asarray(compiled(ones)) for _ in range(4)]
    assert len({mask.tobytes() for mask in masks}) == 4
    np.testing.assert_array_equal(masks, [twin(ones) for _ in range(4)])


def test_an_argument_that_shares_memory_with_the_state(jit):
    w = mg.Tensor([1.0, 2.0])

    def f(x):
        w.assign(w + 1)
        return x * 1

    compiled = jit(f)
    for _ in range(3):
        compiled(np.zeros(2))
    np.testing.assert_array_equal(compiled(w.data), [5, 6])
    np.testing.assert_array_equal(jit(f)(w.data[::-1]), [7, 6])
    np.testing.assert_array_equal(jit(f)(w).data, [7, 8])


def test_an_array_with_no_axes_stays_an_array(jit):
    compiled = jit(lambda x: (x.reshape(()), x.sum()))
    for _ in range(3):
        assert list(map(type, compiled(np.ones(1)))) == [np.ndarray, np.float64]
