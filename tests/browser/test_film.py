"""A film's page, used in a real browser."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import microgradopt as mg


@pytest.fixture(scope="module")
def film():
    return mg.race("bowl", methods=["sgd", "bfgs"], lr=0.4, steps=20, quiet=True).animate(frames=6)


def on_screen(page):
    png = page.evaluate("byId('screen').toDataURL()").partition(",")[2]
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"))


def wait_for_the_end(page):
    page.locator("#count", has_text="5 / 5").wait_for()
    page.locator("#play", has_text="Play").wait_for()


def test_it_plays_once_and_the_slider_then_shows_any_frame(film, visit, tmp_path):
    film.save(tmp_path / "race.html")
    wait_for_the_end(page := visit((tmp_path / "race.html").read_text("utf-8")))
    for k in (2, 0, 4, 3):
        page.locator("#slider").fill(str(k))
        np.testing.assert_array_equal(on_screen(page), film.frames[k].convert("RGB"))
    page.keyboard.press("ArrowLeft")
    np.testing.assert_array_equal(on_screen(page), film.frames[2].convert("RGB"))


def test_it_shows_whole_in_a_notebooks_frame(film, visit):
    page = visit("<meta charset=utf-8>" + film._repr_html_()).frames[1]
    wait_for_the_end(page)
    np.testing.assert_array_equal(on_screen(page), film.frames[-1].convert("RGB"))
    assert page.evaluate("document.documentElement.scrollHeight <= innerHeight")
