"""Backprop an edge at a time: as a page to step through, or as slides."""

import base64
import json
import math
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..files import FilePath
from .boxes import put_in_boxes
from .chain_rule import Step, backward_steps, forward_step
from .colours import BLACK, BLUE, FAINT
from .labels import Labels, cell, escape, table, text, text_lines
from .layout import lay_out
from .nodes import Node, outputs_of, read_tensors
from .page import Page, make_page
from .rendering import Drawing

MOST_FRAME_NODES, MOST_PAGE_NODES = 300, 1000
ARROW_INCHES = "0.4"  # long enough to be seen when lit
MOST_NUMBERS = 5_000_000  # each takes 11 bytes of a page


def stepper(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    direction: str = "right",
) -> Page:
    """A page that goes forward a node at a time, then back an edge at a time."""
    labels, back = _story(y, names, model, direction, MOST_PAGE_NODES)
    nodes, index = labels.nodes, {node: k for k, node in enumerate(labels.nodes)}
    drawing = lay_out(labels, {node: labels.label(node, 0) for node in nodes}, "")
    drawing.graph_attr["ranksep"] = ARROW_INCHES
    svg = drawing.pipe("svg", encoding="utf-8")

    def node_data(node: Node) -> dict[str, object]:
        """Each list has an item for the value, and then one for each share that arrives."""
        numbers = (np.asarray(x, "<f8").tobytes() for x in (node.value, *node.grads))
        return {
            "about": (node.name, node.op, node.shape, not node.operands),
            "arrays": [base64.b64encode(x).decode() for x in numbers],
            "views": labels.views[node],
            "shades": [labels.shade(node, shares) for shares in range(len(node.grads) + 1)],
        }

    steps = [forward_step(node) for node in nodes if node.operands] + back
    data = {"nodes": list(map(node_data, nodes)), "steps": [step._asdict() for step in steps]}
    graph, story = svg[svg.index("<svg") :], json.dumps(data, default=index.get)
    page = make_page("stepper", "Backprop, step by step", 600, story, svg=graph)
    if path is not None:
        page.save(path)
    return page


def backprop_frames(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    direction: str = "right",
) -> list[Drawing]:
    """The stepper's backward pass as slides: a drawing for each edge, all in one layout.

    With the path "step.png", it writes step-01.png, step-02.png and so on.
    """
    labels, steps = _story(y, names, model, direction, MOST_FRAME_NODES)
    shown = {node: labels.label(node, 0) for node in labels.nodes}
    frames, digits = [], max(2, len(str(len(steps))))
    for k, (step, caption) in enumerate(zip(steps, _captions(steps)), 1):
        shown[step.node] = labels.label(step.node, step.shares)
        frames.append(frame := lay_out(labels, shown, caption, step.arrow))
        frame.graph_attr["ranksep"] = ARROW_INCHES
        if path is not None:
            frame.write(Path(path).with_stem(f"{Path(path).stem}-{k:0{digits}}"))
    return frames


def _captions(steps: list[Step]) -> list[str]:
    """Each step's equation. All get the room that the largest needs, so the graph stays put."""
    terms = [term for step in steps for term in step.terms]
    width = 30 + 10 * max(len(x) for term in terms for x in (term.title, term.formula, *term.lines))
    height = 70 + 21 * max(len(term.lines) for term in terms)
    room = max(4 * width + 130, 200 + 11 * max(len(step.sentence) for step in steps))
    captions = []
    for k, step in enumerate(steps, 1):
        row = ""
        for sign, title, formula, lines in step.terms:
            parts = [text(escape(title), FAINT, 14), text(escape(formula), BLACK, 16)]
            parts.append(text_lines([*map(escape, lines)], BLUE, 16))
            card = table([cell(part) for part in parts])
            row += cell(text(sign or " ", BLACK, 24), width=30)
            row += cell(card, bgcolor="#fdf3dc", width=width, height=height)
        heading = text(escape(f"{k} of {len(steps)}. {step.sentence}"), BLACK, 18)
        rows = [cell(heading, height=70, width=room), cell(table([row]))]
        captions.append(f"<{table(rows)}>")
    return captions


def _story(
    y: Any, names: Mapping[str, Any] | None, model: Any, direction: str, most_nodes: int
) -> tuple[Labels, list[Step]]:
    """The graph, with a name on every node for the formulas to use, and its backward pass."""
    nodes, outputs = read_tensors(y, names), outputs_of(y)
    if len(nodes) > most_nodes:
        raise ValueError(f"steps are for up to {most_nodes:,} nodes, not {len(nodes):,}: draw .svg")
    # Each node holds its value, and its gradient after each use.
    held = sum(math.prod(x.shape or ()) for node in nodes for x in (node, *node.inputs))
    if held > MOST_NUMBERS:
        raise ValueError(f"steps hold up to {MOST_NUMBERS:,} numbers, not {held:,}: use fewer rows")
    if not any(out.requires_grad for out in outputs):
        raise ValueError("there is no backprop to show: no Tensor here has requires_grad=True")
    put_in_boxes(nodes, model)
    taken = {node.name for node in nodes}
    spare = (name for k in count(1) if (name := f"v{k}") not in taken)
    nodes[-1].name = nodes[-1].name or ("" if "output" in taken else "output")
    for node in nodes:
        node.name = node.name or next(spare)
    steps = backward_steps(outputs, nodes)
    return Labels(nodes, direction), steps
