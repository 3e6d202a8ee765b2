"""A Module's state, its mode and its repr."""

import logging
import threading
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal

import microgradopt as mg
from microgradopt import datasets, nn

X, Y = datasets.moons(40)
Range = namedtuple("Range", "low high")
pytestmark = pytest.mark.filterwarnings("ignore:the model ends worse")


class Standardise(nn.Module):
    """State in each form that people write: rebound, in place, lazy, nested, a plain number."""

    def __init__(self):
        self.mean, self.sums, self.count = np.zeros(2), {0: np.zeros(2)}, 0
        self.range, self.first, self.scale = Range(np.zeros(2), np.ones(2)), None, 1.0
        self.out = nn.MLP([2, 16, 2], seed=0)

    def forward(self, x):
        rows = mg.Tensor(x).data
        if self.training:
            self.mean = (self.mean + mg.Tensor(x).mean(0)) / 2
            self.sums[0] += rows.sum(0)
            self.count += len(rows)
            self.range = Range(rows.min(0), rows.max(0))
            self.first = self.first or [rows[0], rows[1]]
            self.scale = (self.scale + float(rows.std())) / 2
        self.kept = rows
        shift = self.mean + self.sums[0] / (1 + self.count) + self.range.low
        return self.out((x - shift - (self.first[1] if self.first else 0)) / self.scale)


def test_state_of_every_form_is_saved(tmp_path):
    model = mg.fit(Standardise(), X, Y, epochs=3).model
    mg.save(model, tmp_path / "model.npz")
    for target in (Standardise(), mg.fit(Standardise(), X[:9], Y[:9], epochs=1).model):
        loaded = mg.load(tmp_path / "model.npz", target)
        assert_array_equal(mg.predict(loaded, X), mg.predict(model, X))
        assert type(loaded.count) is int


class Scaler:
    def __init__(self, rows):
        self.mean, self.count = rows.mean(0), len(rows)


class Prepared(nn.Module):
    def __init__(self, rows):
        self.scaler, self.spread = Scaler(rows), pd.DataFrame(rows, columns=["a", "b"]).std()
        self.limits, self.stats = [float(rows.min())], {"top": float(rows.max())}
        self.logger, self.codes = logging.getLogger(), {"": 0, ".": 1, "\0": 2}


def test_state_in_helpers_series_and_containers_is_saved(tmp_path):
    saved = Prepared(X)
    mg.save(saved, tmp_path / "model.npz")
    loaded = mg.load(tmp_path / "model.npz", Prepared(X[:5] + 1))
    assert_equal(vars(loaded.scaler), vars(saved.scaler))
    assert loaded.spread.equals(saved.spread)
    assert (loaded.limits, loaded.stats, loaded.codes) == (saved.limits, saved.stats, saved.codes)
    assert set(saved.state_dict()) == {"scaler.mean", "spread"}


def test_an_array_set_on_a_library_model_is_saved_with_it(tmp_path):
    model = nn.MLP([2, 2])
    model.mean = X.mean(0)
    mg.save(model, tmp_path / "model.npz")
    assert_array_equal(mg.load(tmp_path / "model.npz").mean, model.mean)


def test_state_of_every_form_comes_back_with_the_best_weights():
    model, held_out = Standardise(), datasets.moons(40, 0.5, seed=1)
    history = mg.fit(model, X, Y, lr=0.1, batch_size=8, validation=held_out, patience=4)
    assert history.best_epoch == history.epochs - 5
    assert mg.evaluate(model, *held_out).loss == min(history.val_loss)


@pytest.mark.parametrize("method", ["lbfgs", "newton-cg"])
def test_state_moves_once_a_step_under_a_line_search(method):
    history = mg.fit(Standardise(), X, Y, optimizer=method, epochs=30, l2=1e-4)
    assert history.model.count == 30 * len(X) and history.score > 0.9


def test_an_array_of_another_width_does_not_fit():
    model = Standardise()
    with pytest.raises(ValueError, match="mean has shape"):
        model.load_state_dict(model.state_dict() | {"mean": np.ones(3)})
    with pytest.raises(ValueError, match="another model"):
        model.load_state_dict(model.state_dict() | {"other": np.ones(3)})
    assert_equal(model.state_dict(), Standardise().state_dict())


def test_predicting_changes_the_mode_in_no_other_thread():
    seen = []

    class Spy(nn.Linear):
        def forward(self, x):
            other = threading.Thread(target=lambda: seen.append((here, self.training)))
            here = self.training
            other.start()
            other.join()
            return super().forward(x)

    mg.predict(Spy(2, 2), X)
    mg.evaluate(Spy(2, 2), X, Y)
    assert set(seen) == {(False, True)}


def test_a_jitted_model_follows_the_mode():
    model = nn.MLP([2, 16, 2], dropout=0.5, seed=0)
    compiled = nn.Sequential(mg.jit(model, backend="numpy"))
    for _ in range(3):
        compiled(X)
    assert_array_equal(mg.predict(compiled, X), mg.predict(model, X))


def test_a_module_of_ones_own_shows_what_it_holds():
    class Net(nn.Module):
        def __init__(self):
            self.blocks, self.act, self.width = [nn.Linear(2, 3)], np.tanh, 3
            self.gain, self.me = mg.Tensor(np.ones(3), requires_grad=True), self

    shown = "Net(blocks=[Linear(2, 3)], act=tanh, width=3, gain=Tensor(shape=(3,)), me=...)"
    assert repr(Net().eval()) == shown


def test_layers_show_their_settings():
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.LeakyReLU(0.2), nn.relu, nn.Tanh())
    assert repr(model) == "Sequential(Linear(2, 3, bias=False), LeakyReLU(slope=0.2), relu, Tanh())"
