"""`grad` and its kin, nested and on trees; a user's own op; and the checker itself."""

import math
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

import microgradopt as mg
from microgradopt import nn
from microgradopt.engine import transforms

rng = np.random.default_rng(0)
X, V, A = rng.normal(size=4), rng.normal(size=4), rng.normal(size=(30, 4))


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_against_the_derivatives_that_scipy_writes_out():
    value, slope = mg.value_and_grad(rosenbrock)(X)
    assert type(slope) is np.ndarray
    assert_allclose(value, optimize.rosen(X))
    assert_allclose(slope, optimize.rosen_der(X))
    assert_allclose(mg.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    assert_allclose(mg.hvp(rosenbrock, X, V), optimize.rosen_hess_prod(X, V))


@pytest.mark.parametrize("rows", [0, 2, 30])  # by rows, and by columns
@pytest.mark.parametrize("room", [2**22, 1])  # in one batch, and in many
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_jacobian_and_its_products(rows, room, dtype, monkeypatch):
    monkeypatch.setattr(transforms, "JACOBIAN_ELEMENTS", room)
    a, x = A[:rows].astype(dtype), X.astype(dtype)
    expected, u = np.cos(a @ x)[:, None] * a, np.arange(rows, dtype=dtype)

    def f(x):
        return np.sin(a @ x)

    close = {"atol": 1000 * np.finfo(dtype).eps, "strict": True}
    assert_allclose(mg.jacobian(f)(x), expected, **close)
    assert_allclose(mg.jvp(f, x, V)[1], expected @ V.astype(dtype), **close)
    assert_allclose(mg.vjp(f, x)[1](u), u @ expected, **close)


def test_shapes_of_higher_derivatives():
    x = X.reshape(2, 2)
    assert_allclose(mg.hessian(lambda x: np.sum(x**3))(x), np.diag(6 * X).reshape(2, 2, 2, 2))
    third = mg.jacobian(mg.hessian(np.prod))(np.array([2.0, 3.0, 4.0]))
    assert third.shape == (3, 3, 3) and third.sum() == 6 and third[0, 1, 2] == 1


def test_functions_that_ignore_their_argument():
    assert_array_equal(mg.grad(lambda x: 1.0)(X), np.zeros(4))
    assert_array_equal(mg.hessian(np.sum)(X), np.zeros((4, 4)))
    assert_array_equal(mg.jvp(lambda x: np.ones(2), X, V)[1], np.zeros(2))
    assert_array_equal(mg.jacobian(lambda x: x)(X), np.eye(4))


def test_derivatives_of_any_order():
    f = np.sin
    for order in range(1, 7):
        f = mg.grad(f)
        assert_allclose(f(0.3), np.sin(0.3 + order * np.pi / 2))


def test_transforms_nest_in_any_order():
    def along(x):
        return mg.jvp(rosenbrock, x, V)[1]

    product = optimize.rosen_hess_prod(X, V)
    assert_allclose(mg.grad(along)(X), product)
    assert_allclose(mg.jvp(mg.grad(rosenbrock), X, V)[1], product)
    assert_allclose(mg.jvp(along, X, V)[1], V @ product)
    assert_allclose(mg.grad(lambda v: mg.hvp(rosenbrock, X, v) @ v / 2)(V), product)
    assert_allclose(mg.grad(lambda v: mg.jvp(rosenbrock, X, v)[1])(V), optimize.rosen_der(X))
    assert_allclose(mg.vmap(mg.hessian(rosenbrock))(A), [optimize.rosen_hess(a) for a in A])
    slopes = mg.grad(lambda a: mg.vmap(rosenbrock)(a).sum())(A)
    assert_allclose(slopes, [optimize.rosen_der(a) for a in A])
    assert mg.gradcheck(mg.hessian(rosenbrock), X)
    assert mg.gradcheck(mg.vmap(mg.grad(rosenbrock)), A[:2])


def test_trees_keep_their_nesting():
    Pair = namedtuple("Pair", "left right")

    def f(tree):
        return tree["scale"] * np.sum(tree["pair"].left * tree["pair"].right[0])

    tree = {"scale": 2, "pair": Pair(X, [V]), "unused": ()}
    slope = mg.grad(f)(tree)
    assert slope["unused"] == ()
    assert_allclose(slope["scale"], X @ V)
    assert_allclose(slope["pair"].right[0], 2 * X)
    assert_allclose(mg.hessian(f)(tree)["scale"]["pair"].left, V)
    direction = {"unused": (), "pair": Pair(0 * X, [0 * V]), "scale": 1.0}  # in another order
    assert_allclose(mg.jvp(f, tree, direction)[1], X @ V)
    assert_allclose(mg.hvp(f, tree, direction)["pair"].left, V)


def test_argnums_and_keywords():
    def f(a, b, *, c):
        return a * b**2 * c

    assert mg.grad(f, (1, 0))(2.0, 3.0, c=10) == (120, 90)
    assert mg.grad(f, -1)(2.0, 3.0, c=10) == 120
    with pytest.raises(TypeError, match="argnums"):
        mg.grad(f, 2)(2.0, 3.0, c=10)


def test_one_tensor_as_two_arguments():
    assert mg.grad(lambda x: mg.grad(lambda a, b: a * b * b)(x, x))(3.0) == 6


def test_a_derivative_by_the_input_stays_differentiable_by_the_weights():
    w = mg.Tensor(0.7, requires_grad=True)
    for derivative in (mg.grad, mg.jacobian):
        w.grad = None
        mg.vmap(derivative(lambda x: np.sin(w * x)))(X).sum().backward()
        assert_allclose(w.grad, np.sum(np.cos(0.7 * X) - 0.7 * X * np.sin(0.7 * X)))
    with mg.no_grad():
        assert type(mg.vmap(mg.grad(lambda x: np.sin(w * x)))(X)) is np.ndarray


def test_transforms_leave_grad_alone():
    model = nn.MLP([4, 3, 1], seed=0)
    mg.hessian(lambda x: model(x).sum())(X)
    assert all(p.grad is None for p in model.parameters())


def test_gradients_by_an_inner_node_and_by_an_unused_one():
    x, unused = mg.Tensor(2.0, requires_grad=True), mg.Tensor([1.0], requires_grad=True)
    inner = x * x
    slopes = mg.gradients(inner**2 + x, [inner, x, unused])
    assert [slope.tolist() for slope in slopes] == [8, 33, [0]]


def test_vmap_axes_nesting_and_trees():
    assert_allclose(mg.vmap(np.sum, in_axes=-1)(A), A.sum(0))
    table = mg.vmap(lambda a: mg.vmap(lambda b: a * b)(V))(X)
    assert_allclose(table, np.outer(X, V))
    out = mg.vmap(lambda d, scale: {"y": d["a"] * scale, "one": 1.0})({"a": X}, scale=2)
    assert_array_equal(out["y"], 2 * X)
    assert_array_equal(out["one"], np.ones(4))
    assert mg.vmap(rosenbrock)(A[:0]).shape == (0,)


def test_vmap_keeps_what_no_grad_cuts():
    def f(x):
        with mg.no_grad():
            constant = x * x
        return constant * x

    assert_allclose(mg.grad(lambda x: mg.vmap(f)(x).sum())(X), X * X)


def test_vmap_refuses_what_it_cannot_batch():
    with pytest.raises(ValueError, match="one batch size"):
        mg.vmap(np.add)(X, A)
    with pytest.raises(mg.RecordingError, match="branch"):
        mg.vmap(lambda x: x if x > 0 else -x)(X)
    with pytest.raises(mg.RecordingError, match="eval"):
        mg.vmap(nn.Dropout(0.5))(A)


def erf_rule(g, out, x):
    return g * 2 / math.sqrt(math.pi) * np.exp(-x * x)


def test_an_op_of_ones_own():
    erf = mg.Op("erf", special.erf, erf_rule)
    assert mg.gradcheck(erf, X, order=3)
    assert_allclose(mg.vmap(erf)(A), special.erf(A))
    compiled = mg.jit(mg.grad(lambda x: np.sum(erf(x) ** 2)))
    for x in A[:3]:
        assert_allclose(compiled(x), erf_rule(2 * special.erf(x), None, x))


def test_an_op_on_python_floats():
    erf = mg.Op("erf", math.erf, erf_rule)
    assert mg.gradcheck(lambda x: erf(x) ** 2, 0.3)


def test_an_op_with_two_inputs_and_a_setting():
    blend = mg.Op(
        "blend",
        lambda a, b, share: share * a * a + b,
        lambda g, out, a, b, share: g * 2 * share * a,
        lambda g, out, a, b, share: g,
    )
    assert mg.gradcheck(lambda xs: blend(*xs, share=0.3), [X, A[:2, :1]])


def test_an_op_short_of_a_rule_drops_no_gradient():
    times = mg.Op("times", np.multiply, lambda g, out, a, b: g * b)
    assert mg.grad(lambda x: times(x, 3.0))(2.0) == 3
    with pytest.raises(TypeError, match="`times` needs a rule"):
        mg.grad(lambda x: times(x, x))(2.0)


def test_a_rule_of_the_wrong_shape_is_named():
    wrong = mg.Op("wrong", np.sum, lambda g, out, x: g)
    with pytest.raises(ValueError, match="`wrong`"):
        mg.grad(wrong)(X)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: g * 3.001 * x**2,
        lambda g, out, x: g[::-1] * 3 * x**2,
        lambda g, out, x: g * 3 * x**2 * np.array([1, 1, 1, 0]),
    ],
)
def test_the_checker_catches_a_planted_first_order_error(rule):
    with pytest.raises(AssertionError, match="order 1"):
        mg.gradcheck(mg.Op("cube", lambda x: x**3, rule), X)


def test_the_checker_catches_a_planted_second_order_error():
    square = mg.Op("square", np.square, lambda g, out, x: g * 2.001 * x)
    cube = mg.Op("cube", lambda x: x**3, lambda g, out, x: g * 3 * square(x))
    assert mg.gradcheck(cube, X, order=1)
    with pytest.raises(AssertionError, match="order 2"):
        mg.gradcheck(cube, X, order=2)


@pytest.mark.parametrize(("f", "scale"), [(np.log, 1e-6), (np.sin, 1e6), (np.exp, 100)])
def test_the_checker_is_right_at_other_scales(f, scale):
    x = scale * np.array([1.0, 2.0, 3.0])
    assert mg.gradcheck(f, x)
    wrong = mg.Op("wrong", f, lambda g, out, x: 1.01 * g * mg.vmap(mg.grad(f))(x))
    with pytest.raises(AssertionError, match="order 1"):
        mg.gradcheck(wrong, x)


def test_a_rule_that_forgets_the_output_is_refused_at_once():
    with pytest.raises(TypeError, match="`cube` takes g, the output"):
        mg.Op("cube", lambda x: x**3, lambda g, x: g * 3 * x**2)
