"""Compiled epochs and predictions are the eager ones."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn
from microgradopt.training.task import COMPILED_ROWS

LONG_FIT = """
import numpy as np, microgradopt as mg
X, y = mg.datasets.moons(400_000)
model = mg.nn.MLP([2, 200, 200, 2], seed=0)
mg.fit(model, X[:9], y[:9], epochs=1, batch_size=1)
print(flush=True)
try:
    mg.fit(model, X, y, epochs=1000, batch_size=1)
except KeyboardInterrupt:
    print(all(np.isfinite(p.data).all() for p in model.parameters()))
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
def test_ctrl_c_stops_a_long_native_loop():
    with subprocess.Popen(
        [sys.executable, "-c", LONG_FIT],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(1)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=10)[0] == "True\n"  # one epoch takes far longer
        finally:
            process.kill()


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("batch_size", [None, 7, 10])
def test_a_callback_may_change_anything(backend, batch_size):
    changes = [
        lambda h: setattr(h.optimizer, "lr", lambda step: 0.1 / step),
        lambda h: setattr(h.optimizer, "betas", (0.5, 0.9)),
        lambda h: setattr(h.optimizer, "lr", 0.2),
        lambda h: setattr(h.model[0].weight, "data", np.ones((2, 4))),
        lambda h: setattr(h.model[0].bias, "requires_grad", False),
        lambda h: h.model.layers.__setitem__(1, nn.Tanh()),
        lambda h: setattr(h.model, "note", object()),
        lambda h: None,
    ]

    def losses(**options):
        model, data = nn.MLP([2, 4, 2], seed=0), mg.datasets.moons(30)
        options |= {"epochs": len(changes), "batch_size": batch_size, "warn": False}
        return mg.fit(model, *data, callbacks=lambda h: changes[h.epochs - 1](h), **options).loss

    np.testing.assert_allclose(losses(backend=backend), losses(jit=False))


def test_a_schedule_may_keep_any_state():
    def losses(jit):
        rates, model = iter(np.linspace(0.1, 0, 99).tolist()), nn.MLP([2, 4, 2], seed=0)
        data = mg.datasets.moons(40)
        return mg.fit(model, *data, lr=lambda step: next(rates), epochs=5, jit=jit).loss

    np.testing.assert_allclose(losses(None), losses(False))


@pytest.mark.parametrize("rows", [3, COMPILED_ROWS - 1, COMPILED_ROWS, COMPILED_ROWS + 5])
def test_predictions(rows):
    model, X = (
        nn.MLP([3, 5, 2], dropout=0.5, seed=0),
        np.random.default_rng(0).normal(size=(rows, 3)),
    )
    found = mg.predict(model, X)
    assert model.training
    np.testing.assert_allclose(found, model.eval()(X).data, atol=1e-12)
