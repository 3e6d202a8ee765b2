"""Small made-up data sets. Each returns (X, y), with one row of X for each sample."""

import numpy as np

Data = tuple[np.ndarray, np.ndarray]


def _classes(n: int, classes: int, noise: float) -> Data:
    """Each sample's label, and its position from 0 to 1 among the samples of its class."""
    if not isinstance(classes, (int, np.integer)) or classes < 1:
        raise ValueError(f"classes must be a whole number, 1 or more, not {classes!r}")
    if not isinstance(n, (int, np.integer)) or n < classes:
        raise ValueError(f"n must be a whole number, {classes} or more, not {n!r}")
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise must be a finite number, 0 or more, not {noise}")
    labels = np.arange(n) % classes
    last = np.maximum(np.bincount(labels) - 1, 1)
    return labels, np.arange(n) // classes / last[labels]


def _scatter(points: np.ndarray, labels: np.ndarray, noise: float, seed: int | None) -> Data:
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(labels))
    return (points + rng.normal(0, noise, points.shape))[order], labels[order]


def _polar(radius: float | np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])


def xor(n: int = 4, noise: float = 0.0, seed: int | None = 0) -> Data:
    """The corners of the unit square, labelled 1 where just one coordinate is 1."""
    corner, _ = _classes(n, 4, noise)
    bits = np.column_stack([corner // 2, corner % 2])
    return bits + np.random.default_rng(seed).normal(0, noise, bits.shape), bits.sum(1) % 2


def moons(n: int = 200, noise: float = 0.1, seed: int | None = 0) -> Data:
    """Two half circles that hook into each other."""
    labels, along = _classes(n, 2, noise)
    arc = _polar(1, np.pi * along)
    return _scatter(np.where(labels[:, None] == 0, arc, [1, 0.5] - arc), labels, noise, seed)


def circles(n: int = 200, noise: float = 0.08, seed: int | None = 0) -> Data:
    """A ring of radius ½, labelled 1, inside a ring of radius 1."""
    labels, along = _classes(n, 2, noise)
    return _scatter(_polar(1 - labels / 2, 2 * np.pi * along), labels, noise, seed)


def spirals(n: int = 300, classes: int = 3, noise: float = 0.03, seed: int | None = 0) -> Data:
    """One arm for each class, winding once around the origin."""
    labels, along = _classes(n, classes, noise)
    points = _polar(0.15 + 0.85 * along, 2 * np.pi * (along + labels / classes))
    return _scatter(points, labels, noise, seed)


def curve(n: int = 200, noise: float = 0.1, seed: int | None = 0) -> Data:
    """y = sin(6x)·eˣ plus noise, for x evenly spaced from −1 to 1. X has one column."""
    _, along = _classes(n, 1, noise)
    x = 2 * along - 1
    return x[:, None], np.sin(6 * x) * np.exp(x) + np.random.default_rng(seed).normal(0, noise, n)
