"""Small graphs to draw, and ways to read a drawing back from its SVG."""

from xml.etree import ElementTree

import numpy as np

import microgradopt as mg
from microgradopt import nn

SVG = "{http://www.w3.org/2000/svg}"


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


def chain(length):
    y = variable(1.0)
    for _ in range(length - 1):
        y = y + 1
    return y


def size(drawing):
    """Width and height, in points."""
    root = ElementTree.fromstring(drawing.pipe("svg"))
    return [float(root.get(side).removesuffix("pt")) for side in ("width", "height")]
