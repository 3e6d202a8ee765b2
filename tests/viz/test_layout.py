import numpy as np

import microgradopt as mg

from .drawings import chain, groups, variable


def test_a_tangled_graph_keeps_every_arrow_but_draws_them_straight():
    rng, ys = np.random.default_rng(0), [variable(1.0)]
    for _ in range(99):
        ys.append(ys[-1] - ys[rng.integers(len(ys))])
    drawing = mg.draw(ys[-1])
    assert drawing.graph_attr["splines"] == "line" and len(groups(drawing, "edge")) == 198
    assert "splines" not in mg.draw(chain(100)).graph_attr
