import os

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from .drawings import (
    chain,
    node,
    shown,
    size,
    small_net_loss,
)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda y: mg.draw(y, "graph.docx"), ValueError, r"\.svg"),
        (lambda y: mg.draw(y, "no/such/graph.svg"), FileNotFoundError, "no folder"),
        (lambda y: mg.draw(np.ones(2)), TypeError, "ndarray"),
        (lambda y: mg.draw(y, args=(1,)), TypeError, "args goes with"),
        (lambda y: mg.draw(y, "page.html", collapse=True), ValueError, "every op"),
        (lambda y: mg.draw(nn.Linear(1, 1), "page.html"), TypeError, r"model\(X\)"),
        (lambda y: mg.draw(y, collapse="layers.9"), ValueError, "layers.0"),
        (lambda y: mg.draw(y, direction="up"), ValueError, "right"),
        (lambda y: mg.draw(y, max_nodes=0), ValueError, "max_nodes"),
        (lambda y: mg.draw(mg.jit(np.tanh)), ValueError, "call the function"),
        (lambda y: mg.viz.backprop_frames(chain(5000)), ValueError, "5,000"),
        (lambda y: mg.viz.backprop_frames(y.detach()), ValueError, "requires_grad"),
    ],
)
def test_bad_input_is_named(call, error, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=words):
        call(small_net_loss()[1])
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("rows", [1, 4, 200])
@pytest.mark.parametrize("loss", [nn.mse, nn.binary_cross_entropy])
def test_a_net_with_its_loss_fits_a_slide_at_full_size(rows, loss):
    X = np.random.default_rng(0).normal(size=(rows, 2))
    drawing = mg.draw(loss(nn.MLP([2, 16, 16, 1], seed=0)(X), X[:, 0] > 0))
    width, height = size(drawing)
    assert width <= 1000 and height <= 562  # a slide is 960 × 540 points
    assert len(shown(drawing)) == 8 and "layers.2.weight (16, 16)" in node(drawing, "layers.2")


def test_every_op_is_shown_when_asked_for_or_when_the_model_has_no_layers():
    X = np.ones((50, 2))
    assert len(shown(mg.draw(nn.MLP([2, 16, 1], seed=0)(X), collapse=False))) == 10
    assert len(shown(mg.draw(nn.Linear(2, 16, seed=0)(X)))) == 5
