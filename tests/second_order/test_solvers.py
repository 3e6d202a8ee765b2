"""Each solver against its formula, through `step(closure)`."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt import second_order as so
from microgradopt.training.methods import METHODS, SECOND_ORDER, make_optimizer

EXACT = so.StrongWolfe(c1=1e-12, c2=1e-9)
seeds = pytest.mark.parametrize("seed", range(5))


def quadratic(seed, curvatures):
    """½xᵀAx − bᵀx, with these eigenvalues: its variable, its closure, A and b."""
    rng = np.random.default_rng(seed)
    n = len(curvatures)
    Q = np.linalg.qr(rng.normal(size=(n, n)))[0]
    A, b = (Q * curvatures) @ Q.T, rng.normal(size=n)
    x = mg.Tensor(rng.normal(size=n), requires_grad=True)
    return x, lambda: x @ A @ x / 2 - b @ x, A, b


def bumpy(x):
    return np.sum(x**4) + np.sum(np.sin(3 * x[1:] * x[:-1])) + x @ x


def steps(solver, x, count):
    """Each step on `bumpy`, as (s, y, the gradient before it, G before it)."""
    for _ in range(count):
        before, G = x.data.copy(), solver.state_dict().get("G")
        solver.step(lambda: bumpy(x))
        g = mg.grad(bumpy)(before)
        yield x.data - before, mg.grad(bumpy)(x.data) - g, g, G


def variable(seed, n=6):
    return mg.Tensor(np.random.default_rng(seed).normal(size=n), requires_grad=True)


@seeds
@pytest.mark.parametrize(
    "settings", [{}, {"modification": "damped"}, {"modification": None, "line_search": None}]
)
def test_newton_solves_a_quadratic_in_one_step(seed, settings):
    x, closure, A, b = quadratic(seed, np.logspace(-3, 3, 7))
    start = x.data.copy()
    so.Newton([x], **settings).step(closure)
    np.testing.assert_allclose(x.data, np.linalg.solve(A, b), rtol=1e-7)
    result = mg.minimize(lambda v: v @ A @ v / 2 - b @ v, start, "newton", **settings)
    assert result.success and np.allclose(result.path[1], x.data)


@seeds
def test_newton_takes_the_absolute_value_of_each_eigenvalue(seed):
    x, closure, A, b = quadratic(seed, np.array([-3, -0.5, 1, 2]))
    values, V = np.linalg.eigh(A)
    expected = x.data - (V / abs(values)) @ V.T @ (A @ x.data - b)
    so.Newton([x], line_search=None).step(closure)
    np.testing.assert_allclose(x.data, expected)


@seeds
@pytest.mark.parametrize("kind", [so.DFP, so.BFGS, so.LBFGS, so.SSBroyden])
def test_n_exact_searches_solve_a_quadratic(seed, kind):
    x, closure, A, b = quadratic(seed, np.linspace(1, 10, 6))
    solver = kind([x], line_search=EXACT)
    for _ in range(6):
        solver.step(closure)
    np.testing.assert_allclose(x.data, np.linalg.solve(A, b), atol=1e-7)
    if kind in (so.DFP, so.BFGS):
        np.testing.assert_allclose(solver.state["G"], np.linalg.inv(A), atol=1e-5)


@seeds
@pytest.mark.parametrize("kind", [so.DFP, so.BFGS, so.SSBroyden])
def test_g_meets_the_secant_condition_and_stays_positive_definite(seed, kind):
    x = variable(seed)
    solver = kind([x])
    for s, y, _, _ in steps(solver, x, 8):
        G = solver.state["G"]
        np.testing.assert_allclose(G @ y, s, atol=1e-8 * np.linalg.norm(s))
        np.testing.assert_allclose(G, G.T, atol=1e-10 * abs(G).max())
        assert np.linalg.eigvalsh(G)[0] > 0


def bfgs_update(G, s, y):
    V = np.eye(len(s)) - np.outer(y, s) / (y @ s)
    return V.T @ G @ V + np.outer(s, s) / (y @ s)


def dfp_update(G, s, y):
    """DFP is BFGS on the inverse, with s and y exchanged."""
    return np.linalg.inv(bfgs_update(np.linalg.inv(G), y, s))


@seeds
@pytest.mark.parametrize(("kind", "update"), [(so.BFGS, bfgs_update), (so.DFP, dfp_update)])
def test_updates_match_their_product_forms(seed, kind, update):
    x = variable(seed)
    solver = kind([x])
    for s, y, _, G in steps(solver, x, 6):
        if G is not None:
            np.testing.assert_allclose(solver.state["G"], update(G, s, y), rtol=1e-6, atol=1e-9)


@seeds
def test_lbfgs_steps_as_bfgs_would_on_its_last_pairs(seed):
    x, pairs = variable(seed), []
    for s, y, g, _ in steps(so.LBFGS([x], memory=3), x, 8):
        if pairs:
            G = np.eye(6) * (pairs[-1][0] @ pairs[-1][1]) / (pairs[-1][1] @ pairs[-1][1])
            for pair in pairs[-3:]:
                G = bfgs_update(G, *pair)
            np.testing.assert_allclose(
                s / np.linalg.norm(s), -G @ g / np.linalg.norm(G @ g), atol=1e-7
            )
        pairs.append((s, y))


@pytest.mark.parametrize("name", [name for name in SECOND_ORDER if name != "lm"])
def test_one_line_search_serves_every_method(name):
    x, c1, c2 = variable(0), 0.2, 0.3
    solver = make_optimizer(name, [x], line_search=dataclasses.asdict(so.StrongWolfe(c1, c2)))
    for s, y, g, _ in steps(solver, x, 4):
        assert bumpy(x.data) <= bumpy(x.data - s) + c1 * g @ s
        assert abs((g + y) @ s) <= c2 * abs(g @ s)
    assert mg.minimize(bumpy, variable(1).data, name, line_search="armijo").success


def test_gradient_descent_without_a_search_is_sgd():
    f, start = lambda x: np.sum(np.cosh(x)), [1.0, -2.0]
    plain = mg.minimize(f, start, "gradient-descent", 0.1, 9, line_search=None)
    np.testing.assert_allclose(plain.path, mg.minimize(f, start, "sgd", 0.1, 9).path)


def setup(name, **options):
    """A model, its optimizer, and a function that gives the closure for a model and some rows."""
    X, y = datasets.curve(40)
    model = nn.MLP([1, 8, 1], "tanh", seed=0, **options)

    def closure(model, rows=slice(None)):
        if name == "lm":
            return lambda: model(X[rows])[:, 0] - y[rows]
        return lambda: nn.mse(model(X[rows]), y[rows])

    return model, make_optimizer(name, model.parameters()), closure


def weights(model):
    return np.concatenate([p.data.ravel() for p in model.parameters()])


@pytest.mark.parametrize("name", METHODS)
def test_step_returns_what_the_closure_gave_before_it(name):
    model, optimizer, closure = setup(name)
    before = closure(model)().data.copy()
    np.testing.assert_allclose(optimizer.step(closure(model)).data, before)
    assert not np.array_equal(closure(model)().data, before)


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_a_step_sees_one_dropout_mask_and_the_next_another(name):
    model, solver, closure = setup(name, dropout=0.5)
    streams = []

    def watched():
        streams[-1].add(model[2].stream.item())
        return closure(model)()

    for _ in range(3):
        streams.append(set())
        solver.step(watched)
    assert [len(seen) for seen in streams] == [1, 1, 1] and len(set.union(*streams)) == 3


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_each_step_lowers_its_own_closure_whatever_changed_before_it(name):
    model, solver, closure = setup(name)
    rng = np.random.default_rng(0)
    for _ in range(10):
        model[0].weight.data += rng.normal(0, 0.3, (1, 8))
        batch = closure(model, rng.choice(40, 10))
        assert np.sum(solver.step(batch).data ** 2) > np.sum(batch().data ** 2)


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_a_snapshot_or_a_copy_carries_on_exactly(name):
    model, solver, closure = setup(name)
    for _ in range(4):
        solver.step(closure(model))
    loaded = setup(name)[:2]
    loaded[0].load_state_dict(model.state_dict())
    loaded[1].load_state_dict(solver.state_dict())
    pairs = [loaded, copy.deepcopy((model, solver)), pickle.loads(pickle.dumps((model, solver)))]
    for its_model, its_solver in [(model, solver), *pairs]:
        for _ in range(4):
            its_solver.step(closure(its_model))
        np.testing.assert_array_equal(weights(its_model), weights(model))
    with pytest.raises(ValueError, match="6 weights"):
        make_optimizer(name, [variable(0)]).load_state_dict(solver.state_dict())


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_a_snapshot_with_a_part_of_the_wrong_shape_changes_nothing(name):
    model, solver, closure = setup(name)
    for _ in range(4):
        solver.step(closure(model))
    state, fresh = solver.state_dict(), setup(name)[1]
    for key in solver.state:
        with pytest.raises(ValueError, match="not a state of"):
            fresh.load_state_dict(state | {key: state[key][1:] if state[key].ndim else [1, 2]})
        assert not fresh.steps and not fresh.state


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_an_interrupted_step_changes_nothing(name):
    model, solver, closure = setup(name)
    before, allowed = weights(model), [1]

    def interrupted():
        if not allowed:
            raise KeyboardInterrupt
        allowed.pop()
        return closure(model)()

    with pytest.raises(KeyboardInterrupt):
        solver.step(interrupted)
    np.testing.assert_array_equal(weights(model), before)


def test_misuse_is_named():
    model, solver, closure = setup("bfgs")
    with pytest.raises(TypeError, match="closure"):
        solver.step()
    with pytest.raises(mg.RecordingError, match="inside jit"):
        mg.jit(lambda: solver.step(closure(model)))()
    with pytest.raises(ValueError, match="residuals"):
        so.LevenbergMarquardt(model.parameters()).step(closure(model))
    with pytest.raises(ValueError, match="does not depend"):
        so.BFGS([variable(0)]).step(closure(model))


@pytest.mark.parametrize("name", SECOND_ORDER)
def test_a_forward_pass_outside_the_closure_is_refused(name):
    model, solver, _ = setup(name)
    outputs = model(np.ones((3, 1)))
    with pytest.raises(ValueError, match="outside the closure"):
        solver.step(lambda: outputs - 1 if name == "lm" else np.sum((outputs - 1) ** 2))


def test_a_solver_of_ones_own_needs_only_a_direction():
    class Diagonal(so.Solver):
        def direction(self, objective, point):
            return -point.gradient / np.diag(objective.hessian(point.x))

    result = mg.minimize(lambda x: np.sum(np.cosh([1, 30] * x - 1)), [0.0, 0.0], Diagonal)
    assert result.success and result.nit < 8
    np.testing.assert_allclose(result.x, [1, 1 / 30])
