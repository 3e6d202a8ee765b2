"""The markup of Graphviz's HTML-like labels. A user's text enters it only through `escape`."""

import html
import textwrap
import unicodedata
from functools import lru_cache

import numpy as np

from .colours import BLACK, GREY, ink_on, signed

SANS = "Helvetica,Arial,DejaVu Sans,sans-serif"
MONO = "DejaVu Sans Mono,Menlo,Consolas,monospace"
LONGEST_LINE, LONGEST_NAME = 60, 300  # in characters
SIGN_LEGEND = list(zip(("negative", "positive"), signed(np.array([-0.6, 0.6]))))


@lru_cache(256)  # most nodes repeat an op and a shape
def escape(text: str) -> str:
    """Markup that shows the text as typed. Characters that XML cannot hold are spelled out."""
    text = text if len(text) <= LONGEST_NAME else text[:LONGEST_NAME] + "…"
    letters = [ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text]
    lines = textwrap.wrap("".join(letters), LONGEST_LINE, drop_whitespace=False) or [" "]
    # Graphviz reads \N, \G and the like as the names of things, even within markup.
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)


def text(words: str, colour: str, size: int, is_bold: bool = False) -> str:
    markup = f"<b>{escape(words)}</b>" if is_bold else escape(words)
    return f'<font color="{colour}" point-size="{size}">{markup}</font>'


def monospaced(lines: list[str], colour: str, size: int) -> str:
    """Lines of numbers, or of text that has been escaped."""
    markup = "".join(f'{line}<br align="left"/>' for line in lines)
    return f'<font face="{MONO}" color="{colour}" point-size="{size}">{markup}</font>'


def cell(markup: str, **attributes: object) -> str:
    return f"<td{_listed(attributes)}>{markup}</td>"


def table(rows: list[str], border: object = 0, **attributes: object) -> str:
    """Each row is a string of cells."""
    start = f'<table border="{border}" cellborder="0" cellspacing="0"{_listed(attributes)}>'
    return f"{start}<tr>{'</tr><tr>'.join(rows)}</tr></table>"


def _listed(attributes: dict[str, object]) -> str:
    return "".join([f' {key}="{value}"' for key, value in attributes.items()])


def footer(notes: list[str], legend: list[tuple[str, str]]) -> str:
    """Lines of explanation, over a strip of named colours."""
    rows = [cell(text(note, BLACK, 12)) for note in ["", *notes]]
    swatches = [cell(text(name, ink_on(fill), 11), bgcolor=fill, border=1) for name, fill in legend]
    if swatches:
        rows.append(cell(table(["".join(swatches)], color=GREY, cellpadding=3)))
    return f"<{table(rows)}>"
