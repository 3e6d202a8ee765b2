import re

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from .drawings import shown, variable


def captions(drawing):
    return [text for text in shown(drawing) if text not in ("", "⋮")]


def weights(drawing):
    """The colour and width of each line between two neurons."""
    lines = re.findall(r'(\w+) -> (\w+) \[color="(#\w{6}).*penwidth=([\d.]+)', drawing.source)
    return {(tail, head): (colour, float(width)) for tail, head, colour, width in lines}


def test_each_weight_is_a_line_with_its_sign_and_size():
    model = nn.MLP([2, 3, 1], activation="tanh", seed=0)
    drawing = mg.draw(model)
    assert captions(drawing) == ["2 input", "3 Linear(2, 3) Tanh", "1 Linear(3, 1)"]
    lines, W = weights(drawing), model[0].weight.data
    first = [lines[f"c0_{i}", f"c1_{j}"] for i, j in np.ndindex(2, 3)]
    assert len(lines) == 9
    assert [colour == "#0072b2" for colour, _ in first] == list(W.ravel() > 0)
    assert np.array_equal(np.argsort([width for _, width in first]), np.argsort(abs(W).ravel()))


def test_a_wide_layer_is_abbreviated():
    drawing = mg.draw(nn.MLP([784, 128, 10], seed=0))
    assert shown(drawing).count("⋮") == 2 and len(weights(drawing)) == 200
    assert captions(drawing)[0] == "784 input" and "101,770 parameters" in drawing.source


def test_an_embedding_and_the_layers_that_normalise():
    layers = nn.Embedding(7, 4), nn.Flatten(), nn.Linear(12, 5), nn.BatchNorm(5), nn.LayerNorm(5)
    assert captions(mg.draw(nn.Sequential(*layers))) == [
        "7 one-hot input",
        "4 Embedding(7, 4) Flatten",
        "12 reshape",
        "5 Linear(12, 5) BatchNorm(5) LayerNorm(5)",
    ]


def test_a_users_module_is_drawn_in_the_order_it_runs_and_is_not_changed():
    class Residual(nn.Module):
        def __init__(self):
            self.last, self.first = nn.Linear(4, 1, seed=0), nn.Linear(3, 4, seed=0)
            self.W, self.calls = variable(np.eye(4), "W"), 0
            self.first.weight.requires_grad = self.first.bias.requires_grad = False

        def forward(self, x):
            self.calls += 1
            h = self.first(x)
            return self.last(h + np.sin(h @ self.W.T))

    model = Residual()
    with mg.no_grad():
        drawing = mg.draw(model)
    expected = ["3 input", "4 Linear(3, 4)", "4 matmul sin", "4 add", "1 Linear(4, 1)"]
    assert captions(drawing) == expected and len(weights(drawing)) == 12 + 16 + 4
    assert model.calls == 0 and model.training and not model.first.weight.requires_grad


def test_an_activation_within_a_users_block_is_named():
    class Block(nn.Module):
        def __init__(self):
            self.linear = nn.Linear(2, 2, seed=0)

        def forward(self, x):
            return mg.relu(self.linear(x))

    assert captions(mg.draw(nn.Sequential(Block())))[1] == "2 Linear(2, 2) relu"


def test_a_model_whose_input_cannot_be_guessed_takes_args():
    class Pair(nn.Module):
        def __init__(self):
            self.W = variable(np.ones((5, 2)), "W")

        def forward(self, a, b):
            return self.W @ (a + b)

    with pytest.raises(ValueError, match="args="):
        mg.draw(Pair())
    assert captions(mg.draw(Pair(), args=(np.ones(2), np.ones(2)))) == ["2 input", "5 matmul"]


def test_a_model_with_no_matrix_says_what_to_draw():
    class Scale(nn.Module):
        def __init__(self):
            self.factor = variable(2.0)

        def forward(self, x):
            return self.factor * x

    with pytest.raises(ValueError, match=r"model\(X\)"):
        mg.draw(Scale())
    with pytest.raises(ValueError, match="no matrix"):
        mg.draw(nn.ReLU())
