import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from microgradopt.viz.canvas import new_figure
from microgradopt.viz.film import Film

pytestmark = pytest.mark.usefixtures("in_tmp_path")


@pytest.fixture
def film():
    ax = new_figure((2, 2)).add_subplot(xlim=(0, 4), ylim=(0, 4))
    (dot,) = ax.plot(0, 0, "o", color="red", ms=20, animated=True)

    def scene(time):
        dot.set_data([time], [2])
        return [dot]

    return Film(ax.figure, scene, [1, 2, 3])


def red_spot(frame):
    red, green, _ = np.asarray(frame.convert("RGB")).T
    return np.nonzero((red > 240) & (green < 20))[0].mean()


def test_a_gif_has_the_dot_where_it_was_in_each_frame(film):
    film.save("dot.gif")
    with Image.open("dot.gif") as gif:
        spots = [red_spot(gif) for k in range(gif.n_frames) if not gif.seek(k)]
        assert gif.convert("RGB").getpixel((0, 0)) == (255, 255, 255)
    assert (
        np.diff(spots) == pytest.approx([spots[1] - spots[0]] * 2, abs=1)
        and spots[1] > spots[0] + 20
    )


def test_a_page_needs_nothing_else_and_its_layers_add_up_to_the_frames(film, tmp_path):
    film.save("dot.html")
    page = (tmp_path / "dot.html").read_text("utf-8")
    assert 'type="range"' in page and not re.search(r"https?:|href=|src=", page)
    layers = json.loads(re.search(r'\["iVBOR.*?\]', page)[0])
    shown = Image.new("RGBA", film.frames[0].size)
    for layer, frame in zip(layers, film.frames, strict=True):
        shown.alpha_composite(Image.open(io.BytesIO(base64.b64decode(layer))).convert("RGBA"))
        np.testing.assert_array_equal(shown, frame.convert("RGBA"))


def test_another_ending_is_refused(film):
    with pytest.raises(ValueError, match=r"\.gif, \.html"):
        film.save("dot.mp4")
