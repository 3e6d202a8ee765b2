import threading
from functools import partial

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn
from microgradopt.racing import threads

race = partial(mg.race, quiet=True)


@pytest.fixture
def threads_used(monkeypatch):
    used, timed = set(), threads._timed
    monkeypatch.setattr(threads, "usable_cores", lambda: 2)
    monkeypatch.setattr(
        threads, "_timed", lambda *job: used.add(threading.get_ident()) or timed(*job)
    )
    return used


def test_threads_change_no_bit(threads_used, monkeypatch):
    pytest.importorskip("llvmlite")
    problem = (
        nn.MLP([2, 32, 32, 2], dropout=0.1, seed=0),
        *datasets.moons(1000),
        ["adam", "lbfgs", "sgd"],
    )
    together = race(*problem, lr=[0.01, 0.1], steps=4, seeds=2)
    assert len(threads_used) == 2
    monkeypatch.setattr(threads, "usable_cores", lambda: 1)
    for a, b in zip(together, race(*problem, lr=[0.01, 0.1], steps=4, seeds=2)):
        assert (a.name, a.sweep) == (b.name, b.sweep) and a.seconds > 0
        np.testing.assert_array_equal(a.path, b.path)
        np.testing.assert_array_equal(a.losses, b.losses)


def test_a_users_own_code_stays_in_the_calling_thread(threads_used):
    callers = set()

    def note(x):
        callers.add(threading.get_ident())
        return x

    problem, model = datasets.moons(1000), nn.MLP([2, 32, 32, 2], seed=0)
    options = {"methods": ["sgd", "adam"], "steps": 2, "seeds": 2}
    race(nn.Sequential(model, note), *problem, lr=0.1, jit=True, **options)
    race(model, *problem, lr=0.1, loss=lambda out, y: note(nn.cross_entropy(out, y)), **options)
    race(model, *problem, lr=lambda step: note(0.1), **options)
    assert callers == {threading.get_ident()} and not threads_used


def test_an_error_stops_the_other_jobs(threads_used):
    waits, started, cancelled = [], threading.Event(), threading.Event()

    def fail():
        started.wait(30)
        raise KeyboardInterrupt

    def wait():
        started.set()
        waits.append(cancelled.wait(30))

    with pytest.raises(KeyboardInterrupt):
        threads.side_by_side([fail, wait], cancelled)
    assert waits == [True]
