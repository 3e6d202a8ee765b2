from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import microgradopt as mg
from microgradopt import datasets, nn

from ..viz.axes import lines, new_axes, panels

race = partial(mg.race, quiet=True)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_fifteen_methods_can_be_read(tmp_path):
    figure = race("rosenbrock", methods="all", lr=1e-3, steps=60).plot(tmp_path / "race.png")
    assert len(panels(figure)) == 15
    figure.draw_without_rendering()
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    for k, box in enumerate(boxes):
        assert figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max)
        assert not any(box.overlaps(other) for other in boxes[:k])
    looks = [(x.get_color(), x.get_linestyle()) for x in figure.legends[0].get_lines()]
    assert len(set(looks)) == 15


@pytest.mark.parametrize("against", ["steps", "evaluations", "time"])
def test_losses_go_into_a_given_ax(against):

    result, ax = race("beale", methods=["dfp"]), Figure().add_subplot()
    assert result.plot(ax=ax, against=against) is ax.figure
    run = result["dfp"]
    spent = {"steps": run.steps, "evaluations": run.evaluations, "time": run.seconds}
    assert ax.lines[0].get_xdata()[-1] == spent[against]


AWKWARD = {
    "one number": (lambda x: np.exp(x) - 2 * x, -3.0),
    "below zero": (lambda x: np.sum(x**2) - 5, [1.0, 2.0]),
    "at the minimum": (lambda x: np.sum(x**2), [0.0, 0.0]),
    "at the minimum of many": (lambda x: np.sum(x**2), np.zeros(4)),
    "no minimum": (lambda x: -np.sum(x**2), [1.0, 0.5]),
    "half undefined": (lambda x: np.sum(x - np.log(x)), [0.1, 9.0]),
    "a matrix": (lambda x: np.sum((x - 1) ** 4 + x**2), np.eye(3)),
    "a dict": (lambda p: (p["a"] - 1) ** 2 + p["b"].tanh() ** 2, {"a": 0.0, "b": 1.0}),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", AWKWARD)
def test_any_function_has_a_picture(name, tmp_path):
    result = race(*AWKWARD[name], methods=["momentum", "bfgs"], steps=25)
    figure = result.plot(tmp_path / "race.svg", against=["steps", "time"])
    assert len(figure.axes) == 4
    assert all(np.isfinite(ax.axis()).all() for ax in figure.axes)


def test_an_overlay_has_every_path_on_labelled_axes():
    result = race("beale", methods=["adam", "bfgs"], lr=0.1, steps=20)
    ax, _ = result.plot("race.png", overlay=True).axes
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x₁", "x₂")
    for run in result:
        np.testing.assert_array_equal(lines(ax)[run.name], run.path)


def test_two_paths_through_many_variables_end_in_their_shared_plane():
    result, ax = (
        race(datasets.rosenbrock, np.zeros(6), ["adam", "bfgs"], lr=0.1, steps=9),
        new_axes(),
    )
    ax = result.plot("race.png", overlay=True).axes[0]
    for run in result:
        assert np.linalg.norm(lines(ax)[run.name][-1]) == pytest.approx(
            np.linalg.norm(run.path[-1])
        )


def test_seeds_are_a_median_in_a_band():
    result, ax = (
        race(nn.Linear(2, 2), *datasets.moons(), ["sgd"], lr=0.1, steps=3, seeds=5),
        new_axes(),
    )
    result.plot(ax)
    ordered = np.sort([each.losses for each in result["sgd"].seeds], 0)
    np.testing.assert_array_equal(lines(ax)["sgd"][:, 1], ordered[2])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*ordered[1], *ordered[3]}


def test_a_function_with_no_lower_bound_is_seen_around_its_start():
    result = race(lambda p: p[0] ** 2 - p[1] ** 2, [1.0, 0.01], ["sgd", "adam", "bfgs"], steps=60)
    paths, losses = result.plot("race.png", overlay=True).axes
    assert 1 < np.abs(paths.axis()).max() < 5 and losses.get_ylim()[0] >= -1e6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("against", ["steps", "time"])
def test_a_film_moves_from_the_start_to_the_ends(against):
    result = race("bowl", methods=["sgd", "bfgs"], lr=0.4, steps=30)
    result.animate("race.gif", against=against, frames=5)
    with Image.open("race.gif") as gif:
        frames = [
            np.asarray(gif.convert("RGB"), int) for k in range(gif.n_frames) if not gif.seek(k)
        ]
    trails = [np.sum(frame[60:, :480, 2] - frame[60:, :480, 0] > 100) for frame in frames]  # blue
    assert len(trails) == 5 and trails == sorted(trails) and trails[-1] > trails[0] + 500
