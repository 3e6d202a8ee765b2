"""A figure in motion: a GIF, or a page with a slider."""

import base64
import io
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from ..files import FilePath, format_of, write_file
from .canvas import Figure
from .page import Page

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
        self.frames = _in_one_palette(frames)
        if path is not None:
            self.save(path)

    def save(self, path: FilePath) -> None:
        if format_of(path, ("gif", "html")) == "html":
            return self._page().save(path)
        (first, *rest), file = self.frames, io.BytesIO()
        durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
        first.save(file, "gif", save_all=True, append_images=rest, duration=durations, loop=0)
        write_file(path, file.getvalue())

    def _page(self) -> Page:
        """The page lays the frames over one another, so each holds only what has changed."""
        from PIL import Image

        pictures = []
        for before, frame in zip([CLEAR, *self.frames], self.frames):
            change = Image.fromarray(np.where(np.equal(frame, before), CLEAR, frame))
            change.putpalette(bytes(frame.getpalette()).ljust(3 * 256, b"\0"))
            change.save(file := io.BytesIO(), "png", transparency=CLEAR)
            pictures.append(base64.b64encode(file.getvalue()).decode())
        data = json.dumps({"frames": pictures, "milliseconds": FRAME_MS})
        return Page("film", "A film", self.frames[0].height + 60, data)

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()


def _in_one_palette(frames: list[Any]) -> list[Any]:
    """With the same colours in all the frames, what stands still does not flicker or take room."""
    from PIL import Image

    sample: Any = Image.fromarray(np.vstack([frames[k] for k in (0, len(frames) // 2, -1)]))
    palette = sample.quantize(CLEAR - 100, Image.Quantize.MAXCOVERAGE)  # for lines and dots
    commonest = [colour for _, colour in sorted(sample.getcolors(2**24))[-100:]]  # for areas
    colours = np.append(palette.getpalette(), commonest).astype(np.uint8)
    palette.putpalette(np.where(colours > 248, 255, colours).tobytes())  # white stays white
    return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
