"""The colours of every picture. Colour-blind readers can tell them apart."""

from typing import Any

import numpy as np

# The palette of Okabe and Ito. Lines take grey in place of its yellow, which is faint on white.
BLUE, RED, GREEN, PINK = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, YELLOW, BLACK, GREY = "#e69f00", "#56b4e9", "#f0e442", "#222222", "#8c8c8c"
COLOURS = (BLUE, RED, GREEN, PINK, ORANGE, SKY, BLACK, GREY)
DASHES = ("-", "--", ":", "-.")
# For the size of a gradient: ColorBrewer's YlGnBu, each darker than the last.
SHADES = ("#ffffcc", "#c7e9b4", "#7fcdbb", "#41b6c4", "#2c7fb8", "#253494")
ALARM = "#c8003c"  # for a NaN
FAINT, PLAIN = "#666666", "#ececec"  # for lesser text, and behind a heading
PURPLE, PALE_PURPLE = "#7b3fb5", "#eadcf8"  # for the nodes that a backward pass made


def line_style(position: int) -> dict[str, Any]:
    """A colour and, once the colours run out, a dash."""
    dash, colour = divmod(position, len(COLOURS))
    return {"color": COLOURS[colour], "linestyle": DASHES[dash % len(DASHES)]}


def signed(levels: np.ndarray) -> list[str]:
    """From orange-red at −1, through pale grey, to blue at 1. What is not finite is black."""
    stops = [bytes.fromhex(colour[1:]) for colour in (RED, "#f3f3f3", BLUE)]
    channels = [np.interp(levels, (-1, 0, 1), channel) for channel in zip(*stops)]
    pixels = np.where(np.isfinite(levels), channels, 0).T.astype(np.uint8)
    return ["#" + code for code in pixels.tobytes().hex(" ", 3).split()]


def ink_on(fill: str) -> str:
    return "white" if fill in (*SHADES[-2:], ALARM) else BLACK
