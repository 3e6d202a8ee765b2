"""Modules, layers, initialisation and losses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn import metrics

import microgradopt as mg
from microgradopt import nn

rng = np.random.default_rng(0)
LOGITS, LABELS = rng.normal(0, 2, (7, 3)), np.array([0, 1, 2, 2, 1, 0, 2])
PREDICTION, TARGET = rng.normal(0, 2, 7), rng.normal(0, 2, 7)
ACTIVATIONS = ["relu", "leaky_relu", "tanh", "sigmoid", "gelu", "sin"]


class Nested(nn.Module):
    def __init__(self):
        self.first = nn.Linear(2, 2, seed=0)
        self.more = [nn.Linear(2, 2, bias=False, seed=1), {"last": (nn.Dropout(seed=2),)}]
        self.tied = self.first.weight
        self.buffer = mg.Tensor([1.0])
        self.first.parent = self


def test_parameters_are_found_everywhere_and_once():
    model = Nested()
    assert list(model.named_parameters()) == ["first.weight", "first.bias", "more.0.weight"]
    assert {"buffer", "more.1.last.0.stream"} < model.state_dict().keys()
    assert not model.eval().more[1]["last"][0].training
    assert model.train().more[1]["last"][0].training


def test_a_snapshot_outlives_a_step_and_loads_back():
    model = nn.MLP([3, 4, 3], seed=0)
    state, before = model.state_dict(), model(LOGITS).data
    mg.optim.SGD(model.parameters()).step(lambda: nn.cross_entropy(model(LOGITS), LABELS))
    assert not np.array_equal(model(LOGITS).data, before)
    model.load_state_dict(state)
    state["layers.0.weight"][:] = 0
    assert_array_equal(model(LOGITS).data, before)


@pytest.mark.parametrize(("sizes", "cause"), [([3, 4, 2], "shape"), ([3, 4], "another model")])
def test_state_that_does_not_fit_changes_nothing(sizes, cause):
    model = nn.MLP([3, 4, 3], seed=0)
    before = model.state_dict()
    with pytest.raises(ValueError, match=cause):
        model.load_state_dict(nn.MLP(sizes, seed=1).state_dict())
    np.testing.assert_equal(model.state_dict(), before)


def test_an_mlp_is_its_formula():
    model = nn.MLP([3, 4, 2], activation="tanh", seed=0)
    for p in model.parameters():
        p.data += 0.1
    w1, b1, w2, b2 = (p.data for p in model.parameters())
    assert_allclose(model(LOGITS).data, np.tanh(LOGITS @ w1 + b1) @ w2 + b2)
    assert_allclose(model(LOGITS[0]).data, model(LOGITS).data[0])


def test_seeds_fix_the_weights_whatever_the_dropout():
    def weights(**options):
        return np.concatenate(
            [p.data.ravel() for p in nn.MLP([2, 5, 5, 2], **options).parameters()]
        )

    assert_array_equal(weights(seed=1), weights(seed=1, dropout=0.5))
    assert not np.array_equal(weights(seed=1), weights(seed=2))
    assert not np.array_equal(weights(), weights())


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_signals_neither_fade_nor_grow_through_ten_layers(activation):
    model = nn.MLP([128] * 11, activation, seed=0)
    out = mg.predict(model, np.random.default_rng(0).normal(size=(100, 128)))
    assert 0.02 < out.std(0).mean() < 3  # how much an output varies with the input


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_float32_stays_float32(activation):
    model = nn.MLP([3, 4, 3], activation, dropout=0.2, seed=0, dtype=np.float32)
    out = model(LOGITS.astype(np.float32))
    losses = [
        f(out, np.eye(3)[LABELS]) for f in (nn.mse, nn.mae, nn.huber, nn.binary_cross_entropy)
    ]
    losses += [nn.cross_entropy(out, LABELS), nn.cross_entropy(out, LABELS, [1.0, 2.0, 3.0])]
    assert {loss.dtype for loss in losses} == {np.dtype(np.float32)}


def test_dropout():
    layer, ones = nn.Dropout(0.25, seed=0), np.ones((200, 100))
    first, second = np.asarray(layer(ones)), np.asarray(layer(ones))
    assert set(first.ravel()) == {0, 1 / 0.75}
    assert abs(first.mean() - 1) < 0.015
    assert abs(np.corrcoef(first.ravel(), second.ravel())[0, 1]) < 0.025
    assert_array_equal(nn.Dropout(0.25, seed=0)(ones), first)
    assert_array_equal(mg.grad(lambda x: nn.Dropout(0.25, seed=0)(x).sum())(ones), first)
    assert_array_equal(layer.eval()(ones), ones)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.MLP([2]), "input and output"),
        (lambda: nn.MLP([2, 0, 2]), "sizes"),
        (lambda: nn.MLP([2, 2], "swish"), "choose from"),
        (lambda: nn.MLP([2, 2], dtype=int), "float64 or float32"),
        (lambda: nn.Dropout(1), "below 1"),
        (lambda: nn.Sequential(nn.Tanh), r"Tanh\(\)"),
        (lambda: nn.Linear(2, 3)(np.ones((5, 4))), "rows of 2"),
    ],
)
def test_bad_layers_are_refused(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [
        (nn.mse, metrics.mean_squared_error(TARGET, PREDICTION)),
        (nn.mae, metrics.mean_absolute_error(TARGET, PREDICTION)),
        (lambda p, t: nn.huber(p, t, 1.5), special.huber(1.5, PREDICTION - TARGET).mean()),
    ],
)
def test_regression_losses_match_row_for_row(loss, expected):
    for p in (PREDICTION, PREDICTION[:, None]):
        for t in (TARGET, TARGET[:, None], list(TARGET)):
            assert_allclose(loss(p, t), expected)
    assert mg.gradcheck(lambda xs: loss(*xs), [PREDICTION[:, None], TARGET])
    for wrong in (TARGET[:1], TARGET[None], np.ones((7, 2)), 1.0):
        with pytest.raises(ValueError, match="shape"):
            loss(PREDICTION[:, None], wrong)


def test_a_loss_of_a_list_of_tensors():
    assert mg.grad(nn.mse)([1.0, 4.0], [0.0, 0.0]) == [1, 4]


@pytest.mark.parametrize("weights", [None, np.array([1.0, 0.0, 5.0])])
def test_cross_entropy(weights):
    by_row = None if weights is None else weights[LABELS]
    expected = metrics.log_loss(LABELS, special.softmax(LOGITS, 1), sample_weight=by_row)
    for labels in (LABELS, LABELS[:, None], LABELS.astype(float), LABELS.astype(np.uint8)):
        assert_allclose(nn.cross_entropy(LOGITS, labels, weights), expected)
    assert mg.gradcheck(lambda z: nn.cross_entropy(z, LABELS, weights), LOGITS)


def test_binary_cross_entropy():
    target = TARGET > 0
    expected = metrics.log_loss(target, special.expit(PREDICTION))
    assert_allclose(nn.binary_cross_entropy(PREDICTION[:, None], target), expected)
    assert mg.gradcheck(lambda z: nn.binary_cross_entropy(z, target), PREDICTION)
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.binary_cross_entropy(PREDICTION, TARGET)


@pytest.mark.parametrize("label", [-1, 3, 0.5, np.nan, "cat"])
def test_a_bad_label_is_an_error(label):
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.cross_entropy(LOGITS[:2], [0, label])


@pytest.mark.parametrize("weights", [[1, 1], [1, -1, 1], [1, np.nan, 1]])
def test_bad_class_weights_are_an_error(weights):
    with pytest.raises(ValueError, match="weights"):
        nn.cross_entropy(LOGITS, LABELS, weights)


def test_no_rows_is_an_error():
    with pytest.raises(ValueError, match="one row"):
        nn.cross_entropy(LOGITS[:0], LABELS[:0])
    with pytest.raises(ValueError, match="one row"):
        nn.mse(PREDICTION[:0], TARGET[:0])


def test_wrapping_a_model_leaves_its_parameters_names():
    model = nn.MLP([2, 3, 1], seed=0)
    nn.Sequential(np.tanh, model)
    assert [p.name for p in model.parameters()] == list(model.named_parameters())
