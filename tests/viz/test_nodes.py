import graphviz
import numpy as np
import pygraphviz
import pytest

import microgradopt as mg

from .drawings import groups, node, shown, texts, variable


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
    assert {"input (2,) value 1 1", "input (2,) value 5 5"} <= set(shown(drawing))


def test_an_array_output_shows_the_gradient_of_its_sum_or_what_backward_left():
    x = variable([1.0, 2.0])
    y = x**2
    assert node(mg.draw(y), "x").endswith("grad 2 4")
    assert "sum(output)" in mg.draw(y).source
    y.backward(np.array([10.0, 0.0]))
    assert node(mg.draw(y), "x").endswith("grad 20 0")


def test_a_large_array_is_summarised():
    x = variable(np.arange(1000.0).reshape(10, 100))
    assert "(10, 100) value max 999 min 0 grad max 1 min 1" in node(mg.draw(x.sum()), "x")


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
    assert node(mg.draw(step), "a") == "a argument (2,)"


@pytest.mark.parametrize("gradients", [False, True])
def test_the_nodes_of_a_gradient_are_dashed_and_the_forward_ones_are_not(gradients):
    w = variable([1.0, 2.0], "w")
    drawing = mg.draw(mg.grad(lambda w: np.sum(w * np.tanh(w)))(w), gradients=gradients)
    dashed = {
        texts(group)[0]: any(part.get("stroke-dasharray") for part in group.iter())
        for group in groups(drawing, "node")
    }
    assert dashed["∇ w"] and dashed["subtract(1, ·)"] and not dashed["tanh"] and not dashed["w"]
