"""Whatever changes between two calls, a jitted function gives the eager result."""

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse

import microgradopt as mg
from microgradopt import nn
from microgradopt.engine.modes import using

from .helpers import LABELS, Trainer, X, assert_follows, assert_same_weights

CHANGES = {
    "lr": lambda t: setattr(t.opt, "lr", 0.3),
    "a schedule": lambda t: setattr(t.opt, "lr", lambda step: 0.1 if step < 4 else 0.001),
    "betas": lambda t: setattr(t.opt, "betas", (0.5, 0.9)),
    "loaded weights": lambda t: t.model.load_state_dict(
        nn.MLP([2, 5, 2], dropout=0.5, seed=9).state_dict()
    ),
    "rebound data": lambda t: setattr(t.model[0].weight, "data", np.ones((5, 2)).T),
    "data in place": lambda t: t.model[0].weight.data.fill(0.3),
    "another dtype": lambda t: setattr(t.model[0].bias, "data", np.ones(5, np.float32)),
    "frozen": lambda t: setattr(t.model[0].weight, "requires_grad", False),
    "eval": lambda t: t.model.eval(),
    "an attribute": lambda t: setattr(t.model[2], "p", 0.1),
    "a layer swapped": lambda t: t.model.layers.__setitem__(1, nn.ReLU()),
    "a layer added": lambda t: t.model.layers.append(nn.Tanh()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_between_calls(jit, change):
    eager, compiled = Trainer(dropout=0.5), Trainer(jit, dropout=0.5)
    for call in range(6):
        if call == 3:
            CHANGES[change](eager), CHANGES[change](compiled)
        loss = compiled.step(X, LABELS)
        assert isinstance(loss, mg.Tensor) and not loss.requires_grad
        assert loss.item() == pytest.approx(eager.step(X, LABELS).item(), rel=1e-6)
    if change != "another dtype":
        assert_same_weights(eager.model, compiled.model)


def test_a_new_rate_does_not_record_again(jit):
    trainer = Trainer(jit)
    trainer.step(X, LABELS)
    program = trainer.step.program
    for rate in (0.1, 0.2):
        trainer.opt.lr = rate
        trainer.step(X, LABELS)
    assert trainer.step.program is program


def test_numbers_taken_from_a_small_closed_over_array(jit):
    scales = np.ones(2)
    compiled = jit(lambda x: x * scales[0] + scales.sum())
    for k in (1, 1, 1, 2, 3):
        scales[0] = k
        assert compiled(1.0) == 2 * k + 1


@pytest.mark.parametrize(
    "use", [len, np.size, lambda z: z.shape[0], lambda z: np.ones(z.shape).sum()]
)
def test_a_tensor_that_is_used_only_for_its_shape(jit, use):
    z = mg.Tensor(np.zeros(2))
    assert_follows(jit, lambda x: x * use(z), lambda: setattr(z, "data", np.zeros(5)), 1.0)


def test_tables_and_matrices_of_other_libraries_are_compared(jit):
    table, sparse = pd.DataFrame({"a": [1.0, 2.0]}), scipy.sparse.eye(2, format="csr")
    words, raw = np.array(["a", "b"]), bytearray(b"ab")
    assert_follows(
        jit, lambda x: x * table.a.sum(), lambda: table.replace(1.0, 5.0, inplace=True), 1.0
    )
    assert_follows(jit, lambda x: x * sparse.toarray(), lambda: sparse.data.fill(3), 1.0)
    assert_follows(jit, lambda x: x * (words == "a"), lambda: words.fill("a"), 1.0)
    assert_follows(jit, lambda x: x * raw[0], raw.reverse, 1.0)


def test_the_order_of_a_dict_and_the_items_of_a_long_list(jit):
    terms, long = {"a": 1.0, "b": 2.0}, [1.0] * 500
    assert_follows(
        jit, lambda x: x * next(iter(terms.values())), lambda: terms.update(a=terms.pop("a")), 1.0
    )
    assert_follows(jit, lambda x: x * sum(long), lambda: long.__setitem__(321, 7.0), 1.0)


def test_an_attribute_that_comes_as_another_goes(jit):
    class Settings:
        scale = 1.0

    settings = Settings()
    settings.note = ""

    def change():
        del settings.note
        settings.scale = 2.0

    assert_follows(jit, lambda x: x * settings.scale, change, 1.0)


def test_a_threads_own_evaluation_mode(jit):
    layer = nn.Dropout(0.5, seed=0)
    compiled, ones = jit(lambda x: layer(x)), np.ones(64)
    for _ in range(3):
        assert not np.all(compiled(ones))
        with using(evaluating=True):
            assert np.all(compiled(ones) == 1)
