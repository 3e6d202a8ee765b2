import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn, viz

from .axes import lines, new_axes

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def test_a_learning_curve_marks_the_best_epoch():
    ax = new_axes()
    model = nn.MLP([2, 16, 2], seed=0)
    history = mg.fit(model, *datasets.moons(40, 0.4), validation=0.5, epochs=60, lr=0.1)
    viz.learning_curve(history, ax)
    found = lines(ax)
    assert found["training"][:, 1].tolist() == history.loss
    assert found["validation"][:, 1].tolist() == history.val_loss
    best = history.best_epoch + 1
    assert found[f"lowest, at epoch {best}"].tolist() == [[best, min(history.val_loss)]]


def test_histograms_show_each_layer_and_its_gradient():
    model, (X, _) = nn.MLP([2, 8, 1], dropout=0.5, seed=0), datasets.moons()
    figure = viz.layer_histograms(lambda: np.sum(model(X)), model, "layers.png")
    hidden, slopes, output, _ = figure.axes
    names = [label.get_text() for ax in (hidden, output) for label in ax.get_yticklabels()]
    assert names == ["layers.1 ReLU", "layers.3 Linear"]
    h = np.maximum(X @ model[0].weight.data, 0)
    assert (
        hidden.texts[0].get_text() == f"{np.mean(h == 0):.0%} zero, rms {np.mean(h**2) ** 0.5:.2g}"
    )
    tops, edges, _ = hidden.patches[0].get_data()
    counts = np.histogram(h[h > 0], edges)[0]
    np.testing.assert_allclose(tops / tops.max(), counts / counts.max())
    # The gradient of a sum of outputs, at the hidden layer, is the last layer's weights.
    assert slopes.texts[0].get_text() == f"rms {np.mean(model[3].weight.data ** 2) ** 0.5:.2g}"
    assert model.training and all(p.grad is None for p in model.parameters())


def test_histograms_refuse_a_loss_from_another_model():
    with pytest.raises(ValueError, match="this model"):
        viz.layer_histograms(lambda: np.sum(nn.Linear(1, 1)([[1.0]])), nn.Linear(1, 1))


def rows_of(figure):
    names = [label.get_text() for ax in figure.axes[::2] for label in ax.get_yticklabels()]
    notes = [text.get_text() for ax in figure.axes[::2] for text in ax.texts]
    return dict(zip(names, notes, strict=True))


def test_histograms_follow_activations_that_are_plain_functions():
    class Net(nn.Module):
        def __init__(self):
            self.first = nn.Linear(2, 5, seed=0)
            self.W = mg.Tensor(np.ones((5, 3)), requires_grad=True)

        def forward(self, x):
            return mg.relu(np.tanh(self.first(x)) @ self.W).sum(1)

    model, X = Net(), 9 * datasets.moons()[0]
    rows = rows_of(viz.layer_histograms(lambda: np.sum(mg.sigmoid(model(X))), model, "a.png"))
    assert list(rows) == ["first Linear, tanh", "relu", "output"]
    h = np.tanh(mg.predict(model.first, X))
    assert rows["first Linear, tanh"] == f"rms {np.mean(h**2) ** 0.5:.2g}"


def test_histograms_show_an_untrained_batch_norm_at_work_and_leave_it_untrained():
    model = nn.Sequential(nn.Linear(2, 4, seed=0), nn.BatchNorm(4), nn.Linear(4, 1, seed=0))
    X = 50 * datasets.moons()[0]
    rows = rows_of(viz.layer_histograms(lambda: np.sum(model(X)), model, "a.png"))
    assert rows["layers.1 BatchNorm"] == "rms 1"
    assert model[1].running_var.tolist() == [1] * 4 and model[0].training


def test_the_edge_of_stability_is_two_over_the_rate():
    ax = new_axes()
    viz.top_eigenvalue([1.0, 3.0], ax, steps=[0, 10], lr=0.25)
    assert lines(ax)["2/η = 8"][:, 1].tolist() == [8, 8]
