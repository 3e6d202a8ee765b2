"""Backprop an edge at a time: as a page to step through, or as slides."""

import base64
import html
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import count
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from ..files import FilePath, format_of, write_file
from . import labels
from .boxes import put_in_boxes
from .chain_rule import Step, backward_steps, forward_step
from .labels import Style, cell, escape, table, text
from .layout import lay_out
from .nodes import Node, outputs_of, read_tensors
from .rendering import FORMATS, Drawing

MOST_FRAME_NODES, MOST_PAGE_NODES = 300, 1000
ARROW_INCHES = 0.4  # long enough to be seen when lit
MOST_PAGE_NUMBERS = 2_000_000  # the page holds every value and gradient, at 11 bytes a number


@dataclass
class Stepper:
    """A page that needs no server and no network. It shows itself in a notebook."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        """A frame of its own keeps its ids, styles and keys apart from the notebook's."""
        look = 'title="Backprop, step by step" style="width: 100%; height: 600px; border: 0"'
        return f'<iframe sandbox="allow-scripts" {look} srcdoc="{html.escape(self.html)}"></iframe>'


def stepper(
    y: Any,
    path: FilePath | None = None,
    *,
    names: Mapping[str, Any] | None = None,
    model: Any = None,
    direction: str = "right",
) -> Stepper:
    """A page that goes forward a node at a time, then back an edge at a time."""
    nodes, back, style = _story(y, names, model, direction, MOST_PAGE_NODES)
    if (size := sum(math.prod(node.shape or ()) for node in nodes)) > MOST_PAGE_NUMBERS:
        raise ValueError(
            f"a page holds up to {MOST_PAGE_NUMBERS:,} values, not {size:,}: "
            "step through fewer rows or a smaller model, or draw it as .svg"
        )
    blank = {node: style.label(node, None) for node in nodes}
    svg = lay_out(blank, "", direction, ARROW_INCHES).pipe("svg", encoding="utf-8")
    index = {node: k for k, node in enumerate(nodes)}

    def node_data(node: Node) -> dict[str, object]:
        about = {"name": node.name, "op": node.op, "shape": node.shape, "leaf": not node.operands}
        return about | {"value": _packed(node.value), "shade": style.shade(node, None)}

    def step_data(step: Step) -> dict[str, object]:
        told = {"node": index[step.node], "sentence": step.sentence, "terms": step.terms}
        if step.total is None:
            return told
        view, shade = style.view(step.node, step.total), style.shade(step.node, step.total)
        arrow = step.arrow and (index[step.arrow[0]], step.arrow[1])
        return told | {"total": _packed(step.total), "view": view, "shade": shade, "arrow": arrow}

    steps = [forward_step(node) for node in nodes if node.operands] + back
    data = {"nodes": list(map(node_data, nodes)), "steps": list(map(step_data, steps))}
    here = files(__package__)
    page = Template((here / "stepper.html").read_text("utf-8")).substitute(
        svg=svg[svg.index("<svg") :],
        data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the script
        script=(here / "stepper.js").read_text("utf-8"),
    )
    if path is not None:
        format_of(path, ["html"])
        write_file(path, page.encode())
    return Stepper(page)


def _packed(array: np.ndarray | None) -> str:
    return base64.b64encode(np.asarray(array, "<f8").tobytes()).decode()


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
    nodes, steps, style = _story(y, names, model, direction, MOST_FRAME_NODES)
    shown = {node: style.label(node, None) for node in nodes}
    frames = []
    for step, caption in zip(steps, _captions(steps)):
        shown[step.node] = style.label(step.node, step.total)
        frames.append(lay_out(shown, caption, direction, ARROW_INCHES, step.arrow))
    if path is not None:
        format_of(path, FORMATS)
        digits = max(2, len(str(len(frames))))
        for k, frame in enumerate(frames, 1):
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
            parts = [text(escape(title), labels.FAINT, 14), text(escape(formula), labels.INK, 16)]
            parts.append(labels.text_lines([*map(escape, lines)], labels.GRADIENT_INK, 16))
            card = table([cell(part) for part in parts])
            row += cell(text(sign or " ", labels.INK, 24), width=30)
            row += cell(card, bgcolor="#fdf3dc", width=width, height=height)
        heading = text(escape(f"{k} of {len(steps)}. {step.sentence}"), labels.INK, 18)
        rows = [cell(heading, height=70, width=room), cell(table([row]))]
        captions.append(f"<{table(rows)}>")
    return captions


def _story(
    y: Any, names: Mapping[str, Any] | None, model: Any, direction: str, most_nodes: int
) -> tuple[list[Node], list[Step], Style]:
    """The graph, with a name on every node for the formulas to use, and its backward pass."""
    nodes, outputs = read_tensors(y, names), outputs_of(y)
    if len(nodes) > most_nodes:
        raise ValueError(f"steps are for up to {most_nodes:,} nodes, not {len(nodes):,}: draw .svg")
    if not any(out.requires_grad for out in outputs):
        raise ValueError("there is no backprop to show: no Tensor here has requires_grad=True")
    put_in_boxes(nodes, model)
    taken = {node.name for node in nodes}
    spare = (name for k in count(1) if (name := f"v{k}") not in taken)
    nodes[-1].name = nodes[-1].name or ("" if "output" in taken else "output")
    for node in nodes:
        node.name = node.name or next(spare)
    steps, totals = backward_steps(outputs, nodes), defaultdict(list)
    for step in steps:
        totals[step.node].append(np.asarray(step.total))
    return nodes, steps, Style(nodes, is_narrow=direction == "right", totals=totals)
