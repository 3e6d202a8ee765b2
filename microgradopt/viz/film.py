"""A figure in motion: a GIF, or a page with a slider."""

from __future__ import annotations

import base64
import html
import io
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np

from ..files import FilePath, format_of, write_file
from .canvas import Figure

Scene = Callable[[Any], list[Any]]
DOTS_PER_INCH = 100
FRAME_MS, LAST_FRAME_MS = 80, 2000
CLEAR = 255  # the one place in the palette that stands for a transparent pixel


class Film:
    """Frames that `save` writes to a .gif or an .html file. In a notebook it shows as a player."""

    def __init__(self, figure: Figure, scene: Scene, times: Any, path: FilePath | None = None):
        """`scene(time)` gives the artists that move, as they are then. The rest is drawn once."""
        from matplotlib.backends.backend_agg import FigureCanvasAgg
        from PIL import Image

        figure.set_dpi(DOTS_PER_INCH)
        canvas: Any = FigureCanvasAgg(figure)
        for artist in scene(times[0]):
            artist.set_animated(True)  # which leaves it out of the background
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        frames: list[Any] = []
        for time in times:
            canvas.restore_region(background)
            for artist in scene(time):
                figure.draw_artist(artist)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        # With one palette for all the frames, what stands still does not flicker or take up room.
        sample: Any = Image.fromarray(np.vstack([frames[k] for k in (0, len(frames) // 2, -1)]))
        palette = sample.quantize(CLEAR - 100, Image.Quantize.MAXCOVERAGE)  # for lines and dots
        areas = [colour for _, colour in sorted(sample.getcolors(2**24))[-100:]]
        colours = np.append(palette.getpalette(), areas).astype(np.uint8)
        palette.putpalette(np.where(colours > 248, 255, colours).tobytes())  # white stays white
        self.frames: list[Any] = [
            x.quantize(palette=palette, dither=Image.Dither.NONE) for x in frames
        ]
        if path is not None:
            self.save(path)

    def save(self, path: FilePath) -> None:
        (first, *rest), file = self.frames, io.BytesIO()
        if format_of(path, ("gif", "html")) == "gif":
            durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
            first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        write_file(path, file.getvalue() or self._page().encode())

    def _page(self) -> str:
        """The page lays the frames over one another, so each holds only what has changed."""
        from PIL import Image

        pictures = []
        for before, frame in zip([CLEAR, *self.frames], self.frames):
            change = Image.fromarray(np.where(np.equal(frame, before), CLEAR, frame))
            change.putpalette(bytes(frame.getpalette()).ljust(3 * 256, b"\0"))
            change.save(file := io.BytesIO(), "png", transparency=CLEAR)
            pictures.append(base64.b64encode(file.getvalue()).decode())
        page = files(__package__).joinpath("film.html").read_text("utf-8")
        return page.replace("FRAMES", json.dumps(pictures)).replace("FRAME_MS", str(FRAME_MS))

    def _repr_html_(self) -> str:
        width, height = self.frames[0].size
        style = f"border: 0; width: {width}px; max-width: 100%; height: {height + 50}px"
        return f'<div><iframe style="{style}" srcdoc="{html.escape(self._page())}"></iframe></div>'
