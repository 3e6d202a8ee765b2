"""`minimize`: the cases that break solvers, and the truth of every status."""

import tracemalloc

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


@pytest.mark.parametrize("method", ["newton", "bfgs"])
@pytest.mark.parametrize(
    ("f", "start"),
    [(np.log, 1.0), (lambda x: np.exp(-x), 0.0), (lambda x: 1 - np.exp(-((x - 99) ** 2)), 30.0)],
)
def test_a_pole_an_asymptote_or_a_plateau_is_no_minimum(f, start, method):
    assert not mg.minimize(f, start, method).success


SINGULAR = np.array([[1.0, 2, 3], [2, 5, 7], [3, 7, 10]]) / 7
NO_MINIMUM = {
    "a term that underflows": (lambda x: 1 + np.exp(-x[0]) + (x[1] - 1) ** 2, [0, 0]),
    "a term that saturates": (lambda x: np.tanh(x[0]) + (x[1] - 1) ** 2, [0, 0]),
    "a tilted trough": (lambda x: x[0] + (x[1] - x[0]) ** 2, [1, 1]),
    "a barely tilted trough": (lambda x: 1e-9 * x[0] + (x[1] - x[0]) ** 2, [1, 1]),
    "a singular quadratic": (lambda x: x @ SINGULAR @ x - x[0], [0, 0, 0]),
}
LEVEL_MINIMA = {
    "an unused variable": (lambda x: 1 + (x[0] - 1) ** 2, [3, 2]),
    "a flat region": (lambda x: 1 + np.sum(np.maximum(x, 0) ** 2), [1, 2]),
    "a flat half line": (lambda x: 1 + np.maximum(x[0], 0) ** 2 + (x[1] - 1) ** 2, [3, 3]),
    "a valley whose walls vary": (lambda x: 1 + (x[0] ** 2 - 2) ** 2 * (1 + x[1] ** 2), [3, 2]),
    "two valleys that cross": (lambda x: 1 + (x[0] * x[1]) ** 2, [3, 2]),
    "a well behind a plateau": (lambda x: 2 - np.exp(-(x[0] ** 2)) + (x[1] - 1) ** 2, [30, 0]),
}


@pytest.mark.parametrize("method", ["newton", "dfp", "lbfgs"])
@pytest.mark.parametrize("case", NO_MINIMUM)
def test_a_slope_that_rounding_hides_is_no_minimum(case, method):
    assert not mg.minimize(*NO_MINIMUM[case], method, max_iter=1200).success


@pytest.mark.parametrize("method", ["newton", "dfp", "lbfgs"])
@pytest.mark.parametrize("case", LEVEL_MINIMA)
def test_a_minimum_need_not_be_isolated(case, method):
    result = mg.minimize(*LEVEL_MINIMA[case], method)
    assert result.success and result.fun == pytest.approx(1, abs=1e-14)


@pytest.mark.parametrize("method", ["newton", "bfgs"])
def test_a_minimum_far_from_0_keeps_its_digits(method):
    result = mg.minimize(lambda x: rosenbrock(x - 1e9), np.add(START, 1e9), method)
    assert result.success and abs(result.x - 1e9 - 1).max() < 1e-5


@pytest.mark.parametrize("method", ["newton-cg", "lbfgs"])
def test_a_flat_valley_of_minima_among_many_variables(method):
    rng = np.random.default_rng(0)
    A, b = rng.normal(size=(400, 100)) @ rng.normal(size=(100, 300)), rng.normal(size=400)
    result = mg.least_squares(lambda x: A @ x - b, np.zeros(300), method)
    assert result.success
    np.testing.assert_allclose(A @ result.x, A @ np.linalg.lstsq(A, b)[0], atol=1e-7)


def test_running_out_on_the_wall_of_a_narrow_valley_is_no_success():
    def f(x):  # Powell's badly scaled function, whose minimum is at x[1] = 9.1
        return (1e4 * x[0] * x[1] - 1) ** 2 + (np.sum(np.exp(-x)) - 1.0001) ** 2

    assert mg.minimize(f, [0, 100], "newton", max_iter=501).status == "out of iterations"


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
