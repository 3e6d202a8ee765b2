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
from .markup import cell, escape, monospaced, table, text
from .nodes import Node, outputs_of, read_tensors
from .page import Page
from .picture import Picture
from .rendering import Drawing

MOST_NODES = 1000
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
    picture, backward = _story(y, names, model, direction)

    def about(node: Node) -> dict[str, object]:
        """Each list has an item for the value, and then one for each share that arrives."""
        numbers = (np.asarray(x, "<f8").tobytes() for x in (node.value, *node.grads))
        return {
            "about": (node.name, node.op, node.shape, not node.operands),
            "arrays": [base64.b64encode(x).decode() for x in numbers],
            "views": picture.views[node],
            "shades": [picture.shade(node, shares) for shares in range(len(node.grads) + 1)],
        }

    steps = [forward_step(node) for node in picture.nodes if node.operands] + backward
    data = {"nodes": list(map(about, picture.nodes)), "steps": [step._asdict() for step in steps]}
    story = json.dumps(data, default={node: k for k, node in enumerate(picture.nodes)}.get)
    svg = picture.draw().pipe("svg", encoding="utf-8")
    page = Page("stepper", "Backprop, step by step", 600, story, svg=svg[svg.index("<svg") :])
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
    """The stepper's backward pass as slides, in one layout: step-01.png, ... for "step.png"."""
    picture, steps = _story(y, names, model, direction)
    frames, digits = [], max(2, len(str(len(steps))))
    for k, (step, caption) in enumerate(zip(steps, _captions(steps)), 1):
        picture.labels[step.node] = picture.label(step.node, step.shares)
        numbered = path and Path(path).with_stem(f"{Path(path).stem}-{k:0{digits}}")
        frames.append(picture.draw(caption, step.arrow).write(numbered))
    return frames


def _captions(steps: list[Step]) -> list[str]:
    """Each step's equation. All get the room that the largest needs, so the graph stays put."""
    terms = [term for step in steps for term in step.terms]
    width = 30 + 10 * max(len(x) for term in terms for x in (term.title, term.formula, *term.lines))
    height = 70 + 21 * max(len(term.lines) for term in terms)
    room = max(4 * width + 130, 200 + 11 * max(len(step.sentence) for step in steps))
    captions = []
    for k, step in enumerate(steps, 1):
        cards = ""
        for sign, title, formula, lines in step.terms:
            numbers = monospaced(list(map(escape, lines)), BLUE, 16)
            card = [cell(text(title, FAINT, 14)), cell(text(formula, BLACK, 16)), cell(numbers)]
            cards += cell(text(sign, BLACK, 24), width=30)
            cards += cell(table(card), bgcolor="#fdf3dc", width=width, height=height)
        heading = text(f"{k} of {len(steps)}. {step.sentence}", BLACK, 18)
        captions.append(f"<{table([cell(heading, height=70, width=room), cell(table([cards]))])}>")
    return captions


def _story(y: Any, names: Any, model: Any, direction: str) -> tuple[Picture, list[Step]]:
    """The graph before any gradient, with a name on every node for the formulas; and the steps."""
    nodes, outputs = read_tensors(y, names), outputs_of(y)
    if len(nodes) > MOST_NODES:
        raise ValueError(f"steps are for up to {MOST_NODES:,} nodes, not {len(nodes):,}: draw .svg")
    # Each node holds its value, and its gradient after each use.
    held = sum(math.prod(x.shape or ()) for node in nodes for x in (node, *node.inputs))
    if held > MOST_NUMBERS:
        raise ValueError(f"steps hold up to {MOST_NUMBERS:,} numbers, not {held:,}: use fewer rows")
    if not any(out.requires_grad for out in outputs):
        raise ValueError("there is no backprop to show: no Tensor here has requires_grad=True")
    taken = {node.name for node in put_in_boxes(nodes, model)}
    spare = (name for k in count(1) if (name := f"v{k}") not in taken)
    nodes[-1].name = nodes[-1].name or ("" if "output" in taken else "output")
    for node in nodes:
        node.name = node.name or next(spare)
    steps = backward_steps(outputs, nodes)
    return Picture(nodes, direction, is_stepped=True), steps
