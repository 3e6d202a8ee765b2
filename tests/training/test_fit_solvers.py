"""`fit` with the second-order methods."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.second_order import evaluation
from microgradopt.training.methods import METHODS, SECOND_ORDER

pytestmark = pytest.mark.filterwarnings("ignore:the model ends worse")  # after an epoch or two
every_solver = pytest.mark.parametrize("name", SECOND_ORDER)
CURVE = datasets.curve(50, noise=0.05)


def net(**options):
    return nn.MLP([1, 8, 1], "tanh", seed=0, **options)


def weights(model):
    return np.concatenate([p.data.ravel() for p in model.parameters()])


@pytest.mark.parametrize("name", [name for name in METHODS if name != "lm"])
def test_every_method_learns_two_moons_by_its_name_alone(name):
    history = mg.fit(nn.MLP([2, 16, 2], seed=0), *datasets.moons(), optimizer=name, backend="numpy")
    assert history.score >= 0.95


def test_levenberg_marquardt_fits_a_curve_and_nothing_but_squares():
    assert mg.fit(net(), *CURVE, optimizer="LM").score > 0.99
    with pytest.raises(ValueError, match="residuals"):
        mg.fit(nn.MLP([2, 2]), *datasets.moons(), optimizer="lm")


@every_solver
def test_reaches_the_ridge_solution_and_stops(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    model = nn.MLP([3, 1], seed=0)
    history = mg.fit(model, X, y, optimizer=name, l2=0.5, jit=False)
    A = np.column_stack([X, np.ones(30)])
    ridge = np.linalg.solve(A.T @ A * 2 / 30 + np.diag([0.5, 0.5, 0.5, 0]), A.T @ y * 2 / 30)
    np.testing.assert_allclose(weights(model), ridge, atol=1e-8)
    assert history.stopped == "converged" and history.epochs < 100
    assert history.loss[-1] == pytest.approx(
        np.mean((A @ ridge - y) ** 2) + ridge[:3] @ ridge[:3] / 4
    )


@every_solver
@pytest.mark.parametrize("options", [{}, {"batch_size": 20}])
def test_compiled_eager_and_resumed_runs_agree(name, options):
    whole, eager, resumed = (net(dropout=0.1) for _ in range(3))
    options = options | {"l2": 1e-3}
    history = mg.fit(whole, *CURVE, optimizer=name, epochs=2, backend="numpy", **options)
    mg.fit(eager, *CURVE, optimizer=name, epochs=2, jit=False, **options)
    solver = mg.fit(resumed, *CURVE, optimizer=name, epochs=1, jit=False, **options).optimizer
    mg.fit(resumed, *CURVE, optimizer=solver, epochs=1, jit=False, **options)
    np.testing.assert_allclose(weights(whole), weights(eager), rtol=1e-4, atol=1e-6)
    np.testing.assert_array_equal(weights(resumed), weights(eager))
    assert history.optimizer.steps == (6 if "batch_size" in options else 2)
    assert whole[2].stream.item() == eager[2].stream.item() != net(dropout=0.1)[2].stream.item()


@every_solver
def test_float32_stays_float32_and_the_loss_never_rises(name):
    model = net(dtype=np.float32)
    history = mg.fit(model, *CURVE, optimizer=name, epochs=30, lr=0.01)
    assert weights(model).dtype == np.float32
    assert (np.diff(history.loss) <= 1e-5 * history.loss[0]).all()
    assert history.loss[-1] < 0.9 * history.loss[0]


@pytest.mark.parametrize("name", ["bfgs", "newton-cg", "lm"])
def test_a_second_fit_of_the_same_shapes_records_nothing(name, monkeypatch):
    mg.fit(net(), *CURVE, optimizer=name, epochs=2, backend="numpy")
    monkeypatch.delattr(evaluation, "split")  # which any eager or recorded evaluation would call
    mg.fit(net(), *CURVE, optimizer=name, epochs=2, backend="numpy")


def test_a_callback_may_change_the_weights():
    model = net()

    def reset(history):
        model.load_state_dict(net().state_dict())

    history = mg.fit(model, *CURVE, optimizer="bfgs", epochs=3, callbacks=reset)
    assert history.loss == [history.loss[0]] * 3


def test_divergence_is_an_error_that_keeps_finite_weights():
    model = net()
    with pytest.raises(FloatingPointError, match="diverged at step"):
        mg.fit(model, *CURVE, loss=lambda prediction, y: -nn.mse(prediction, y), optimizer="lbfgs")
    assert np.isfinite(weights(model)).all()


def test_a_dense_method_refuses_a_large_model():
    with pytest.raises(MemoryError, match="lbfgs"):
        mg.fit(nn.MLP([1, 300, 300, 1]), *CURVE, optimizer="bfgs")
