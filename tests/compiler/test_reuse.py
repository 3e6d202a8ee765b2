"""One program for every model of one structure."""

import functools
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn
from microgradopt.compiler import reuse
from microgradopt.compiler.stand_ins import JitRecording

from .helpers import LABELS, X


def test_a_compiled_fit_leaves_no_cycles():
    gc.collect(), gc.disable()
    try:
        model = nn.MLP([2, 4, 2], seed=0)
        mg.fit(model, X, LABELS, epochs=3, validation=0.2)
        weights = weakref.ref(model[0].weight.data)
        del model
        assert weights() is None
    finally:
        gc.enable()


@pytest.fixture
def recordings(monkeypatch):
    """A list that grows by one with each recording that jit makes."""
    made, start = [], JitRecording.open

    def counting(self):
        made.append(self.owner)
        return start(self)

    monkeypatch.setattr(JitRecording, "open", counting)
    monkeypatch.setattr(reuse, "_programs", {})
    return made


def train(seed, model=None, **options):
    model = model or nn.MLP([2, 5, 2], "tanh", dropout=0.25, seed=seed)
    options = {"epochs": 3, "batch_size": 8, "validation": 0.25, "warn": False} | options
    history = mg.fit(model, *mg.datasets.moons(24, seed=seed), seed=seed, **options)
    return [*history.loss, *history.val_loss]


@pytest.mark.parametrize(
    "options", [{}, {"lr": lambda step: 0.1 / (1 + step)}, {"l2": 0.1}, {"optimizer": "newton"}]
)
def test_a_second_fit_records_nothing(recordings, options):
    train(0, **options)
    assert recordings
    recordings.clear()
    np.testing.assert_allclose(train(1, **options), train(1, jit=False, **options))
    assert not recordings


def tied():
    first, second = nn.Linear(2, 2, seed=0), nn.Linear(2, 2, seed=1)
    second.weight = first.weight
    return nn.Sequential(first, nn.LeakyReLU(0.1), second)


def untied(slope=0.1, frozen=False):
    model = nn.Sequential(nn.Linear(2, 2, seed=0), nn.LeakyReLU(slope), nn.Linear(2, 2, seed=1))
    model[0].bias.requires_grad = not frozen
    return model


def test_every_difference_of_structure_gets_its_own_program():
    cases = [
        (make, {}) for make in (untied, tied, lambda: untied(0.5), lambda: untied(frozen=True))
    ]
    cases += [(untied, {"l2": l2}) for l2 in (0.1, 0.2)]
    cases += [(untied, {"optimizer": name}) for name in ("momentum", "nesterov")]
    for weights in ([1.0, 2.0], [1.0, 3.0]):
        for kind in (list, np.array):
            cases.append(
                (untied, {"loss": functools.partial(nn.cross_entropy, class_weights=kind(weights))})
            )
    for make, options in cases:
        found = train(0, make(), backend="numpy", **options)
        np.testing.assert_allclose(found, train(0, make(), jit=False, **options))


def test_fits_side_by_side():
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda seed: train(seed, epochs=40), range(12)))
    assert together == [train(seed, epochs=40) for seed in range(12)]


def test_the_cache_is_bounded_and_keeps_no_data(recordings, monkeypatch):
    monkeypatch.setattr(reuse, "MOST_PROGRAMS", 3)
    for rows in range(10, 15):
        data = np.ones((rows, 2))
        mg.fit(nn.MLP([2, 1], seed=0), data, np.arange(rows) / 9, epochs=1, warn=False)
    assert len(reuse._programs) == 3
    data = weakref.ref(data)
    assert data() is None


def test_an_array_among_the_settings_may_change(recordings):
    def losses(**options):
        weights = np.array([1.0, 2.0])
        loss = functools.partial(nn.cross_entropy, class_weights=weights)
        return train(0, loss=loss, callbacks=lambda _: weights.put(0, 5), **options)

    np.testing.assert_allclose(losses(), losses(jit=False))
    recordings.clear()
    losses()
    assert not recordings
