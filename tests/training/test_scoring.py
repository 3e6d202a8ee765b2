"""The default loss, the metric, and where a single output is cut."""

import numpy as np
import pytest
from sklearn import metrics

import microgradopt as mg
from microgradopt import datasets, nn

X, LABELS = datasets.circles(80)
SIGNS = 2.0 * LABELS - 1


def net(*ending, outputs=1):
    return nn.Sequential(nn.MLP([2, 12, outputs], "tanh", seed=0), *ending)


def of_probabilities(p, t):
    return -np.mean(np.log(np.where(t > 0, p.ravel(), 1 - p.ravel())))


@pytest.mark.parametrize(
    ("ending", "y", "loss", "cut"),
    [
        ([], LABELS, None, 0),
        ([], LABELS * 1.0, None, 0.5),
        ([], LABELS, "huber", 0.5),
        ([], SIGNS, None, 0),
        ([], SIGNS, lambda p, t: np.mean(mg.relu(1 - p.ravel() * t) ** 2), 0),
        ([], LABELS, lambda p, t: np.mean(mg.relu(1 - p.ravel() * (2 * t - 1))), 0),
        ([], LABELS, lambda p, t: np.mean((p.ravel() - t) ** 2), 0.5),
        ([], LABELS, lambda p, t: np.mean((1 + t) * mg.softplus(p.ravel() * (1 - 2 * t))), 0),
        ([], LABELS * 1.0, lambda p, t: nn.mse(mg.sigmoid(p), t), 0),
        ([nn.Sigmoid()], LABELS, None, 0.5),
        ([nn.Sigmoid(), np.ravel], LABELS, "mse", 0.5),
        ([lambda z: 1 / (1 + np.exp(-z))], LABELS, None, 0.5),
        ([lambda z: 0.5 + 0.49 * np.tanh(z)], LABELS, of_probabilities, 0.5),
    ],
)
def test_a_single_output_is_cut_where_its_loss_cuts_it(ending, y, loss, cut, tmp_path):
    history = mg.fit(net(*ending), X, y, loss, lr=0.03, epochs=60, jit=False)
    expected = metrics.accuracy_score(LABELS, mg.predict(history.model, X).ravel() > cut)
    assert (history.metric, history.score) == ("accuracy", expected) and expected > 0.9
    mg.save(history.model, tmp_path / "model.npz")
    loaded = mg.load(tmp_path / "model.npz", net(*ending))
    assert loaded.threshold_ == cut
    assert mg.evaluate(loaded, X, y).score == mg.evaluate(loaded, X, y, loss).score == expected
    one_class = LABELS == 0
    expected = np.mean(mg.predict(loaded, X[one_class]) <= cut)
    assert mg.evaluate(loaded, X[one_class], y[one_class], loss).score == expected


def test_two_values_that_are_no_labels_keep_their_r_squared():
    history = mg.fit(net(), X, 3.0 + 4 * LABELS, optimizer="lbfgs", jit=False)
    assert (history.metric, history.model.threshold_) == ("r2", 5)


@pytest.mark.parametrize(
    ("outputs", "ending", "loss"),
    [(1, nn.Sigmoid(), "binary_cross_entropy"), (2, nn.softmax, "cross_entropy")],
)
def test_probabilities_are_never_squashed_twice(outputs, ending, loss):
    model = net(ending, outputs=outputs)
    expected = metrics.log_loss(LABELS, mg.predict(model, X))
    assert mg.evaluate(model, X, LABELS).loss == pytest.approx(expected)
    with pytest.raises(ValueError, match="sigmoid or a softmax"):
        mg.fit(model, X, LABELS, loss)
