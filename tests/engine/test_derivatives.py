"""Inputs on which autodiff libraries are known to go wrong, each with its right answer."""

import copy
import gc
import math
import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgradopt as mg
from microgradopt import grad, nn

quiet = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's own, on a forward pass


def leaf(values, **options):
    return mg.Tensor(values, requires_grad=True, **options)


def test_a_long_chain_meets_no_recursion_limit():
    y = x = leaf(0.0)
    for _ in range(100_000):
        y = y + 1.0
    y.backward()
    del y
    assert x.grad == 1


def test_gradients_accumulate():
    x = leaf(1.0)
    y = 3 * x * 2 + 1
    y.backward()
    y.backward()
    assert x.grad == 12


def test_each_leaf_owns_its_gradient():
    a, b = leaf([1.0, 2.0]), leaf([3.0, 4.0])
    (a + b).sum().backward()
    a.grad *= 5
    assert_array_equal(b.grad, [1, 1])


def test_powers_at_zero():
    def f(x):
        return np.sum(x ** [0.0, 1.0, 2.0])

    assert (grad(f)(0.0), grad(grad(f))(0.0)) == (1, 2)
    assert grad(lambda y: 0.0**y)(2.0) == 0


def test_both_mixed_partials_of_a_power():
    assert grad(grad(pow, 0), 1)(2.0, 0.0) == grad(grad(pow, 1), 0)(2.0, 0.0) == 0.5


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (np.prod, [0, 2, 3], [6, 0, 0]),
        (np.prod, [0, 0, 3], [0, 0, 0]),
        (np.linalg.norm, [0, 0], [0, 0]),
        (lambda x: np.linalg.norm(x, 3), [0, 0], [0, 0]),
        (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (np.std, [2, 2, 2], [0, 0, 0]),
        (lambda x: np.maximum(x, x), 1, 1),
        (lambda x: np.minimum(x, 1), 1, 0.5),
        (np.max, [3, 1, 3], [0.5, 0, 0.5]),
        (np.min, [1, 1, 1, 1], [0.25] * 4),
        (mg.relu, 0, 0),
        (abs, 0, 0),
        (lambda x: np.clip(x, 0, 1).sum(), [0, 0.5, 1], [0, 1, 0]),
        (lambda x: x[[0, 0, 1]].sum(), [5, 7], [2, 1]),
        (lambda x: x[x > 1].sum(), [1, 2], [0, 1]),
        (lambda b: 1e-200 / b, 1e-200, -1e200),
        (grad(lambda x: 3 * x), 1, 0),
        (lambda x: x * grad(lambda y: x + y)(1.0), 1, 1),
        (lambda x: x * grad(lambda y: x * y)(1.0), 1, 2),
        (lambda x: x * grad(lambda y: x * y)(x), 1, 2),
        (lambda x: x * x.detach(), 3, 3),
    ],
)
def test_known_gradients(f, x, expected):
    assert_allclose(grad(f)(np.array(x)), expected, rtol=1e-15)


@pytest.mark.parametrize("x", [1000.0, -1000.0, np.float32(1000), np.float32(-1000)])
@pytest.mark.parametrize("f", [np.tanh, mg.sigmoid, mg.softplus, lambda x: np.logaddexp(x, 0)])
@pytest.mark.filterwarnings("error")
def test_second_derivatives_far_out(f, x):
    assert grad(grad(f))(x) == 0


@pytest.mark.filterwarnings("error")
def test_softmax_and_its_kin_far_out():
    x = np.array([1000.0, -1000.0, -np.inf])
    assert_array_equal(mg.softmax(x), [1, 0, 0])
    assert_array_equal(mg.log_softmax(x), [0, -2000, -np.inf])
    assert_array_equal(grad(mg.logsumexp)(x), [1, 0, 0])
    assert mg.logsumexp(x) == 1000
    assert mg.logsumexp(x[2:]) == -np.inf


@pytest.mark.parametrize("f", [mg.sigmoid, mg.softplus, mg.gelu, mg.softmax, mg.logsumexp])
def test_activations_of_bytes_do_not_wrap_around(f):
    assert_array_equal(f(np.array([1, 200], np.uint8)), f(np.array([1.0, 200.0])))


def test_binary_cross_entropy_at_its_hard_points():
    def loss(z):
        return nn.binary_cross_entropy(z, 0)

    assert (grad(loss)(0.0), grad(grad(loss))(0.0)) == (0.5, 0.25)
    assert mg.value_and_grad(loss)(40.0) == (40, 1)


def test_cross_entropy_with_an_impossible_class():
    value, slope = mg.value_and_grad(nn.cross_entropy)(np.array([[-np.inf, 0, 0]]), [1])
    assert_allclose(value, math.log(2))
    assert_allclose(slope, [[0, -0.5, 0.5]])


def test_arrays_and_numbers_on_the_left_give_tensors():
    x = leaf([1.0, 2.0])
    results = [np.array([3.0, 4.0]) * x, 2**x, sum([x, x]), np.float64(2) - x, np.eye(2) @ x]
    assert all(isinstance(y, mg.Tensor) and y.requires_grad for y in results)


def test_an_integer_argument_counts_as_a_float():
    assert grad(lambda x: x**-1)(2) == -0.25


def test_dtypes():
    assert leaf([1, 2]).dtype == mg.Tensor(np.float16(1)).dtype == np.float64
    assert mg.Tensor([1, 2]).dtype.kind == "i"
    x = leaf(np.ones(2, np.float32))
    (x * np.ones(2)).sum().backward()
    assert x.grad.dtype == np.float32
    with pytest.raises(TypeError, match="real numbers"):
        mg.Tensor(["a"])


def test_integers_are_never_differentiated():
    x = mg.Tensor([1, 2])
    x.requires_grad = True
    with pytest.raises(TypeError, match="only real floats"):
        (x * 0.5).sum().backward()


def store(x):
    out = np.zeros(2)
    out[0] = x[0]
    return out


def add_into(x):
    out = np.zeros(2)
    out += x
    return out


WAYS_OUT = [
    lambda x: np.array([x[0], x[1]]),
    lambda x: np.sum([x, x]),
    lambda x: np.ones(2).dot(x),
    lambda x: np.asarray(x),
    lambda x: np.unique(x),
    lambda x: np.add.reduceat(x, [0]),
    lambda x: mg.Tensor(x),
    lambda x: abs(x.astype(complex)),
    store,
    add_into,
]


@pytest.mark.parametrize("f", [*WAYS_OUT, lambda x: math.exp(x[0]), copy.copy, copy.deepcopy])
def test_no_gradient_is_dropped_inside_grad(f):
    with pytest.raises((TypeError, ValueError)):
        grad(lambda x: np.sum(f(x) * x))(np.array([1.0, 2.0]))


@pytest.mark.parametrize("f", WAYS_OUT)
def test_no_gradient_is_dropped_before_backward(f):
    x = leaf([1.0, 2.0])
    with pytest.raises((TypeError, ValueError)):
        np.sum(f(x) * x).backward()


@pytest.mark.parametrize("f", WAYS_OUT)
def test_constants_go_anywhere_in_numpy(f):
    x = np.array([1.0, 2.0])
    assert_array_equal(f(mg.Tensor(x)), f(x))


def test_a_loss_can_be_printed():
    loss = leaf(1.5) * 2
    assert (loss.item(), loss.tolist(), f"{loss:.1f}") == (3, 3, "3.0")
    assert repr(loss) == "Tensor(3., op=multiply)"


@pytest.mark.parametrize("start", [3.0, [3.0, 3.0]])
def test_updating_a_parameter_by_hand(start):
    p = leaf(start)
    (p * p).sum().backward()
    p.data -= 0.25 * p.grad
    assert np.all(p.data == 1.5)
    same = p
    with mg.no_grad():
        p -= 0.25 * p.grad
    assert p is same and np.all(p.data == 0)
    with pytest.raises(ValueError, match=r"p\.data -="):
        p -= 0.25 * p.grad


def test_augmented_assignment_inside_grad_leaves_the_argument_alone():
    def f(x):
        x += 1
        x *= x
        return x.sum()

    x = np.array([1.0, 2.0])
    assert_array_equal(grad(f)(x), [4, 6])
    assert_array_equal(x, [1, 2])


@pytest.mark.parametrize("take", [mg.Tensor.backward, None])
def test_outside_arrays_changed_after_the_forward_pass(take):
    w, scale, rows = leaf([1.0, 2.0]), np.array([3.0, 4.0]), np.array([0, 0])
    y = (w[rows] * scale).sum()
    scale[:], rows[:] = 0, 1
    if take:
        take(y)
    assert_array_equal(w.grad if take else mg.gradients(y, [w])[0].data, [7, 0])


@pytest.mark.parametrize("view", [lambda w: w, lambda w: w[:], lambda w: w.reshape(2, 1).T])
def test_a_weight_changed_after_the_forward_pass(view):
    w = leaf([1.0, 2.0], name="w")
    y = (view(w) ** 2).sum()
    w.data[:] = 100
    y.backward()
    assert_array_equal(w.grad, [2, 4])


def test_a_graph_of_the_gradient_refuses_a_changed_weight():
    w = leaf(2.0, name="w")
    y = w * w
    w.data += 1
    with pytest.raises(RuntimeError, match="w was changed"):
        mg.gradients(y, [w])


def test_a_node_of_a_graph_cannot_be_written_to():
    y = np.exp(leaf(np.eye(2)))
    with pytest.raises(ValueError, match="read-only"):
        y.data[0] = 0
    with mg.no_grad(), pytest.raises(ValueError, match="read-only"):
        np.copyto(y, 0)
    with pytest.raises(TypeError, match="cannot be written"):
        y[0] = 0


@pytest.mark.parametrize(
    "duplicate",
    [
        lambda p: p.copy(),
        lambda p: p.flatten(),
        lambda p: p.detach(),
        lambda p: p.astype(p.dtype),
        lambda p: +p,
        lambda p: pickle.loads(pickle.dumps(p)),
        copy.copy,
        mg.Tensor,
    ],
)
def test_a_copy_shares_no_memory(duplicate):
    p = leaf([1.0, 2.0])
    with mg.no_grad():
        kept = duplicate(p)
    p.data[:] = 0
    assert_array_equal(kept.data, [1, 2])


def test_no_grad_nests_and_survives_an_exception():
    x = leaf(3.0)
    with pytest.raises(KeyError), mg.no_grad():
        with mg.no_grad():
            pass
        assert not (x * x).requires_grad
        assert grad(lambda y: y * y)(x) == 6
        assert not (x * x).requires_grad
        raise KeyError
    assert (x * x).requires_grad


def test_no_grad_belongs_to_its_thread():
    x, seen = leaf(3.0), []
    with mg.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * x).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_a_graph_has_no_reference_cycles():
    x = np.ones(3)
    gc.collect()
    gc.disable()
    try:
        np.tanh(leaf(x)).sum().backward()
        mg.hvp(lambda x: np.sum(np.tanh(x)), x, x)
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_backward_explains_what_it_cannot_do():
    with pytest.raises(ValueError, match="one number"):
        (leaf([1.0, 2.0]) * 2).backward()
    with pytest.raises(ValueError, match="requires_grad"):
        (mg.Tensor(1.0) * 2).backward()
    with pytest.raises(ValueError, match="shape"):
        (leaf([1.0, 2.0]) * 2).backward(np.ones(3))


@quiet
@pytest.mark.parametrize(
    ("f", "x", "blamed"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 2 * x), [-1, 4], "derivative of `sqrt`"),
        (lambda x: np.exp(np.log(x) + 1) * x, [-1, 4], "`log` made it"),
        (lambda x: np.tanh(x / x), [0, 4], "`divide` made it"),
        (lambda x: np.sqrt(np.sum(x * x)), [0, 0], "`multiply` made it.*`sqrt` was infinite"),
        (lambda x: np.exp(x) / (1 + np.exp(x)), [0, 1000], "`divide` made it.*after `exp`"),
        (lambda x: x + np.nan, [1, 2], "already in an input of `add`"),
        (np.exp, [np.nan, 2], "already in"),
    ],
)
def test_a_nan_is_traced_to_the_op_that_made_it(f, x, blamed):
    with pytest.raises(FloatingPointError, match=blamed):
        grad(lambda x: f(x).sum())(np.array(x))
    x = leaf(x)
    with pytest.raises(FloatingPointError, match=blamed):
        f(x).sum().backward()
    assert x.grad is None


@quiet
def test_a_nan_is_traced_under_vmap_and_allowed_on_request():
    xs = np.array([4.0, -1.0])
    with pytest.raises(FloatingPointError, match="`sqrt`"):
        mg.vmap(grad(np.sqrt))(xs)
    with mg.allow_nan():
        assert_array_equal(mg.vmap(grad(np.sqrt))(xs), [0.25, np.nan])
