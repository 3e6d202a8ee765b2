from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import microgradopt as mg
from microgradopt import datasets, nn, viz

from .axes import lines, new_axes

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.mark.parametrize("logits", [lambda s: s, lambda s: np.column_stack([-s, s])])
def test_a_boundary_lies_where_the_classes_tie(logits):
    ax = new_axes()
    viz.decision_boundary(lambda X: logits(X[:, 0] - 2 * X[:, 1]), *datasets.moons(), ax)
    boundaries = [c for c in ax.collections if not c.filled]
    x, y = np.concatenate([c.get_paths()[0].vertices for c in boundaries]).T
    assert len(x) > 100
    np.testing.assert_allclose(x, 2 * y, atol=1e-9)


def test_a_curve_is_drawn_without_dropout_and_the_mode_is_kept():
    ax = new_axes()
    model, (X, y) = nn.MLP([1, 8, 1], dropout=0.5, seed=0), datasets.curve()
    viz.fitted_curve({"net": model, "line": mg.linear_regression(X, y)}, X, y, ax)
    assert model.training
    x, drawn = lines(ax)["net"].T
    np.testing.assert_allclose(drawn, mg.predict(model, x)[:, 0])
    np.testing.assert_allclose(lines(ax)["line"][:, 1], np.polyval(np.polyfit(X[:, 0], y, 1), x))


def shades_at(points, ax):
    (image,) = ax.images
    picture, (left, right, bottom, top) = image.get_array(), image.get_extent()
    shares = (points - [left, bottom]) / [right - left, top - bottom]
    columns, rows = np.round(shares * (len(picture) - 1)).astype(int).T
    return picture[rows, columns]


@pytest.mark.parametrize("remembered", [True, False])
@pytest.mark.parametrize(
    ("loss", "low", "high"),
    [("mse", 0.0, 1.0), ("mse", -1.0, 1.0), ("mse", 3.0, 5.0), (None, 0, 1)],
)
def test_one_output_is_cut_where_its_loss_cuts_it(loss, low, high, remembered):
    (X, labels), model, ax = datasets.moons(), nn.MLP([2, 16, 1], "tanh", seed=0), new_axes()
    y = np.where(labels, high, low)
    mg.fit(model, X, y, loss, "lbfgs", epochs=80)
    viz.decision_boundary(model if remembered else partial(mg.predict, model), X, y, ax)
    red, _, blue = shades_at(X, ax).T
    assert np.mean((red > blue) == labels) > 0.97


def test_probabilities_from_an_untrained_model_are_cut_at_a_half():
    ax = new_axes()
    viz.decision_boundary(lambda X: mg.sigmoid(-X[:, 0]), *datasets.moons(), ax)
    np.testing.assert_allclose(ax.collections[0].get_paths()[0].vertices[:, 0], 0, atol=1e-4)


def test_the_shade_deepens_with_confidence():
    X, ax = np.array([[0.0, 0], [1, 1], [3, 0], [-3, 1]]), new_axes()
    viz.decision_boundary(lambda rows: rows[:, 0], X, [0, 1, 1, 0], ax)
    depth = 1 - shades_at(X, ax).min(1)
    sure = 2 / (1 + np.exp(-abs(X[:, 0]))) - 1
    np.testing.assert_allclose(depth / depth.max(), sure / sure.max(), atol=0.02)


def test_columns_are_named_and_put_in_the_order_of_training():
    (X, y), model, ax = datasets.moons(), nn.MLP([2, 2], seed=0), new_axes()
    frame = pd.DataFrame(X, columns=["cost $", "size"])
    mg.fit(model, frame, y)
    viz.decision_boundary(model, frame[["size", "cost $"]], y, ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"cost \$", "size")
    np.testing.assert_array_equal(lines(ax)["class 1"], X[y == 1])


def test_a_film_follows_training_and_does_not_change_it():
    X, y = datasets.moons(40)
    model, twin = (nn.MLP([2, 8, 2], dropout=0.2, seed=0) for _ in range(2))
    film = viz.BoundaryFilm(model, X, y)
    assert mg.fit(model, X, y, epochs=5, callbacks=film).loss == mg.fit(twin, X, y, epochs=5).loss
    film.save("film.gif")
    assert Image.open("film.gif").n_frames == 6


def test_a_film_of_ones_own_loop_shows_each_epoch_as_it_was():
    w = mg.Tensor([1.0, 0.0], requires_grad=True)
    film = viz.BoundaryFilm(lambda X: 9 * X @ w, [[-1, -1], [1, 1]], [0, 1])
    w.data *= -1
    film()
    first, last = (np.asarray(frame.convert("RGB"), int)[200, 120] for frame in film.save().frames)
    assert first[2] - first[0] > 50 < last[0] - last[2]  # the left was blue, and is red


def test_probabilities_are_shaded_as_their_logits_are():
    (X, y), ax, other = datasets.moons(), new_axes(), new_axes()
    logits = nn.Linear(2, 2, seed=1)
    viz.decision_boundary(logits, X, y, ax)
    viz.decision_boundary(lambda rows: mg.softmax(logits(rows)), X, np.eye(2)[y], other)
    np.testing.assert_allclose(shades_at(X, other), shades_at(X, ax), atol=0.005)


def test_an_estimator_is_drawn_with_its_own_labels():
    linear_model = pytest.importorskip("sklearn.linear_model")
    X = np.repeat([[0.0, 0], [5, 0], [0, 5]], 4, 0) + np.linspace(0, 1, 12)[:, None]
    y, ax = np.repeat(["owl", "cat", "dog"], 4), new_axes()
    viz.decision_boundary(linear_model.LogisticRegression().fit(X, y), X, y, ax)
    np.testing.assert_array_equal(lines(ax)["class owl"], X[:4])
    assert shades_at(X[::4], ax).argmax(1).tolist() == [1, 2, 0]  # green, blue and red


def test_text_labels_are_not_guessed_for_a_model_that_learned_numbers():
    with pytest.raises(ValueError, match="trained on"):
        viz.decision_boundary(nn.Linear(2, 2), np.eye(2), ["cat", "dog"], new_axes())


def test_samples_of_one_label_alone_keep_its_colour():
    (X, y), model, ax = datasets.moons(), nn.Linear(2, 1, seed=0), new_axes()
    mg.fit(model, X, y + 1.0, lr=0.1)
    viz.decision_boundary(model, X[y == 0], y[y == 0] + 1.0, ax)
    assert [line.get_color() for line in ax.lines] == [viz.colours.BLUE]
