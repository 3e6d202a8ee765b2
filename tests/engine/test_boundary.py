"""What may enter a graph, and what may leave it."""

import copy
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import microgradopt as mg
from microgradopt import nn
from microgradopt.engine.boundary import SteadyData


def leaf(values, **options):
    return mg.Tensor(values, requires_grad=True, **options)


UNASKED = [float, math.sqrt, complex, np.float64, np.asarray, lambda t: np.array([t, t])[0]]


@pytest.mark.parametrize("escape", UNASKED)
def test_a_tensor_leaves_unasked_only_after_its_own_backward(escape):
    w = leaf(2.0)
    square = w * w
    loss = square / 4
    with pytest.raises(TypeError, match="would drop its gradient"):
        escape(loss)
    loss.backward()
    assert escape(loss) == 1
    for still_in_use in (w, square, loss * 1):
        with pytest.raises(TypeError, match="would drop its gradient"):
            escape(still_in_use)


@pytest.mark.parametrize("escape", UNASKED)
def test_nothing_is_refused_under_no_grad_or_of_the_loss_of_a_step(escape):
    w = leaf(1.0)
    with mg.no_grad():
        assert escape(w) == 1
    assert escape(mg.optim.SGD([w]).step(lambda: w * w)) == 1


def test_the_explicit_ways_out():
    t = leaf(1.25) * 2
    assert (t.item(), t.data, t.tolist(), f"{t:.2f}") == (2.5, 2.5, 2.5, "2.50")
    assert (int(t), math.floor(t), math.ceil(t), math.trunc(t), round(t, 3)) == (2, 2, 3, 2, 2.5)
    assert t > 2 and max(t, 1) is t and np.isclose(t, 2.5)


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit])
def test_a_scalars_data_is_a_number_that_keeps_its_dtype(wrap):
    w = leaf(np.float32(1))

    @wrap
    def step():
        before = w.data
        w.data -= np.float64(0.25)
        return before

    assert [step() for _ in range(4)] == [1, 0.75, 0.5, 0.25]
    assert type(w.data) is np.float32


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("kind", [lambda x: np.ma.masked_equal(x, 0), np.asmatrix])
@pytest.mark.parametrize(
    "enter",
    [
        mg.Tensor,
        lambda a: mg.Tensor([a, a]),
        lambda a: leaf(np.eye(2)) * a,
        lambda a: a * leaf(np.eye(2)),
        lambda a: a - leaf(np.eye(2)),
        lambda a: np.maximum(a, mg.Tensor(1.0)),
        lambda a: np.concatenate([leaf(np.eye(2)), a]),
        lambda a: leaf(np.eye(2)).backward(a),
        lambda a: leaf(np.eye(2)).assign(a),
        lambda a: setattr(leaf(np.eye(2)), "data", a),
        mg.grad(np.sum),
        mg.vmap(np.sum),
        mg.softmax,
        nn.Linear(2, 2),
        lambda a: nn.mse(np.eye(2), a),
        lambda a: nn.Linear(2, 2, bias=False).load_state_dict({"weight": a}),
    ],
)
def test_masks_and_matrices_are_refused(enter, kind):
    with pytest.raises(TypeError, match=r"masked array|np\.matrix"):
        enter(kind(np.eye(2)))


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_node_keeps_the_gradient(duplicate):
    w = leaf(2.0)
    duplicate(w * w).backward()
    assert w.grad == 4


def test_a_pickled_node_does_not_become_a_parameter():
    assert not pickle.loads(pickle.dumps(leaf(2.0) * 2)).requires_grad


def test_a_parameter_that_is_read_both_ways_is_refused():
    w = leaf(3.0)
    with pytest.raises(ValueError, match=r"mg\.gradients"):
        mg.grad(lambda argument: argument * w)(w)
    assert mg.grad(lambda argument: argument * w)(w.copy()).item() == 3
    assert mg.grad(lambda argument: argument**2)(w).item() == 6


def test_steady_data_is_borrowed_and_a_scratch_buffer_is_not():
    table, buffer, steady = np.ones((5000, 2)), np.zeros(5000), SteadyData()
    for _ in range(3):
        w = leaf(1.0)
        with steady.evaluation():
            total = first = w * table[:, 0]
            for value in (1, 2):
                buffer[:] = value
                total = total + w * buffer
        total.sum().backward()
        assert_array_equal(w.grad, 5000 * 4)
    assert np.shares_memory(first.saved[1], table)
