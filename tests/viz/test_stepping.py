import os

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from .drawings import (
    NAMES,
    chain,
    node,
    shown,
    small_net_loss,
    variable,
)


def layout(frame):
    lines = frame.pipe("plain", encoding="utf-8").splitlines()
    return [line.split()[:6] for line in lines if line.startswith(("graph", "node"))]


def test_each_frame_shows_one_product_and_the_gradient_so_far(tmp_path):
    a, b = variable(2.0, "a"), variable(-3.0, "b")
    frames = mg.viz.backprop_frames(a * b + a, tmp_path / "step.svg")
    assert [node(frame, "a").split()[-1] for frame in frames] == ["grad", "grad", "1", "-2", "-2"]
    caption = shown(frames[3], "graph")[0]
    assert "∂output/∂v1 1 × local ∂v1/∂a = b -3 = share to a -3 → grad of a 1 + share -2" in caption
    assert [frame.source.count("dir=back") for frame in frames] == [0, 1, 1, 1, 1]
    assert sorted(os.listdir(tmp_path)) == [f"step-0{k}.svg" for k in range(1, 6)]


@pytest.mark.parametrize("direction", ["right", "down"])
@pytest.mark.parametrize("shape", [(2,), (9, 2)])
def test_all_frames_have_one_layout(shape, direction):
    h = nn.MLP([2, 3, 1], seed=0)(np.random.default_rng(0).normal(size=shape))
    first, *others = map(layout, mg.viz.backprop_frames(np.sum(h * h - h), direction=direction))
    assert len(first) == 14 and all(other == first for other in others)


@pytest.mark.parametrize("name", NAMES)
def test_names_in_a_frames_caption_are_text(name):
    last = mg.viz.backprop_frames(variable(1.0, name) * 2)[-1]
    assert f"grad of {name}" in shown(last, "graph")[0]


def test_the_page_is_one_file_and_changes_no_gradient(tmp_path):
    model, loss = small_net_loss()
    page = mg.draw(loss, tmp_path / "backprop.HTML")
    assert [path.read_text("utf-8") for path in tmp_path.iterdir()] == [page.html]
    assert " src=" not in page.html
    assert all(p.grad is None for p in model.parameters())


def test_a_page_refuses_what_it_cannot_hold(tmp_path):
    with pytest.raises(ValueError, match="1,000 nodes, not 1,001"):
        mg.viz.stepper(chain(1001))
    with pytest.raises(ValueError, match="fewer rows"):
        mg.viz.stepper(variable(np.zeros(3_000_000)).sum())
    with pytest.raises(ValueError, match=r"\.html"):
        mg.viz.stepper(chain(2), tmp_path / "page.svg")
