import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import microgradopt as mg
from microgradopt import nn

from .drawings import NAMES, chain, groups, node, shown, small_net_loss, texts, variable


@pytest.mark.parametrize("name", NAMES)
def test_names_are_drawn_as_typed(name, tmp_path):
    drawing = mg.draw(variable(1.0, name) * 2, tmp_path / "graph.png")
    assert name in [texts(group)[0] for group in groups(drawing, "node")]


@pytest.mark.parametrize("name", NAMES)
def test_the_names_of_layers_ops_and_outputs_are_text_too(name):
    class Net(nn.Module):
        def __init__(self):
            self.parts = {name: nn.Linear(1, 1, seed=0)}

        def forward(self, x):
            return mg.Op(name, np.negative, lambda g, out, x: -g)(self.parts[name](x))

    drawing = mg.draw({name: Net()(np.ones(1))})
    assert f"parts.{name} Linear(1, 1)" in shown(drawing, "cluster")
    assert any(text.startswith(f"{name} {name} (1,)") for text in shown(drawing))
    assert f"∂ {name} /" in shown(drawing, "graph")[0]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.text(st.characters(), max_size=80))
def test_any_name_gives_a_well_formed_picture(name):
    assert len(groups(mg.draw(variable(1.0, name) * 2), "node")) == 2


def test_the_view_of_shapes_has_no_numbers():
    drawing = mg.draw(small_net_loss()[1], values=False)
    assert node(drawing, "layers.0.weight") == "layers.0.weight parameter (2, 3)"
    assert "value" not in drawing.source and "grad" not in drawing.source


def test_a_tangled_graph_keeps_every_arrow_but_draws_them_straight():
    rng, ys = np.random.default_rng(0), [variable(1.0)]
    for _ in range(99):
        ys.append(ys[-1] - ys[rng.integers(len(ys))])
    drawing = mg.draw(ys[-1])
    assert drawing.graph_attr["splines"] == "line" and len(groups(drawing, "edge")) == 198
    assert "splines" not in mg.draw(chain(100)).graph_attr
