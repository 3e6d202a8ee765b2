"""A jitted function as its caller sees it: results, errors, nesting, threads and pickles."""

import copy
import pickle
import threading

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn, optim

from .helpers import LABELS, Trainer, X, assert_same_weights


@mg.jit
def decorated(x):
    return 2 * x


def test_pickling():
    for f in (decorated, mg.jit(np.negative), mg.jit(nn.Tanh())):
        expected = f(X)
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(f))(X), expected)


@pytest.mark.parametrize("transform", [mg.jacobian, mg.hessian, mg.vmap])
def test_batched_transforms_return_arrays(jit, transform):
    f = transform(lambda x: np.sum(x**3))
    np.testing.assert_array_equal(jit(f)(np.ones(2)), f(np.ones(2)))
    assert type(jit(f)(np.ones(2))) is np.ndarray


@pytest.mark.parametrize("pick", [lambda x, i: x[i], lambda x, i: x[:, i], lambda x, i: x[i, i]])
def test_an_index_out_of_range(jit, pick):
    compiled, x = jit(pick), np.arange(9.0).reshape(3, 3)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(x, np.array([-3, 2])), pick(x, [-3, 2]))
    for wrong in (3, -4, 2**62, -(2**63)):
        with pytest.raises(IndexError):
            compiled(x, np.array([0, wrong]))


def test_a_failed_check_changes_nothing(jit):
    trainer = Trainer(jit, dropout=0.0)
    for _ in range(3):
        trainer.step(X, LABELS)
    before = copy.deepcopy(trainer.model)
    with pytest.raises(ValueError, match="labels"):
        trainer.step(X, LABELS + 1)
    with pytest.raises(FloatingPointError, match="NaN"):
        trainer.step(X * np.nan, LABELS)
    assert_same_weights(before, trainer.model)
    assert trainer.opt.steps == 3


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_step_that_would_overflow_is_not_taken(jit):
    w = mg.Tensor([1.0, 2.0], requires_grad=True)
    sgd = optim.SGD([w], lr=1e10)
    step = jit(lambda scale: sgd.step(lambda: (w * scale).sum()))
    for _ in range(3):
        step(0.0)
    with pytest.raises(FloatingPointError, match="diverged at step 4"):
        step(1e300)
    np.testing.assert_array_equal(w.data, [1, 2])


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_nan_is_traced_to_its_op(jit):
    slope = jit(mg.grad(lambda x: np.where(x > 0, np.sqrt(x), 2 * x).sum()))
    for _ in range(3):
        slope(np.array([1.0, 4.0]))
    with pytest.raises(FloatingPointError, match="sqrt"):
        slope(np.array([-1.0, 4.0]))


def test_it_nests_with_the_transforms(jit):
    def f(x):
        return np.sum(np.sin(x) * x[0])

    x, xs = np.array([0.3, 1.0, -2.0]), np.arange(6.0).reshape(2, 3)
    np.testing.assert_allclose(mg.grad(jit(f))(x), mg.grad(f)(x))
    np.testing.assert_allclose(jit(mg.hessian(jit(f)))(x), mg.hessian(f)(x))
    np.testing.assert_allclose(jit(mg.vmap(mg.grad(f)))(xs), [mg.grad(f)(row) for row in xs])


def test_an_op_of_the_users_own(jit):
    cube = mg.Op(
        "cube", lambda x, by: by * np.float_power(x, 3), lambda g, out, x, by: g * 3 * by * x**2
    )
    compiled = jit(mg.value_and_grad(lambda x: cube(x + 1, by=2.0).sum()))
    for a in (0.0, 1.0, 2.0):
        value, slope = compiled(np.array([a]))
        assert (value, slope[0]) == (2 * (a + 1) ** 3, 6 * (a + 1) ** 2)


def test_threads_may_share_a_function(jit):
    compiled, wrong = jit(lambda x: (x @ x).sum()), []

    def work(k):
        wrong.extend(k for _ in range(200) if compiled(np.full((30, 30), k)) != k * k * 27000)

    threads = [threading.Thread(target=work, args=(float(k),)) for k in range(3)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    assert not wrong
