import numpy as np
import pytest

import microgradopt as mg
from microgradopt.viz import arrays
from microgradopt.viz.colours import ALARM, SHADES

from .drawings import fill, node, shown, variable


def test_a_larger_gradient_is_darker_and_the_legend_agrees():
    xs = [variable(1.0, f"x{k}") for k in range(4)]
    drawing = mg.draw(0 * xs[0] + 1e-4 * xs[1] + 0.02 * xs[2] + 5 * xs[3])
    fills = [fill(drawing, x.name) for x in xs]
    assert fills == ["white", SHADES[0], SHADES[2], SHADES[4]]
    assert "0 ≥ 0.0001 ≥ 0.001 ≥ 0.01 ≥ 0.1 ≥ 1" in shown(drawing, "graph")[0]


def test_the_shades_are_in_order_without_hue():
    colours = np.array([list(bytes.fromhex(shade[1:])) for shade in SHADES]) / 255
    luminance = colours**2.2 @ [0.2126, 0.7152, 0.0722]
    assert np.all(np.diff(luminance) < -0.1)


def test_a_nan_is_drawn_and_stands_out():
    x, other = variable([-1.0, 4.0]), variable(1.0, "other")
    with np.errstate(invalid="ignore"):
        drawing = mg.draw(np.where(x > 0, np.sqrt(x), 0).sum() + other)
    assert node(drawing, "x").endswith("grad NaN 0.25")
    assert fill(drawing, "x") == fill(drawing, "sqrt") == ALARM != fill(drawing, "other")


@pytest.mark.parametrize("edge", [1.0, 0.3, 0.1, 3.0])
def test_gradients_that_print_alike_are_shaded_alike(edge):
    a, b, c = variable(1.0, "a"), variable(1.0, "b"), variable([1.0, 1.0], "c")
    drawing = mg.draw(a * edge + b * (edge - 1e-9) + np.sum(c * (edge - 1e-5)) + variable(1) * 0.15)
    assert {node(drawing, name).split()[-1] for name in "abc"} == {f"{edge:g}"}
    assert fill(drawing, "a") == fill(drawing, "b") == fill(drawing, "c")


def test_a_heat_map_shows_signs_where_they_are():
    array = np.zeros((100, 3))
    array[0, 0], array[-1, -1], array[0, 1] = -5, 5, np.nan
    grid = arrays.heat_map(array, 64)
    assert np.shape(grid) == (16, 3)
    assert grid[0] == ["#d55e00", "#000000", "#f3f3f3"] and grid[-1][-1] == "#0072b2"
    assert arrays.summary(array) == ["1 NaN", "-5 to 5"]


@pytest.mark.parametrize("value", [True, np.int8(-128), 0.0, np.inf, np.nan, 1e308, 5e-324])
def test_any_large_array_is_mapped_without_a_warning(value, recwarn):
    assert len({*np.ravel(arrays.heat_map(np.full((3, 20, 20), value), 16))}) == 1
    assert len(arrays.summary(np.full(50, value))) == 2 and not recwarn


@pytest.mark.parametrize(
    ("shape", "sides"), [((200, 16), (8, 8)), ((2, 16), (2, 16)), ((500,), (1, 16))]
)
def test_a_heat_map_keeps_to_its_number_of_squares(shape, sides):
    assert np.shape(arrays.heat_map(np.ones(shape), 64)) == sides
