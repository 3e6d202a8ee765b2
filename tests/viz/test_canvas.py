from functools import partial

import numpy as np
import pytest
from matplotlib import pyplot

import microgradopt as mg
from microgradopt import datasets, nn, viz
from microgradopt.viz import canvas

from .axes import lines, new_axes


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
def test_a_plot_goes_to_a_path_or_an_ax_and_returns_its_figure(name, tmp_path):
    ax = new_axes()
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
    with pytest.raises(ImportError, match="pip install matplotlib"):
        viz.learning_curve([1.0])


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
def test_bad_input_is_named(call, error, words):
    ax = new_axes()
    with pytest.raises(error, match=words):
        call(ax)


def test_plots_take_tensors_that_are_still_in_a_graph():
    w = mg.Tensor([3.0, 2.0], requires_grad=True)
    ax = new_axes()
    viz.learning_curve([np.sum(w * w), np.sum(w)], ax)
    assert lines(ax)["training"][:, 1].tolist() == [13, 5]
    viz.top_eigenvalue(2 * w, ax, steps=w)
    assert lines(ax)["top eigenvalue"].tolist() == [[3, 6], [2, 4]]
    viz.fitted_curve(np.sin, w * 1, w * 2, ax)
    assert lines(ax)["data"].tolist() == [[3, 6], [2, 4]]
    viz.spectrum(w * np.eye(2), ax)
    assert lines(ax)["2 positive"][:, 1].tolist() == [3, 2]
    viz.decision_boundary(lambda X: X @ w, w * np.eye(2), mg.Tensor([0, 1]), ax)
    assert lines(ax)["class 1"].tolist() == [[0, 2]]


def test_a_notebook_shows_each_figure_and_table_once(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    nbclient, v4 = pytest.importorskip("nbclient"), pytest.importorskip("nbformat.v4")
    cells = {  # each cell, and how many figures, tables and films it is to show
        "import matplotlib.pyplot as plt, microgradopt as mg": (0, 0, 0),
        "mg.viz.learning_curve([2, 1])": (1, 0, 0),
        "figure = mg.viz.learning_curve([2, 1])": (1, 0, 0),
        "figure": (1, 0, 0),
        "mg.viz.learning_curve([2, 1]); mg.viz.spectrum([1, 2])": (2, 0, 0),
        "mg.viz.learning_curve([2, 1], ax=plt.subplots()[1])": (1, 0, 0),
        "mg.race('bowl', methods=['bfgs'])": (0, 1, 0),
        "mg.race('bowl', methods=['bfgs'], quiet=True)": (0, 1, 0),
        "race = mg.race('bowl', methods=['bfgs']); race.plot()": (1, 1, 0),
        "race": (0, 1, 0),
        "race.animate(frames=2)": (0, 0, 1),
    }
    notebook = v4.new_notebook(cells=list(map(v4.new_code_cell, cells)))
    nbclient.execute(notebook, kernel_name="python3")
    for cell in notebook.cells:
        shown = str(cell.outputs)
        counts = tuple(map(shown.count, ["'image/png'", "final loss", "<iframe"]))
        assert counts == cells[cell.source], cell.source
