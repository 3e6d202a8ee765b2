from functools import partial

import numpy as np
import pytest
from scipy import optimize

import microgradopt as mg
from microgradopt import datasets, nn

race = partial(mg.race, quiet=True)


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


def test_one_method_races_itself_under_labels(tmp_path):
    methods = {
        "$slow$": {"method": "sgd", "lr": 0.1},
        "_none": {"method": "momentum", "momentum": 0.0, "lr": 0.1},
        "falling": {"method": "sgd", "lr": lambda step: 0.1 / (1 + step)},
    }
    result = race("bowl", methods=methods, steps=10)
    np.testing.assert_allclose(result["$slow$"].path, result["_none"].path)
    figure = result.plot(tmp_path / "race.png")
    names = [text.get_text() for text in figure.legends[0].get_texts()]
    assert names == [r"\$slow\$", "_none", "falling"]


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


@pytest.mark.parametrize("seed", [[0, 1], (0, 1), range(3), np.arange(2)])
def test_several_seeds_given_as_seed_are_an_error(seed):
    with pytest.raises(TypeError, match="seeds="):
        race(nn.Linear(2, 2), *datasets.xor(), seed=seed)
