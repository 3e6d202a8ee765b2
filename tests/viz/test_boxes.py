from collections import Counter

import numpy as np
import pytest

import microgradopt as mg
from microgradopt import nn

from .drawings import chain, groups, node, shown, small_net_loss, variable


def test_parameters_are_named_by_place_and_layers_are_boxes():
    class Coder(nn.Module):
        def __init__(self):
            self.encoder, self.decoder = nn.MLP([2, 3, 1], seed=0), nn.Linear(1, 2, seed=0)
            self.gain = variable(2.0, "γ")

        def forward(self, x):
            return self.gain * self.decoder(self.encoder(x))

    model = Coder()
    drawing = mg.draw(model(np.ones(2)).sum())
    assert "parameter (2, 3)" in node(drawing, "encoder.layers.0.weight")
    assert node(drawing, "decoder.bias") and node(drawing, "γ (gain)")
    assert {"Coder", "encoder MLP", "decoder Linear(1, 2)"} <= set(shown(drawing, "cluster"))
    assert len(groups(drawing, "cluster")) == 6
    assert node(mg.draw(model.decoder.weight.sum(), model=model), "decoder.weight")
    assert node(mg.draw(model.encoder[0](np.ones(2))), "layers.0.bias parameter")


@pytest.mark.parametrize(
    ("collapse", "nodes"),
    [(False, 12), (True, 6), ("layers.0", 9), (["layers.0", "layers.2"], 6), (nn.MLP, 4)],
)
def test_layers_collapse(collapse, nodes):
    drawing = mg.draw(small_net_loss()[1], collapse=collapse)
    assert len(shown(drawing)) == nodes
    assert len(groups(drawing, "edge")) == nodes - 1


def test_a_collapsed_layer_shows_its_output_and_its_parameters():
    model, loss = small_net_loss()
    loss.backward()
    text = node(mg.draw(loss, collapse=model[0]), "layers.0")
    assert all(f"{x:.3g}" in text for x in np.array([0.5, -1.0]) @ model[0].weight.data)
    assert " ".join(f"{g:.3g}" for g in model[0].weight.grad.flat) in text.split("weight (2, 3)")[1]


def test_a_layer_called_twice_is_two_boxes_with_one_weight():
    layer = nn.Linear(2, 2, seed=0)
    y = layer(layer(np.ones(2))).sum()
    assert len(groups(mg.draw(y), "cluster")) == 2
    assert node(mg.draw(y), "weight")
    assert len(shown(mg.draw(y, collapse=True))) == 6  # the shared weight and bias stay in sight


def test_a_long_chain_says_what_it_left_out():
    drawing = mg.draw(chain(5000))
    (gap,) = [text for text in shown(drawing) if "left out" in text]
    assert int(gap.split()[0].replace(",", "")) + len(shown(drawing)) - 1 == 5000
    assert len(shown(drawing)) <= 25
    assert node(drawing, "x") and "5,000 nodes" in drawing.source
    assert len(shown(mg.draw(chain(150)))) == 150
    assert mg.draw(chain(400), max_nodes=None).source.count("->") == 399


def test_the_first_nan_of_a_long_chain_is_kept():
    with np.errstate(invalid="ignore"):
        y = np.log(-chain(500))
    for _ in range(500):
        y = y * 2
    assert node(mg.draw(y), "log").startswith("log scalar value NaN")


def test_a_deep_net_has_its_layers_collapsed_before_any_is_left_out():
    y = nn.MLP([2] * 11, seed=0)(np.ones(2)).sum()
    drawing = mg.draw(y, max_nodes=30)
    assert Counter(text.split()[1] for text in shown(drawing))["ReLU()"] == 9
    assert "collapsed" in drawing.source and "left out" not in drawing.source


@pytest.mark.parametrize("choice", [True, "loss", nn.cross_entropy])
def test_a_loss_can_be_one_node(choice):
    logits = variable([[0.0, 0.0]], "logits")
    drawing = mg.draw(nn.cross_entropy(logits, np.array([1])), collapse=choice)
    assert sorted(shown(drawing)) == [
        "cross_entropy scalar value 0.6931 grad 1",
        "logits variable (1, 2) value 0 0 grad 0.5 -0.5",
        "target (1, 2) value False True",
    ]


def test_inputs_targets_and_constants_are_told_apart():
    model = nn.MLP([2, 3, 1], dropout=0.5, seed=0)
    model[3].bias.requires_grad = False
    drawing = mg.draw(nn.mse(model(np.ones((4, 2))), np.ones(4)))
    assert node(drawing, "input (4, 2)") and node(drawing, "target (4, 1)")
    assert node(drawing, "constant (4, 3)") and node(drawing, "layers.3.bias constant")


def test_the_weights_of_rows_are_no_target():
    loss = nn.mse(variable([1.0, 2.0]), np.zeros(2), sample_weight=np.array([1.0, 3.0]))
    assert node(mg.draw(loss), "target") == "target (2,) value 0 0"


@pytest.mark.parametrize("name", ["gelu", "leaky_relu", "softmax"])
def test_a_function_of_several_ops_is_one_node_and_one_caption(name):
    model = nn.Sequential(nn.Linear(2, 3), getattr(mg, name), nn.GELU())
    y = np.sum(model(np.ones((20, 2))))
    assert len(shown(mg.draw(y))) == 5  # the input, three layers and the sum
    assert node(mg.draw(y, collapse=name), name)
    assert f"3 Linear(2, 3) {name} GELU" in shown(mg.draw(model))
