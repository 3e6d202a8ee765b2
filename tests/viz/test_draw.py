import os
import subprocess
import sys
from collections import Counter
from xml.etree import ElementTree

import graphviz
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import microgradopt as mg
from microgradopt import nn
from microgradopt.viz import labels, rendering

pygraphviz = pytest.importorskip("pygraphviz")
SVG = "{http://www.w3.org/2000/svg}"


def groups(drawing, kind):
    root = ElementTree.fromstring(drawing.pipe("svg"))
    return [g for g in root.iter(f"{SVG}g") if g.get("class") == kind]


def texts(group):
    return [(t.text or "").replace("\xa0", " ") for t in group.iter(f"{SVG}text")]


def shown(drawing, kind="node"):
    """The rendered text of each node, in one line."""
    return [" ".join(" ".join(texts(group)).split()) for group in groups(drawing, kind)]


def node(drawing, start):
    (found,) = [text for text in shown(drawing) if text.startswith(start + " ")]
    return found


def fill(drawing, name):
    (group,) = [g for g in groups(drawing, "node") if texts(g)[0] == name]
    fills = [p.get("fill") for p in group.iter(f"{SVG}polygon")]
    return next((colour for colour in fills if colour.startswith("#")), "white")


def variable(value, name="x"):
    return mg.Tensor(value, requires_grad=True, name=name)


def small_net_loss():
    model = nn.MLP([2, 3, 1], activation="tanh", seed=0)
    return model, np.sum(model(np.array([0.5, -1.0])) ** 2)


# ---- What a node shows. ----


def test_every_node_has_value_and_gradient_before_and_after_backward():
    x = variable([1.0, 2.0])
    h = 3 * x
    y = np.sum(h * h)
    before = mg.draw(y, names={"h": h})
    assert isinstance(before, graphviz.Digraph)
    assert node(before, "x") == "x variable (2,) value 1 2 grad 18 36"
    assert node(before, "h") == "h multiply(3, ·) (2,) value 3 6 grad 6 12"
    assert node(before, "sum") == "sum scalar value 45 grad 1"
    assert x.grad is None and h.grad is None
    y.backward()
    assert mg.draw(y, names={"h": h}).source == before.source
    assert x.grad.tolist() == [18, 36]


def test_values_are_those_of_the_pass_that_ran():
    x, buffer = variable(2.0), np.array([1.0, 1.0])
    y = x * x * buffer
    buffer[:] = 5
    y = np.sum(y * buffer)
    x.data -= 1
    drawing = mg.draw(y)
    assert node(drawing, "x").endswith("value 2 grad 40")
    assert {"constant (2,) value 1 1", "constant (2,) value 5 5"} <= set(shown(drawing))


def test_an_array_output_shows_the_gradient_of_its_sum_or_what_backward_left():
    x = variable([1.0, 2.0])
    y = x**2
    assert node(mg.draw(y), "x").endswith("grad 2 4")
    assert "sum(output)" in mg.draw(y).source
    y.backward(np.array([10.0, 0.0]))
    assert node(mg.draw(y), "x").endswith("grad 20 0")


def test_a_large_array_is_summarised():
    x = variable(np.arange(1000.0).reshape(10, 100))
    assert "(10, 100) value 0 to 999 mean 500 grad 1 to 1" in node(mg.draw(x.sum()), "x")


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (9,), (2, 2, 2), (7, 7), (1, 1, 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_shape_is_drawn(shape, dtype):
    x = variable(np.full(shape, 1e30, dtype))
    assert str(shape or "scalar") in node(mg.draw(np.where(x > 0, x, 0).sum()), "x")


def test_x_times_x_has_two_edges():
    x = variable(3.0)
    assert len(groups(mg.draw(x * x), "edge")) == 2


def test_the_order_of_operands_shows_where_it_matters():
    a, b = variable(1.0, "a"), variable(2.0, "b")
    graph = pygraphviz.AGraph(string=mg.draw(b - a).source)
    order = {e.attr["label"].strip(): e[0].attr["label"] for e in graph.edges()}
    assert "<b>b</b>" in order["1"] and "<b>a</b>" in order["2"]
    assert shown(mg.draw(a + b), "edge") == ["", ""]
    assert node(mg.draw(1 - a), "subtract(1, ·)")


def test_a_constant_says_that_it_has_no_graph():
    assert "No graph" in mg.draw(mg.Tensor([1, 2]) + 1).source


# ---- Names are text. ----

NAMES = [
    "x<0",
    "<a> <b>",
    "a|b{c}",
    '"q"',
    "end\\",
    "权重",
    r"\N\G\l\\",
    "&lt;",
    "a & b",
    "it's",
    "--",
]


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


# ---- Layers. ----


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
    assert f"layers.0.weight (2, 3), largest grad {abs(model[0].weight.grad).max():.3g}" in text


def test_a_layer_called_twice_is_two_boxes_with_one_weight():
    layer = nn.Linear(2, 2, seed=0)
    y = layer(layer(np.ones(2))).sum()
    assert len(groups(mg.draw(y), "cluster")) == 2
    assert node(mg.draw(y), "weight")
    assert len(shown(mg.draw(y, collapse=True))) == 6  # the shared weight and bias stay in sight


# ---- Colour. ----


def test_a_larger_gradient_is_darker_and_the_legend_agrees():
    xs = [variable(1.0, f"x{k}") for k in range(4)]
    drawing = mg.draw(0 * xs[0] + 1e-4 * xs[1] + 0.02 * xs[2] + 5 * xs[3])
    fills = [fill(drawing, x.name) for x in xs]
    assert fills == ["white", labels.SHADES[0], labels.SHADES[2], labels.SHADES[4]]
    assert "0 ≥ 0.0001 ≥ 0.001 ≥ 0.01 ≥ 0.1 ≥ 1 NaN" in shown(drawing, "graph")[0]


def test_the_shades_are_in_order_without_hue():
    colours = np.array([list(bytes.fromhex(shade[1:])) for shade in labels.SHADES]) / 255
    luminance = colours**2.2 @ [0.2126, 0.7152, 0.0722]
    assert np.all(np.diff(luminance) < -0.1)


def test_a_nan_is_drawn_and_stands_out():
    x, other = variable([-1.0, 4.0]), variable(1.0, "other")
    with np.errstate(invalid="ignore"):
        drawing = mg.draw(np.where(x > 0, np.sqrt(x), 0).sum() + other)
    assert node(drawing, "x").endswith("grad NaN 0.25")
    assert fill(drawing, "x") == fill(drawing, "sqrt") == labels.ALARM != fill(drawing, "other")


# ---- Gradients, programs and frames. ----


def test_the_graph_of_a_gradient_and_of_a_hessian_vector_product():
    x = variable([1.0, 2.0])
    (slope,) = mg.gradients(np.sum(x**4), [x])
    assert "value 4 32" in node(mg.draw([slope], names={"slope": slope}), "slope")
    product = mg.hvp(lambda x: np.sum(x**4), x, np.array([1.0, -1.0]))
    assert node(mg.draw({"Hv": product}, gradients=False), "Hv").endswith("value 12 -48")


def test_a_compiled_step_is_drawn_with_values_and_nothing_changes():
    w = variable([1.0, 2.0], "w")
    opt = mg.optim.SGD([w], lr=0.25)
    step = mg.jit(lambda a: opt.step(lambda: np.sum(a * w * w)))
    a = np.array([1.0, 3.0])
    drawing = mg.draw(step, args=(a,))
    assert node(drawing, "∇ w").endswith("value 2 12")
    assert node(drawing, "new w").endswith("value 0.5 -1")
    assert node(drawing, "result").endswith("value 13")
    assert w.data.tolist() == [1, 2] and opt.steps == 0
    step(a)
    assert node(mg.draw(step), "a") == node(mg.draw(step.program), "a") == "a argument (2,)"


def test_frames_add_one_gradient_each_in_one_layout(tmp_path):
    a, b = variable(2.0, "a"), variable(-3.0, "b")
    frames = mg.viz.backprop_frames(a * b + a, tmp_path / "step.svg")
    known = [[text for text in shown(frame) if not text.endswith("grad")] for frame in frames]
    assert [len(found) for found in known] == [1, 2, 3, 4]
    assert node(frames[2], "a").endswith("grad") and node(frames[3], "a").endswith("grad -2")
    assert sorted(os.listdir(tmp_path)) == [f"step-0{k}.svg" for k in (1, 2, 3, 4)]

    def layout(frame):
        lines = frame.pipe("plain", encoding="utf-8").splitlines()
        return [line.split()[:6] for line in lines if line.startswith("node")]

    first, *others = map(layout, mg.viz.backprop_frames(small_net_loss()[1]))
    assert len(first) == 12 and all(other == first for other in others)


# ---- Large graphs. ----


def chain(length):
    y = variable(1.0)
    for _ in range(length - 1):
        y = y + 1
    return y


def test_a_long_chain_says_what_it_left_out():
    drawing = mg.draw(chain(5000))
    (gap,) = [text for text in shown(drawing) if "left out" in text]
    assert int(gap.split()[0].replace(",", "")) + len(shown(drawing)) - 1 == 5000
    assert len(shown(drawing)) <= 25
    assert node(drawing, "x") and "5,000 nodes" in drawing.source
    assert len(shown(mg.draw(chain(150)))) == 150
    assert mg.draw(chain(400), max_nodes=None).source.count("->") == 399


def test_a_tangled_graph_keeps_every_arrow_but_draws_them_straight():
    rng, ys = np.random.default_rng(0), [variable(1.0)]
    for _ in range(99):
        ys.append(ys[-1] - ys[rng.integers(len(ys))])
    drawing = mg.draw(ys[-1])
    assert drawing.graph_attr["splines"] == "line" and len(groups(drawing, "edge")) == 198
    assert "splines" not in mg.draw(chain(100)).graph_attr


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


# ---- Files and notebooks. ----

STARTS = {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}


@pytest.mark.parametrize("ending", STARTS)
def test_each_format_is_written_with_no_program_on_the_path(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = tmp_path / f"图 1.{ending}"
    mg.draw(small_net_loss()[1], path, direction="right")
    assert path.read_bytes().startswith(STARTS[ending])
    assert list(tmp_path.iterdir()) == [path]


def test_the_digraph_shows_inline_and_renders_with_no_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    drawing = mg.draw(variable(1.0) * 2)
    assert "<svg" in drawing._repr_mimebundle_()["image/svg+xml"]
    drawing.copy().render(tmp_path / "a", format="png", cleanup=True)
    drawing.render(outfile=tmp_path / "b.svg", cleanup=True)
    assert sorted(os.listdir(tmp_path)) == ["a.png", "b.svg"]
    assert (tmp_path / "a.png").read_bytes().startswith(STARTS["PNG"])


def test_without_any_graphviz_dot_works_and_an_old_file_survives(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(rendering, "find_spec", lambda name: None)
    y, old = variable(1.0) * 2, tmp_path / "graph.svg"
    mg.draw(y, tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text("utf-8") == mg.draw(y).source
    old.write_text("mine")
    with pytest.raises(ImportError, match=r"microgradopt\[plot\]"):
        mg.draw(y, old)
    assert old.read_text() == "mine"


def test_drawing_imports_no_extra_until_it_renders():
    code = (
        "import sys, microgradopt as mg; mg.draw(mg.Tensor(1.0, True) * 2).source; mg.race; "
        "assert not {'matplotlib', 'pygraphviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda y: mg.draw(y, "graph.docx"), ValueError, r"\.svg"),
        (lambda y: mg.draw(y, "no/such/graph.svg"), FileNotFoundError, "no folder"),
        (lambda y: mg.draw(np.ones(2)), TypeError, "ndarray"),
        (lambda y: mg.draw(nn.Linear(1, 1)), TypeError, r"model\(X\)"),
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
