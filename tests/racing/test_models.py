from functools import partial

import numpy as np
import pandas as pd
import pytest

import microgradopt as mg
from microgradopt import datasets, nn

from ..viz.axes import panels

race = partial(mg.race, quiet=True)
X, y = datasets.moons(60, noise=0.3)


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


def test_a_run_that_failed_shows_no_score():
    result = race(nn.MLP([2, 8, 2], seed=0), *datasets.moons(), ["sgd", "lm"], lr=1e200, steps=2)
    diverged, refused = (line.split() for line in str(result).splitlines()[1:3])
    assert (diverged[3], diverged[-1], refused[2:4]) == ("-", "diverged", ["-", "-"])


def net(seed):
    return nn.MLP([2, 6, 2], "tanh", seed=seed)


@pytest.mark.parametrize("batch_size", [1, 16, None])
def test_each_seed_is_the_fit_that_it_stands_for(batch_size):
    methods = {"mine": {"method": "adam", "batch_size": batch_size}}
    run = race(net, X, y, methods, lr=0.05, steps=4, seeds=[3, 1, 8], l2=0.1, batch_size=7)["mine"]
    for seed, each in zip([3, 1, 8], run.seeds, strict=True):
        for epochs in range(5):
            model = net(seed)
            mg.fit(
                model,
                X,
                y,
                lr=0.05,
                epochs=epochs,
                batch_size=batch_size,
                seed=seed,
                l2=0.1,
                warn=False,
            )
            penalty = 0.05 * sum(np.sum(layer.weight.data**2) for layer in model[::2])
            assert each.losses[epochs] == pytest.approx(mg.evaluate(model, X, y).loss + penalty)
    np.testing.assert_array_equal(run.losses, np.median([each.losses for each in run.seeds], 0))


def test_a_path_asked_for_later_is_the_one_that_was_run():
    rows = X.copy()
    run = race(net, rows, y, ["adam"], lr=0.1, steps=6, seeds=2, batch_size=None)["adam"].seeds[1]
    rows[:] = 0
    assert len(run.path) == 7
    np.testing.assert_array_equal(
        run.path[-1], np.concatenate([p.data for p in run.model.parameters()], axis=None)
    )


def test_seeds_redraw_the_weights_alike_for_every_method():
    model = net(0)
    first, again = (race(model, X, y, ["sgd", "bfgs"], lr=0.1, steps=2, seeds=3) for _ in range(2))
    sgd, bfgs = ([each.path[0] for each in run.seeds] for run in first)
    np.testing.assert_array_equal(sgd, bfgs)
    assert len(np.unique(sgd, axis=0)) == 3 and first["sgd"].loss == again["sgd"].loss
    np.testing.assert_array_equal(model[0].weight.data, net(0)[0].weight.data)


@pytest.mark.parametrize("validation", [0.25, (X[:9] + 0.1, y[:9])])
def test_validation_is_that_of_fit(validation):
    result = race(net(0), X, y, ["adam"], lr=0.1, steps=5, validation=validation, l2=0.01)
    history = mg.fit(net(0), X, y, lr=0.1, epochs=5, validation=validation, l2=0.01)
    np.testing.assert_allclose(result["adam"].val_losses[1:], history.val_loss)
    assert result["adam"].val_score == pytest.approx(history.val_score[-1])
    assert "val accuracy" in str(result)


def test_seeds_that_diverge_are_counted():
    def wild(seed):
        model = nn.MLP([2, 4, 1], seed=seed)
        model[0].weight.data *= 1e100 if seed == 2 else 1
        return model

    result = race(
        wild, X, y * 1.0, ["sgd"], lr=0.05, steps=200, seeds=3, batch_size=None, loss="mse"
    )
    assert [each.status for each in result["sgd"].seeds] == ["out of steps"] * 2 + ["diverged"]
    assert "2 out of steps, 1 diverged" in str(result)
    assert np.isfinite(result["sgd"].loss)


def test_a_trained_copy_knows_its_columns():
    frame = pd.DataFrame(X, columns=["a", "b"])
    for each in race(net, frame, y, ["sgd"], lr=0.1, steps=1, seeds=2)["sgd"].seeds:
        np.testing.assert_array_equal(
            mg.predict(each.model, frame[["b", "a"]]), mg.predict(each.model, X)
        )


@pytest.mark.parametrize("seed", [4, None])
def test_curves_asked_for_later_end_where_the_table_does(seed):
    model = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm(4), nn.Dropout(0.3), nn.Linear(4, 2))
    held_out = X[:9].copy(), y[:9]
    options = {"steps": 5, "batch_size": 7, "validation": held_out, "seed": seed}
    run = race(model, X, y, ["adam"], lr=[0.01, 0.1], **options)["adam"]
    held_out[0][:] = 0
    assert (run.losses[-1], run.val_losses[-1]) == pytest.approx((run.loss, run.val_loss))
    assert run.loss == pytest.approx(mg.evaluate(run.model, X, y).loss)


def test_the_rate_chosen_does_not_depend_on_the_back_end():
    options = {"methods": ["sgd", "adam"], "steps": 20, "batch_size": 8}
    for a, b in zip(race(net(0), X, y, **options), race(net(0), X, y, jit=False, **options)):
        assert a.lr == b.lr and a.late_loss == pytest.approx(b.late_loss, rel=1e-4)


def test_the_winner_of_a_sweep_has_the_curves_of_a_run_at_its_rate():
    problem = nn.MLP([2, 32, 32, 2], dropout=0.1, seed=0), *datasets.moons(1000), ["adam"]
    swept = race(*problem, lr=[1e-5, 0.01], steps=3)["adam"]
    alone = race(*problem, lr=0.01, steps=3)["adam"]
    assert (swept.lr, swept.loss, swept.score) == (alone.lr, alone.loss, alone.score)
    np.testing.assert_array_equal(swept.losses, alone.losses)
    np.testing.assert_array_equal(swept.path, alone.path)
