"""`minimize`: the cases that break solvers, and the truth of every status."""

import gc
import itertools
import pickle
import traceback
import tracemalloc
from collections.abc import Mapping

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.training import path
from microgradopt.training.methods import FIRST_ORDER

SOLVERS = ["gradient-descent", "newton", "newton-cg", "dfp", "bfgs", "lbfgs", "ssbroyden"]
TEXTBOOK = {"modification": None, "line_search": None}
START = [-1.2, 1.0]
every_solver = pytest.mark.parametrize("method", SOLVERS)


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def two_wells(x):
    return x[0] ** 2 + (x[1] ** 2 - 1) ** 2


MINIMA = {
    "flat start, steep wall": (lambda x: np.exp(x) - 2 * x, -20.0, np.log(2)),
    "a start 43 orders up": (lambda x: np.exp(x) - 2 * x, 100.0, np.log(2)),
    "a full step leaves the domain": (lambda x: x - np.log(x), 10.0, 1),
    "a full step overshoots": (lambda x: np.sqrt(1 + x**2), 1.5, 0),
    "no curvature at the start": (lambda x: x**4 + x, 0.0, -(0.25 ** (1 / 3))),
    "no curvature at the end": (lambda x: (x - 1) ** 4, 3.0, 1),
    "nor at 0": (lambda x: 1 + x**4, 3.0, 0),
    "terms that cancel": (lambda x: x * x - 2 * x + 1, 7.3, 1),
    "a tiny loss": (lambda x: 1e-10 * rosenbrock(x), START, [1, 1]),
    "a huge loss": (lambda x: 1e12 * rosenbrock(x), START, [1, 1]),
    "a minute loss": (lambda x: 1e-200 * np.sum(np.cosh(x - 1)), [0.0, 3.0], [1, 1]),
    "a vast loss": (lambda x: 1e200 * np.sum(np.cosh(x - 1)), [0.0, 3.0], [1, 1]),
    "a branch in Python": (lambda x: np.inf if x <= 0 else x + 1 / x, 0.01, 1),
}


@every_solver
@pytest.mark.parametrize("case", MINIMA)
def test_reaches_the_minimum_and_says_so(case, method):
    f, start, minimum = MINIMA[case]
    result = mg.minimize(f, start, method)
    assert result.success and result.status == "converged"
    np.testing.assert_allclose(result.x, minimum, atol=1e-7)
    assert result.fun == pytest.approx(f(result.x), rel=1e-12)


@every_solver
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_units_of_x_do_not_matter(unit, method):
    result = mg.minimize(lambda x: np.sum(np.cosh(x / unit - 1)), [3 * unit, -unit], method)
    assert result.success
    np.testing.assert_allclose(result.x, unit, rtol=1e-7)


@every_solver
@pytest.mark.parametrize("offset", [1e12, 1e20])
def test_a_loss_blurred_by_an_offset_gives_no_false_success(offset, method):
    result = mg.minimize(lambda x: offset + rosenbrock(x), START, method, max_iter=300)
    assert not result.success or np.allclose(result.x, 1, atol=1e-5)
    assert rosenbrock(result.x) < rosenbrock(START) / 5


@every_solver
@pytest.mark.parametrize("start", [[1.0, 0.0], [0.0, 0.0]])
def test_leaves_a_saddle(start, method):
    result = mg.minimize(two_wells, start, method)
    assert result.success
    np.testing.assert_allclose(abs(result.x), [0, 1], atol=1e-8)


@pytest.mark.parametrize(("method", "settings"), [("newton", TEXTBOOK), ("sgd", {})])
def test_a_method_with_no_safeguard_reports_the_saddle(method, settings):
    result = mg.minimize(two_wells, [1.0, 0.0], method, **settings)
    assert (result.status, result.success) == ("saddle", False)
    np.testing.assert_allclose(result.x, 0, atol=1e-8)


@pytest.mark.parametrize("method", ["newton-cg", "lbfgs"])
def test_leaves_a_saddle_among_many_variables(method):
    weights = np.linspace(1, 10, 999)
    start = np.append(np.ones(999), 0)
    result = mg.minimize(lambda x: weights @ x[:-1] ** 2 + (x[-1] ** 2 - 1) ** 2, start, method)
    assert result.success and abs(result.x[-1]) == pytest.approx(1)


UNBOUNDED = {
    "-x²": (lambda x: -(x**2), 1.0),
    "-x² from its top": (lambda x: -(x**2), 0.0),
    "-x⁴ from its top": (lambda x: -(x**4), 0.0),
    "x": (lambda x: x, 0.0),
    "x³": (lambda x: x**3, 1.0),
    "x³ from its inflection": (lambda x: x**3, 0.0),
    "x³ + y²": (lambda x: x[0] ** 3 + x[1] ** 2, [1.0, 1.0]),
    "xyz": (lambda x: x[0] * x[1] * x[2], [0.0, 0.0, 0.0]),
    "-exp x": (lambda x: -np.exp(x), 0.0),
}


@every_solver
@pytest.mark.parametrize("case", UNBOUNDED)
def test_a_loss_with_no_bound_diverges(case, method):
    result = mg.minimize(*UNBOUNDED[case], method)
    assert (result.status, result.success) == ("diverged", False)
    assert np.isfinite(result.path).all() and np.isfinite(result.fun)


@every_solver
def test_stalls_at_the_edge_of_the_domain(method):
    result = mg.minimize(lambda x: np.where(x < 2, (x - 3) ** 2, np.inf), 0.0, method)
    assert (result.status, result.success) == ("stalled", False)
    assert 1.999 < result.x < 2


def test_inside_other_modes():
    with mg.no_grad():
        assert mg.minimize(rosenbrock, START, "newton").success
    with pytest.raises(TypeError, match="no derivative"):
        mg.grad(lambda a: mg.minimize(lambda x: (x - a) ** 2, 0.0).x)(1.0)


@pytest.mark.parametrize("method", [*SOLVERS, "sgd", "adam"])
def test_returns_the_best_point_seen(method):
    seen = []

    def f(x):
        seen.append(abs(x.item()))
        return abs(x)

    result = mg.minimize(f, 1.3, method, max_iter=200)
    assert result.fun == abs(result.x) == min(seen)
    assert result.fun < (1e-8 if method in SOLVERS else 0.1)


@pytest.mark.parametrize("method", [*SOLVERS, *FIRST_ORDER])
def test_edges_of_a_run(method):
    none = mg.minimize(rosenbrock, START, method, max_iter=0)
    assert (none.nit, none.status, none.x.tolist()) == (0, "out of iterations", START)
    assert none.path.tolist() == [START]
    there = mg.minimize(lambda x: np.sum(x**2), [0.0, 0.0], method)
    assert there.success and there.nit == 0
    with pytest.raises(ValueError, match="NaN"):
        mg.minimize(rosenbrock, [np.nan, 1.0], method)
    with pytest.raises(ValueError, match="at the starting point"):
        mg.minimize(np.log, -1.0, method)


@every_solver
def test_a_start_within_rounding_of_the_minimum_is_success_at_once(method):
    result = mg.minimize(lambda x: np.exp(x) - 3 * x, np.log(3), method)
    assert result.success and result.nit == 0


@pytest.mark.parametrize(("method", "published"), [("bfgs", 34), ("newton", 21)])
def test_rosenbrock_within_nocedal_and_wrights_counts(method, published):
    points = mg.minimize(rosenbrock, START, method).path
    norms = [np.linalg.norm(mg.grad(rosenbrock)(x)) for x in points]
    assert min(norms[: int(published * 1.2) + 1]) <= 1e-5


def test_textbook_newton_is_thrown_off_as_published():
    def f(x):
        return x * np.cos(0.15 * np.pi * x)

    textbook = mg.minimize(f, 10.0, "newton", max_iter=10, **TEXTBOOK)
    assert textbook.path[-1] == pytest.approx(26.8341, abs=1e-4) and not textbook.success
    assert mg.minimize(f, 10.0, "newton").x == pytest.approx(7.2695, abs=1e-3)
    assert mg.minimize(lambda x: x**4 + x, 0.0, "newton", **TEXTBOOK).status == "diverged"


def test_first_order_rules_follow_their_published_paths():
    def f(x):
        return 0.1 * x[0] ** 2 + 2 * x[1] ** 2

    result = mg.minimize(f, [-5, -2], "momentum", lr=0.6, max_iter=20, momentum=0.5)
    np.testing.assert_allclose(result.path[-1], [0.007188, 0.002553], atol=1e-6)
    assert mg.minimize(f, [-5, -2], "sgd", lr=0.4).success
    assert mg.minimize(f, [-5, -2], "sgd", lr=0.6).status == "diverged"


def test_counts_and_trace_are_true():
    calls = []
    result = mg.minimize(lambda x: calls.append(1) or rosenbrock(x), START, "BFGS")
    assert result.nfev == len(calls) >= result["njev"] > result.nit
    trace = result.trace
    assert trace.iteration.tolist() == list(range(result.nit + 1))
    np.testing.assert_allclose(trace.loss, [rosenbrock(x) for x in result.path])
    assert (np.diff(trace.evaluations) > 0).all() and (np.diff(trace.seconds) > 0).all()
    np.testing.assert_array_equal(result.path[[0, -1]], [START, result.x])
    np.testing.assert_allclose(result.jac, mg.grad(rosenbrock)(result.x))


def test_a_callback_can_stop_the_run():
    result = mg.minimize(rosenbrock, START, callback=lambda now: now.fun < 1)
    assert (result.status, result.success) == ("callback", False)
    assert result.trace.loss[-2] >= 1 > result.fun
    assert mg.minimize(rosenbrock, START, callback=lambda now: next(iter(()))).nit == 1


def test_a_looser_tolerance_stops_sooner():
    rough, fine = (mg.minimize(lambda x: (x - 1) ** 4, 3.0, tol=tol) for tol in (1e-3, None))
    assert rough.success and rough.nit < fine.nit / 2 and abs(rough.x - 1) < 1e-2


@every_solver
def test_x_keeps_its_form(method):
    start = {"w": np.ones((2, 2), np.float32), "b": np.float32(0)}
    result = mg.minimize(lambda p: np.sum(np.cosh(p["w"] - 2)) + (p["b"] + 1) ** 2, start, method)
    assert result.success and result.x["w"].dtype == np.float32
    np.testing.assert_allclose(result.x["w"], np.full((2, 2), 2), rtol=1e-3)
    assert (start["w"] == 1).all() and result.path.shape[1:] == (5,)


@pytest.mark.parametrize("method", ["newton", "newton-cg", "bfgs"])
def test_compiled(method):
    result = mg.minimize(rosenbrock, START, method, jit=True)
    assert result.success
    np.testing.assert_allclose(result.x, 1, atol=1e-9)


@pytest.mark.parametrize("method", ["bfgs", "lbfgs"])
def test_a_function_with_no_second_derivative(method):
    cosh = mg.Op("cosh", np.cosh, lambda g, out, x: g * np.sinh(np.asarray(x)))
    result = mg.minimize(lambda x: np.sum(cosh(x - 1)), [0.0, 3.0], method)
    assert result.success
    np.testing.assert_allclose(result.x, 1)


def test_the_path_of_a_long_wide_run_is_thinned(monkeypatch):
    monkeypatch.setattr(path, "MOST_NUMBERS", 10 * 2000)
    tracemalloc.start()
    result = mg.minimize(lambda x: x @ x, np.ones(2000), "sgd", lr=1e-4, max_iter=1001)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(result.path) <= 11 and peak < 2000 * 8 * 100
    assert result.trace.iteration[[0, -1]].tolist() == [0, 1001]
    np.testing.assert_allclose(result.path[:, 0], (1 - 2e-4) ** result.trace.iteration)


@pytest.mark.parametrize("method", ["newton", "dfp", "bfgs", "ssbroyden", "lm"])
def test_a_dense_method_refuses_too_many_weights(method):
    with pytest.raises(MemoryError, match=r"L-BFGS.*Newton-CG"):
        mg.least_squares(lambda x: x - 1, np.zeros(200_000), method)


@pytest.mark.parametrize(
    ("f", "settings", "message"),
    [
        (rosenbrock, {"method": "lm"}, "residuals"),
        (rosenbrock, {"method": "simplex"}, "unknown method"),
        (rosenbrock, {"max_iter": -1}, "max_iter"),
        (rosenbrock, {"lr": np.nan}, "lr"),
        (rosenbrock, {"line_search": "golden"}, "line_search"),
        (lambda x: x**2, {}, "one number"),
        (lambda x: np.sum(x.data**2), {}, "does not depend"),
    ],
)
def test_bad_input_is_named(f, settings, message):
    with pytest.raises(ValueError, match=message):
        mg.minimize(f, START, **settings)


def test_habits_from_scipy_get_advice():
    with pytest.raises(TypeError, match="max_iter="):
        mg.minimize(rosenbrock, START, options={"maxiter": 5})


def test_the_result_is_a_mapping_that_can_be_pickled():
    result = mg.minimize(rosenbrock, START)
    assert isinstance(result, Mapping) and {"x", "fun", "nit", "stderr"} <= result.keys()
    assert len(dict(result)) == len(result) and result.get("hess") is None
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result))["stderr"], result.stderr)


@pytest.mark.parametrize("method", ["sgd", "adam"])
def test_a_rate_that_is_too_large_diverges_before_it_overflows(method):
    result = mg.minimize(lambda x: x @ x, [1.0, 2.0], method, lr=1.1, max_iter=12)
    assert result.status == ("diverged" if method == "sgd" else "out of iterations")


@pytest.mark.parametrize("bounds", [None, (-2, 2)])
@pytest.mark.parametrize("method", ["lm", "bfgs", "adam"])
@pytest.mark.parametrize("again", [False, True])
def test_ctrl_c_keeps_the_best_point(method, bounds, again):
    calls, seen = itertools.count(), []

    def residuals(x):
        if (count := next(calls)) == 6 or (again and count > 6):
            raise KeyboardInterrupt
        seen.append(rosenbrock(x.data) / 2)
        return [10 * (x[1] - x[0] ** 2), 1 - x[0]]

    with pytest.raises(KeyboardInterrupt) as caught:
        mg.least_squares(residuals, START, method, bounds=bounds)
    result = caught.value.result
    assert (result.status, result.success) == ("interrupted", False) and gc.isenabled()
    assert result.cost == pytest.approx(min(seen)) == rosenbrock(result.x) / 2
    assert result.cost < seen[0]
    assert again or result.fun @ result.fun / 2 == pytest.approx(result.cost)


@pytest.mark.parametrize("method", [*SOLVERS, "lm", "adam"])
@pytest.mark.parametrize("is_degenerate", [False, True])
@pytest.mark.parametrize("options", [{}, {"bounds": (0.5, 9), "loss": "soft_l1"}])
def test_the_function_is_never_more_than_9_frames_down(method, is_degenerate, options):
    depths = []

    def residuals(x):
        depths.append(len(traceback.extract_stack()))
        return [x[0] * x[1] - 2, 1 + (0 if is_degenerate else x[1] ** 2)]

    mg.least_squares(residuals, [1.0, 1.0], method, max_iter=50, **options)
    assert max(depths) - len(traceback.extract_stack()) <= 9


def test_a_run_that_overlaps_another_leaves_the_cycle_collector_on(monkeypatch):
    def is_on():  # another thread has it paused, and ends its pause just after this look
        gc.enable()
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", is_on)
        assert mg.minimize(lambda x: (x - 1) ** 2, 0.0).success
    was_left_on = gc.isenabled()
    gc.enable()
    assert was_left_on


@pytest.mark.parametrize("method", ["bfgs", "ssbroyden"])
@pytest.mark.parametrize("seed", range(4))
def test_quasi_newton_methods_cross_kinks(seed, method):
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(14), rng.normal([50, 8], [6, 2], (14, 2))])
    y = X @ [-30, 1, 2] + rng.standard_t(2, 14)
    # A best fit by absolute deviations passes through as many points as it has coefficients.
    triples = map(list, itertools.combinations(range(14), 3))
    best = min(abs(X @ np.linalg.solve(X[rows], y[rows]) - y).sum() for rows in triples)
    assert mg.minimize(lambda b: abs(X @ b - y).sum(), np.zeros(3), method).fun < 1.001 * best


def test_an_element_that_is_read_again_is_the_same_node_with_the_present_value():
    def f(b):
        with mg.no_grad():
            assert not b[1].requires_grad
        first = b[0]
        first += 1
        assert b[0] is b[0] and b[0].item() == b.data[0]
        return first**2 + (b[1] - b[0]) ** 2

    np.testing.assert_allclose(mg.minimize(f, [3.0, 5.0]).x, [-1, -1])


def test_ctrl_c_inside_a_with_statement_leaves_no_switch_set():
    calls = []

    def f(x):
        calls.append(x)
        if len(calls) == 3:
            mg.no_grad().__enter__()  # as if the interrupt came before its block began
            raise KeyboardInterrupt
        return np.sum(np.cosh(x))

    with pytest.raises(KeyboardInterrupt):
        mg.minimize(f, [1.0, 2.0])
    assert mg.minimize(f, [1.0, 2.0]).success
