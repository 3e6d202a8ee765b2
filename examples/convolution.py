"""A convolution is one Linear layer, applied to every window of an image."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import microgradopt as mg
from microgradopt import nn

STROKES = np.array(
    [
        [[0, 0, 0], [1, 1, 1], [0, 0, 0]],
        [[0, 1, 0], [0, 1, 0], [0, 1, 0]],
        [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
        [[0, 0, 1], [0, 1, 0], [1, 0, 0]],
    ]
)


def pictures(count, seed):
    """Noisy 10 × 10 images, each with one short stroke somewhere. The label is its direction."""
    rng = np.random.default_rng(seed)
    images, labels = rng.normal(0, 0.15, (count, 10, 10)), rng.integers(len(STROKES), size=count)
    for image, label, (top, left) in zip(images, labels, rng.integers(8, size=(count, 2))):
        image[top : top + 3, left : left + 3] += STROKES[label]
    return images, labels


class Convolution(nn.Module):
    """(images, height, width, inputs) → (images, height − size + 1, width − size + 1, outputs)."""

    def __init__(self, inputs, outputs, size, seed):
        self.size = size
        self.filters = nn.Linear(inputs * size * size, outputs, seed=seed)

    def forward(self, x):
        windows = sliding_window_view(x, (self.size, self.size), axis=(1, 2))
        return self.filters(windows.reshape(*windows.shape[:3], -1))


convolutional = nn.Sequential(
    lambda x: x[..., None],  # one grey channel
    Convolution(1, 8, size=3, seed=0),
    nn.ReLU(),
    Convolution(8, 8, size=2, seed=1),
    lambda x: x.max((1, 2)),  # was each feature found anywhere?
    nn.Linear(8, len(STROKES), seed=2),
)
dense = nn.Sequential(nn.Flatten(), nn.MLP([100, 64, len(STROKES)], seed=0))

# The dense net must learn each stroke anew in each place.
for name, model in [("convolutional", convolutional), ("dense", dense)]:
    mg.fit(model, *pictures(300, seed=0), epochs=20)
    weights = sum(p.size for p in model.parameters())
    accuracy = mg.evaluate(model, *pictures(1000, seed=1)).score
    print(f"{name}: {weights:,} weights, {accuracy:.0%} right on new images")
