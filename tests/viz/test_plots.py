from functools import partial

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import datasets, nn, second_order, viz
from microgradopt.viz import canvas

Figure = pytest.importorskip("matplotlib.figure").Figure
pyplot = pytest.importorskip("matplotlib.pyplot")


@pytest.fixture
def ax():
    return Figure().add_subplot()


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def bowl_around(w):
    return lambda: np.sum(np.array([1.0, 4.0]) * w**2)


W = mg.Tensor([1.0, 0.0], requires_grad=True)
PLOTS = {
    "learning_curve": partial(viz.learning_curve, [3.0, 2.0, 0.0]),
    "decision_boundary": partial(
        viz.decision_boundary, nn.MLP([2, 3], seed=0), *datasets.spirals()
    ),
    "fitted_curve": partial(viz.fitted_curve, np.sin, *datasets.curve()),
    "spectrum": partial(viz.spectrum, np.zeros((3, 3))),
    "top_eigenvalue": partial(viz.top_eigenvalue, [1.0, 2.0], lr=0.5),
    "loss_surface": partial(viz.loss_surface, bowl_around(W), [W], points=5),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_goes_to_a_path_or_an_ax_and_returns_its_figure(name, ax, tmp_path):
    plot, open_before = PLOTS[name], pyplot.get_fignums()
    figure = plot(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert figure.bbox_inches.contains(*drawn.min) and figure.bbox_inches.contains(*drawn.max)
    assert plot(ax) is plot(ax=ax) is ax.figure
    assert pyplot.get_fignums() == open_before


def test_with_neither_a_plot_waits_for_pyplot_to_show_it():
    pyplot.switch_backend("agg")
    figure = viz.learning_curve([1.0])
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def fail(self, target, **options):
        raise OSError("no room")

    path = tmp_path / "plot.png"
    path.write_text("mine")
    monkeypatch.setattr(type(path), "replace", fail)
    with pytest.raises(OSError, match="no room"):
        viz.learning_curve([1.0], path)
    assert path.read_text() == "mine" and list(tmp_path.iterdir()) == [path]


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(canvas, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"microgradopt\[plot\]"):
        viz.learning_curve([1.0])


def test_a_learning_curve_marks_the_best_epoch(ax):
    model = nn.MLP([2, 16, 2], seed=0)
    history = mg.fit(model, *datasets.moons(40, 0.4), validation=0.5, epochs=60, lr=0.1)
    viz.learning_curve(history, ax)
    found = lines(ax)
    assert found["training"][:, 1].tolist() == history.loss
    assert found["validation"][:, 1].tolist() == history.val_loss
    best = history.best_epoch + 1
    assert found[f"lowest, at epoch {best}"].tolist() == [[best, min(history.val_loss)]]


@pytest.mark.parametrize("logits", [lambda s: s, lambda s: np.column_stack([-s, s])])
def test_a_boundary_lies_where_the_classes_tie(logits, ax):
    viz.decision_boundary(lambda X: logits(X[:, 0] - 2 * X[:, 1]), *datasets.moons(), ax)
    boundaries = [c for c in ax.collections if not c.filled]
    x, y = np.concatenate([c.get_paths()[0].vertices for c in boundaries]).T
    assert len(x) > 100
    np.testing.assert_allclose(x, 2 * y, atol=1e-9)


def test_a_curve_is_drawn_without_dropout_and_the_mode_is_kept(ax):
    model, (X, y) = nn.MLP([1, 8, 1], dropout=0.5, seed=0), datasets.curve()
    viz.fitted_curve({"net": model, "line": mg.linear_regression(X, y)}, X, y, ax)
    assert model.training
    x, drawn = lines(ax)["net"].T
    np.testing.assert_allclose(drawn, mg.predict(model, x)[:, 0])
    np.testing.assert_allclose(lines(ax)["line"][:, 1], np.polyval(np.polyfit(X[:, 0], y, 1), x))


def test_a_spectrum_parts_the_signs(ax):
    def f(x):
        return x[0] * x[1] + 50 * x[2] ** 2

    viz.spectrum(second_order.Curvature(f, np.ones(4)), ax)
    found = {name: points[:, 1].tolist() for name, points in lines(ax).items()}
    assert found == {"2 positive": [100, 1], "1 within 0.0001 of zero": [0], "1 negative": [-1]}


def test_the_edge_of_stability_is_two_over_the_rate(ax):
    viz.top_eigenvalue([1.0, 3.0], ax, steps=[0, 10], lr=0.25)
    assert lines(ax)["2/η = 8"][:, 1].tolist() == [8, 8]


def test_a_loss_surface_has_the_right_contours_and_leaves_the_weights(ax):
    w = mg.Tensor([1.0, 0.0], requires_grad=True)
    array = w.data
    viz.loss_surface(bowl_around(w), [w], ax, directions=np.eye(2), radius=2, points=81)
    contours = ax.collections[1]
    x, y = contours.get_paths()[6].vertices.T
    np.testing.assert_allclose((1 + x) ** 2 + 4 * y**2, contours.levels[6], atol=0.01)
    assert w.data is array and array.tolist() == [1, 0]
    with pytest.raises(ZeroDivisionError):
        viz.loss_surface(lambda: 1 / 0, [w], ax)
    assert w.data is array and array.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda ax: viz.learning_curve([1.0], "curve"), ValueError, r"\.png"),
        (lambda ax: viz.learning_curve([1.0], [ax, ax]), TypeError, "one matplotlib Axes"),
        (lambda ax: viz.learning_curve(np.eye(2), ax), ValueError, "History"),
        (lambda ax: viz.decision_boundary(np.sin, np.eye(3), [0, 1, 0], ax), ValueError, "two col"),
        (lambda ax: viz.decision_boundary(np.sin, np.eye(2), [0, 2], ax), ValueError, "0 to 1"),
        (lambda ax: viz.fitted_curve(np.sin, np.eye(2), [0, 1], ax), ValueError, "one column"),
        (lambda ax: viz.spectrum([np.nan], ax), ValueError, "finite"),
        (lambda ax: viz.top_eigenvalue([1.0], ax, lr=0), ValueError, "lr"),
        (lambda ax: viz.loss_surface(bowl_around(W), [W], ax, directions=[1]), ValueError, "two"),
    ],
)
def test_bad_input_is_named(call, error, words, ax):
    with pytest.raises(error, match=words):
        call(ax)
