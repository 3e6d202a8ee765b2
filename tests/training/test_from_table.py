from unittest import mock

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

import microgradopt as mg
from microgradopt.datasets.tables import prepare, read_table
from microgradopt.training import from_table

from ..datasets.tables.samples import COLOUR, PRICE, SIZE, N, examples_of, write


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_held_out_rows_teach_nothing():
    first = examples_of(colour=COLOUR)
    size, colour = SIZE.copy(), COLOUR.copy()
    size[first.held_out], colour[first.held_out] = 1e6 + SIZE[first.held_out], "pink"
    second = examples_of(size=size, colour=colour)
    assert first.preprocessing == second.preprocessing
    models = [from_table.network_for(examples, [4]) for examples in (first, second)]
    for examples, model in zip((first, second), models):
        from_table.train(examples, model, epochs=3, curve=True)
    np.testing.assert_equal(models[0].state_dict(), models[1].state_dict())
    (numeric,) = (c for c in first.preprocessing.inputs if c.name == "size")
    seen = SIZE[first.training]
    assert (numeric.mean, numeric.scale, numeric.fill) == (seen.mean(), seen.std(), np.median(seen))


@pytest.mark.parametrize("target", ["kind", "noisy"])
def test_the_linear_baseline_is_scikit_learns(target):
    examples = examples_of(target, noisy=PRICE + np.random.default_rng(1).normal(0, 500, N))
    model = from_table.network_for(examples, [2])
    scores = from_table.train(examples, model, epochs=1, l2=0).scores
    X, y = examples.preprocessing.expand(examples.X), examples.y
    peer = LogisticRegression() if examples.classes else Ridge()
    peer.fit(X[examples.training], y[examples.training], sample_weight=2.0)  # half the penalty
    expected = peer.score(X[examples.held_out], y[examples.held_out])
    assert scores["linear"] == pytest.approx(expected, abs=1e-5)


def test_wide_categories_are_expanded_a_batch_at_a_time(monkeypatch):
    letters = np.random.default_rng(1).integers(40, size=(8, 10_000))
    columns = {f"c{i}": np.char.add("k", row.astype(str)) for i, row in enumerate(letters)}
    examples = prepare(read_table(write(**columns, y=letters[0] % 2)), "y", holdout=0)
    monkeypatch.setattr(from_table, "MAX_EXPANDED", 10**5)
    with mock.patch.object(from_table, "fit", wraps=mg.fit) as fit:
        trained = from_table.train(examples, from_table.network_for(examples, [4]), l2=0, epochs=2)
    assert fit.call_args.args[1].shape[1] == 8 and trained.history.score == 1


@pytest.mark.parametrize(
    ("name", "target", "task", "goal"),
    [
        ("penguins.csv", "species", None, 0.97),
        ("iris.data", 5, None, 0.93),
        ("airfoil_self_noise.dat", 6, None, 0.88),
        ("winequality-red.csv", "quality", "regression", 0.33),
    ],
)
def test_default_settings_on_public_tables(shared_data, name, target, task, goal):
    table, scores = read_table(shared_data / "tables" / name), []
    # The median of twenty reaches the goal as soon as eleven do.
    for seed in range(20):
        examples = prepare(table, target, task=task, seed=seed)
        trained = from_table.train(examples, from_table.network_for(examples, seed=seed), seed=seed)
        scores.append(trained.scores["network"])
        if sum(score >= goal for score in scores) == 11:
            break
    assert np.median(scores + [-np.inf] * (20 - len(scores))) >= goal
