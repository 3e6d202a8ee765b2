"""Embedding, LayerNorm and BatchNorm, through `fit`, `save` and `load`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import microgradopt as mg
from microgradopt import nn

PAIRS = np.random.default_rng(0).integers(4, size=(33, 2))
LARGER = PAIRS.max(1)
pytestmark = pytest.mark.filterwarnings("ignore:the model ends worse")


def net(norm, outputs=4, dtype=np.float64):
    return nn.Sequential(
        nn.Embedding(4, 3, seed=0, dtype=dtype),
        nn.Flatten(),
        nn.Linear(6, 6, seed=1, dtype=dtype),
        norm(6, dtype=dtype),
        nn.Tanh(),
        nn.Linear(6, outputs, seed=2, dtype=dtype),
    )


@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm])
@pytest.mark.parametrize("method", ["adam", "lbfgs", "bfgs", "newton-cg", "lm"])
def test_they_learn(norm, method):
    options = {"optimizer": method, "epochs": 100, "batch_size": None, "l2": 1e-4, "jit": False}
    assert mg.fit(net(norm, 1), PAIRS, LARGER, **options).score > 0.9


@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm])
@pytest.mark.parametrize("method", ["adam", "lbfgs"])
def test_they_are_compiled_unasked_and_agree_with_an_eager_run(norm, method):
    options = {"optimizer": method, "epochs": 3, "validation": (PAIRS, LARGER)}
    eager, compiled = (mg.fit(net(norm), PAIRS, LARGER, jit=j, **options) for j in (False, None))
    assert_allclose(compiled.val_loss, eager.val_loss, 1e-6)
    assert mg.training.task.is_library_model(compiled.model)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("method", ["sgd", "newton", "newton-cg", "bfgs", "lm"])
def test_running_statistics_move_once_a_step(method, jit):
    X = PAIRS * [0, 1] + 10.0
    model = nn.Sequential(nn.BatchNorm(2), nn.MLP([2, 3, 1], "tanh", seed=0))
    options = {"epochs": 1, "batch_size": 11, "jit": jit, "backend": "numpy"}
    assert mg.fit(model, X, LARGER, optimizer=method, **options).optimizer.steps == 3
    assert_allclose(model[0].running_mean.data[0], (1 - 0.9**3) * 10)


@pytest.mark.parametrize("method", ["lbfgs", "lm"])
def test_a_solver_on_all_the_rows_leaves_their_exact_statistics(method):
    model = mg.fit(net(nn.BatchNorm, 1), PAIRS, LARGER, optimizer=method, epochs=2).model
    assert_allclose(model[3].running_mean.data, mg.predict(model[:3], PAIRS).mean(0))
    assert model[3].momentum == 0.1


def test_a_callback_sees_the_layers_own_momentum():
    seen, model = [], net(nn.BatchNorm, 1)
    look = [lambda history: seen.append(model[3].momentum)]  # as `save` would
    mg.fit(model, PAIRS, LARGER, optimizer="lbfgs", epochs=2, callbacks=look)
    assert seen == [0.1, 0.1]


def test_l2_spares_a_normalisations_scale():
    model = net(nn.LayerNorm)
    plain, penalised = (
        mg.fit(model, PAIRS, LARGER, lr=0, epochs=1, l2=l2).loss[0] for l2 in (0, 2)
    )
    assert penalised - plain == pytest.approx(
        sum(np.sum(model[k].weight.data ** 2) for k in (0, 2, 5))
    )


def test_a_vector_of_codes_needs_no_flattening():
    assert mg.fit(nn.Embedding(4, 4, seed=0), LARGER, 3 - LARGER, lr=0.1).score == 1


def test_a_code_out_of_range_is_refused_before_any_step():
    model, X = net(nn.LayerNorm), np.vstack([PAIRS[1:], [0, 4]])
    with pytest.raises(ValueError, match="from 0 to 3"):
        mg.fit(model, X, LARGER, batch_size=1)
    assert_array_equal(model[0].weight.data, net(nn.LayerNorm)[0].weight.data)


@pytest.mark.parametrize("norm", [nn.LayerNorm, nn.BatchNorm])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_they_save_and_load_whole_or_as_a_slice(norm, dtype, tmp_path):
    model = mg.fit(net(norm, dtype=dtype), PAIRS, LARGER, epochs=2, jit=False).model
    for part in (model, model[:4]):
        mg.save(part, tmp_path / "model.npz")
        loaded = mg.load(tmp_path / "model.npz")
        assert repr(loaded) == repr(part)
        assert_array_equal(loaded(PAIRS).data, mg.predict(part, PAIRS), strict=True)
