"""Step through backprop for one neuron: writes backprop.html, to open in a browser.

With --gif it also films the page to stepper.gif, which needs playwright, Pillow and Chromium.
"""

import io
import shutil
import sys
from pathlib import Path

import numpy as np

import microgradopt as mg

x = mg.Tensor(2.0, name="x")
w = mg.Tensor(-0.5, requires_grad=True, name="w")
b = mg.Tensor(1.5, requires_grad=True, name="b")

z = w * x + b
y = np.tanh(z)
error = (y - 1) ** 2
decay = 0.1 * w**2  # w is used twice, so its gradient is the sum of two shares
loss = error + decay

mg.draw(loss, "backprop.html", names=locals())
print("wrote backprop.html")

if "--gif" in sys.argv:
    from PIL import Image
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1060, "height": 540})
        page.goto(Path("backprop.html").resolve().as_uri())
        shots, milliseconds = [], []
        for _ in range(int(page.get_attribute("#slider", "max"))):
            page.keyboard.press("ArrowRight")
            shots.append(Image.open(io.BytesIO(page.screenshot())))
            milliseconds.append(1800 if page.is_visible("#callout") else 500)
    shots[0].save(
        "stepper.gif", append_images=shots[1:], duration=milliseconds, loop=0, save_all=True
    )
