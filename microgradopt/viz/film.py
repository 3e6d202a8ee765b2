"""A figure in motion: a GIF, or a page with a slider."""

from __future__ import annotations

import base64
import html
import io
import json
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

import numpy as np

from ..files import FilePath, format_of, write_file
from .canvas import BLACK, Axes, Figure

DOTS_PER_INCH = 100
FRAME_MS, LAST_FRAME_MS = 80, 2000
CLEAR = 255  # the one place in the palette that stands for a transparent pixel


class Film:
    """Frames that `save` writes to a .gif or an .html file. In a notebook it shows as a player."""

    def __init__(self, figure: Figure, scene: Callable[[Any], Iterable[Any]], times: Iterable[Any]):
        """`scene(time)` gives the artists that move, as they are then. The rest is drawn once."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        figure.set_dpi(DOTS_PER_INCH)
        canvas: Any = FigureCanvasAgg(figure)
        canvas.draw()
        background, frames = canvas.copy_from_bbox(figure.bbox), []
        for time in times:
            canvas.restore_region(background)
            for artist in scene(time):
                figure.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        # With one palette for all the frames, what stands still does not flicker or take up room.
        sample = Image.fromarray(np.vstack([frames[k] for k in (0, len(frames) // 2, -1)]))
        palette = sample.quantize(CLEAR - 100, Image.Quantize.MAXCOVERAGE)  # for lines and dots
        areas = [colour for _, colour in sorted(sample.getcolors(2**24) or [])[-100:]]
        colours = np.append(palette.getpalette() or [], areas).astype(np.uint8)
        palette.putpalette(np.where(colours > 248, 255, colours).tobytes())  # white stays white
        self.frames = [x.quantize(palette=palette, dither=Image.Dither.NONE) for x in frames]

    def save(self, path: FilePath) -> None:
        is_gif = format_of(path, ("gif", "html")) == "gif"
        write_file(path, self._gif() if is_gif else self._page().encode())

    def _gif(self) -> bytes:
        (first, *rest), file = self.frames, io.BytesIO()
        durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
        first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        return file.getvalue()

    def _page(self) -> str:
        """The page lays the frames over one another, so each holds only what has changed."""
        from PIL import Image

        pictures = []
        for before, frame in zip([None, *self.frames], self.frames):
            change = Image.fromarray(np.where(np.equal(frame, before), CLEAR, frame))
            change.putpalette(bytes(frame.getpalette() or []).ljust(3 * 256, b"\0"))
            change.save(file := io.BytesIO(), "png", transparency=CLEAR)
            pictures.append(base64.b64encode(file.getvalue()).decode())
        page = files(__package__).joinpath("film.html").read_text("utf-8")
        return page.replace("FRAMES", json.dumps(pictures)).replace("FRAME_MS", str(FRAME_MS))

    def _repr_html_(self) -> str:
        width, height = self.frames[0].size
        style = f"border: 0; width: {width}px; max-width: 100%; height: {height + 50}px"
        return f'<div><iframe style="{style}" srcdoc="{html.escape(self._page())}"></iframe></div>'


def curtain_over(ax: Axes) -> Callable[[float], list[Any]]:
    """For curves against time: a function that gives the artists that fade what is yet to come."""
    ax.set_xlim(ax.get_xlim())
    curtain = ax.axvspan(0, 0, -0.1, 1.1, fc=(1, 1, 1, 0.8), ec=BLACK, lw=0.6, animated=True)

    def at(time: float) -> list[Any]:
        curtain.set(x=time, width=2 * ax.get_xlim()[1], visible=time < ax.dataLim.xmax * 0.9999)
        return [curtain, *filter(None, [ax.get_legend()])]

    return at
