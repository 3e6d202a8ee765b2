import numpy as np
import pytest
from scipy import optimize

import microgradopt as mg
from microgradopt import datasets, nn

pytest.importorskip("matplotlib")


def race(*args, **options):
    return mg.race(*args, quiet=True, **options)


def panels(figure):
    return [ax for ax in figure.axes if ax.get_title()]


def test_a_race_prints_its_table_and_agrees_with_minimize(capsys):
    start = np.array([-1.2, 1.0])
    result = mg.race(datasets.rosenbrock, start, methods=["Momentum", "BFGS"], steps=100)
    header, *rows = capsys.readouterr().out.splitlines()
    assert header.split() == "method lr final loss steps evaluations time status".split()  # noqa: SIM905
    assert rows[1].startswith("bfgs") and rows[1].endswith("converged") and "sweep" in rows[2]
    for run in result:
        alone = mg.minimize(datasets.rosenbrock, start, run.method, run.lr, max_iter=100)
        np.testing.assert_array_equal(run.path, alone.path)
        assert run.steps == alone.nit
        assert run.loss == pytest.approx(optimize.rosen(run.path[-1]))
    assert start.tolist() == [-1.2, 1.0]


@pytest.mark.parametrize("scale", [1e-7, 1.0, 1e9])
def test_the_sweep_finds_the_best_rate_at_any_scale(scale):
    # On ½·scale·x², one step of size 1/scale lands on the minimum.
    run = race(lambda x: scale * x**2 / 2, 3.0, ["sgd"], steps=20)["sgd"]
    assert run.lr == pytest.approx(1 / scale)
    assert run.sweep[run.lr] == run.loss < 1e-20 * scale


def test_the_sweep_is_the_stated_one_and_a_given_rate_is_kept():
    result = race("bowl", methods=["sgd", "adam", "adadelta"], lr={"ADAM": 0.25}, steps=30)
    assert list(result["sgd"].sweep) == [0.001, 0.01, 0.03, 0.1, 0.3, 1.0]
    assert result["sgd"].lr == 0.3  # the largest below 2/λ = 0.5
    assert (result["adam"].lr, result["adam"].sweep) == (0.25, {})
    assert result["adadelta"].lr is None
    shared = race("bowl", methods=["sgd", "adam", "newton"], lr=0.1, steps=3)
    assert [run.lr for run in shared] == [0.1, 0.1, None]


def test_one_method_races_itself_under_labels(tmp_path):
    methods = {
        "$slow$": {"method": "sgd", "lr": 0.1},
        "_none": {"method": "momentum", "momentum": 0.0, "lr": 0.1},
        "falling": {"method": "sgd", "lr": lambda step: 0.1 / (1 + step)},
    }
    result = race("bowl", methods=methods, steps=10)
    np.testing.assert_allclose(result["$slow$"].path, result["_none"].path)
    figure = result.plot(tmp_path / "race.png")
    names = [text.get_text() for text in figure.axes[-1].get_legend().get_texts()]
    assert names == [r"\$slow\$", "_none", "falling"]


@pytest.mark.filterwarnings("error")
def test_divergence_and_refusal_are_rows(tmp_path):
    result = race("rosenbrock", methods=["sgd", "lm", "bfgs"], lr=10.0)
    assert [run.status for run in result] == ["diverged", "refused", "converged"]
    assert "residuals" in str(result)
    figure = result.plot(tmp_path / "race.png")
    assert all(abs(np.array(ax.axis())).max() < 4 for ax in panels(figure))


def test_residuals_let_levenberg_marquardt_join():
    def residuals(x):
        return np.stack([10 * (x[1] - x[0] ** 2), 1 - x[0]])

    for run in race(residuals, [-1.2, 1.0], methods=["lm", "bfgs"]):
        assert run.losses[0] == pytest.approx(24.2 / 2)
        np.testing.assert_allclose(run.path[-1], [1, 1], atol=1e-6)


def test_a_race_on_a_model_trains_copies_as_fit_would(tmp_path):
    X, y = datasets.moons(60)
    model = nn.MLP([2, 6, 2], "tanh", seed=0)
    before = model.state_dict()
    result = race(model, X, y, methods=["adam", "lbfgs", "lm"], steps=15)
    assert result["lm"].status == "refused"
    for run in result.runs[:2]:
        alone = nn.MLP([2, 6, 2], "tanh", seed=0)
        mg.fit(alone, X, y, optimizer=run.method, lr=run.lr, epochs=15)
        assert (run.loss, run.score) == pytest.approx(mg.evaluate(alone, X, y))
        assert run.losses[0] == pytest.approx(mg.evaluate(model, X, y).loss)
    assert result["adam"].evaluations == 15 < result["lbfgs"].evaluations
    assert len(panels(result.plot(tmp_path / "race.png"))) == 3
    assert model.training
    for name, array in model.state_dict().items():
        np.testing.assert_array_equal(array, before[name])


@pytest.mark.filterwarnings("error")
def test_a_model_that_diverges_is_a_row(tmp_path):
    model, data = nn.MLP([1, 8, 1], seed=0), datasets.curve(40)
    result = race(model, data, methods=["sgd", "lm"], lr=1e3, steps=30, l2=0.01)
    assert result["sgd"].status == "diverged" and result["lm"].loss < result["lm"].losses[0]
    assert len(panels(result.plot(tmp_path / "race.png"))) == 2


def test_a_method_with_no_room_for_its_matrices_is_a_row():
    methods = {"newton": {"memory_limit": 1000}, "lbfgs": {}}
    on_model = race(nn.MLP([2, 8, 2], seed=0), *datasets.xor(), methods=methods, steps=3)
    on_function = race(datasets.rosenbrock, np.zeros(50), methods=methods, steps=3)
    for result in (on_model, on_function):
        assert [run.status for run in result] == ["refused", "out of steps"]
        assert "memory_limit" in str(result)


def test_fifteen_methods_can_be_read(tmp_path):
    figure = race("rosenbrock", methods="all", lr=1e-3, steps=60).plot(tmp_path / "race.png")
    assert len(panels(figure)) == 15
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    for k, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not any(box.overlaps(other) for other in boxes[:k])
    for ax in figure.axes[15:]:
        looks = [(x.get_color(), x.get_linestyle()) for x in ax.get_legend().get_lines()]
        assert len(set(looks)) == len(looks) >= 7


@pytest.mark.parametrize("against", ["steps", "evaluations", "time"])
def test_losses_go_into_a_given_ax(against):
    from matplotlib.figure import Figure

    result, ax = race("beale", methods=["dfp"]), Figure().add_subplot()
    assert result.plot(ax=ax, against=against) is ax.figure
    run = result["dfp"]
    spent = {"steps": run.steps, "evaluations": run.evaluations, "time": run.seconds}
    assert ax.lines[0].get_xdata()[-1] == spent[against]


AWKWARD = {
    "one number": (lambda x: np.exp(x) - 2 * x, -3.0),
    "below zero": (lambda x: np.sum(x**2) - 5, [1.0, 2.0]),
    "at the minimum": (lambda x: np.sum(x**2), [0.0, 0.0]),
    "at the minimum of many": (lambda x: np.sum(x**2), np.zeros(4)),
    "no minimum": (lambda x: -np.sum(x**2), [1.0, 0.5]),
    "half undefined": (lambda x: np.sum(x - np.log(x)), [0.1, 9.0]),
    "a matrix": (lambda x: np.sum((x - 1) ** 4 + x**2), np.eye(3)),
    "a dict": (lambda p: (p["a"] - 1) ** 2 + p["b"].tanh() ** 2, {"a": 0.0, "b": 1.0}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
def test_any_function_has_a_picture(name, tmp_path):
    result = race(*AWKWARD[name], methods=["momentum", "bfgs"], steps=25)
    figure = result.plot(tmp_path / "race.svg", against=["steps", "time"])
    assert len(figure.axes) == 4
    assert all(np.isfinite(ax.axis()).all() for ax in figure.axes)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: race("bowl", methods=["adom"]), ValueError, "adam"),
        (lambda: race("bowl", methods=[]), ValueError, "at least one"),
        (lambda: race("bowl", methods={"mine": 3}), ValueError, "unknown method"),
        (lambda: race("basin"), ValueError, "rosenbrock"),
        (lambda: race(np.sum), TypeError, "start"),
        (lambda: race(np.log, -1.0), ValueError, "finite"),
        (lambda: race("bowl", lr=-1), ValueError, "lr"),
        (lambda: race("bowl", steps=-1), ValueError, "steps"),
        (lambda: race("bowl", methods=["bfgs"]).plot(against="luck"), ValueError, "evaluations"),
        (lambda: race(nn.Linear(2, 2), np.ones((4, 2))), TypeError, "data"),
        (lambda: race(nn.Linear(2, 2), *datasets.xor(), rounds=3), TypeError, "steps"),
        (lambda: race(nn.Linear(2, 2), *datasets.xor(), batch_size=0), ValueError, "batch_size"),
    ],
)
def test_bad_input_is_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_the_limit_may_be_named_as_in_fit_or_minimize():
    model, data = nn.MLP([2, 2], seed=0), datasets.moons(20)
    assert race(model, *data, methods=["sgd"], lr=0.1, epochs=3)["sgd"].steps == 3
    assert race("bowl", methods=["sgd"], lr=0.1, max_iter=3)["sgd"].steps == 3


def test_a_run_that_failed_shows_no_score():
    result = race(nn.MLP([2, 8, 2], seed=0), *datasets.moons(), ["sgd", "lm"], lr=1e200, steps=2)
    diverged, refused = (line.split() for line in str(result).splitlines()[1:3])
    assert (diverged[3], diverged[-1], refused[2:4]) == ("-", "diverged", ["-", "-"])


def test_an_optimizer_of_ones_own_enters_by_its_class():
    class Halved(mg.optim.FirstOrder):
        def update(self, x, g, *, lr, t):
            return x - lr / 2 * g

    X, y = mg.datasets.moons(40)
    rates = {"Halved": 0.2, "sgd": 0.1}
    for problem in [("bowl",), (mg.nn.MLP([2, 4, 2], seed=0), X, y)]:
        result = mg.race(*problem, methods=[Halved, "sgd"], lr=rates, steps=5, quiet=True)
        assert result["Halved"].loss == pytest.approx(result["sgd"].loss)
    assert mg.race("bowl", methods=[Halved], steps=5, quiet=True)["Halved"].lr > 0.1
