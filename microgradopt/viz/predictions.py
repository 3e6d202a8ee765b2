"""What a model has learned: its decision boundary, still or through training, or its curve."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine import no_grad
from ..files import FilePath
from . import canvas as style
from .canvas import Axes, Canvas, Figure, Target, legend, new_figure, numbers, padded, tidy
from .film import Film, curtain_over
from .learning import learning_curve
from .surface import without_dropout

MARKERS = "os^DvPX"
ROWS_AT_ONCE = 4096
FRAME_SPACING = 1.06  # a film keeps an epoch that is this many times the last one kept


class _Plane:
    """Labelled samples of two inputs, and a grid around them on which to ask the model."""

    def __init__(self, model: Any, X: Any, y: Any, points: int) -> None:
        X = model.in_fitted_order(X) if hasattr(model, "in_fitted_order") else X
        self.names = list(map(style.literal, getattr(X, "columns", ("x₁", "x₂"))))
        self.model, self.X, self.y = _, X, y = model, numbers(X), numbers(y).ravel()
        if X.shape != (len(y), 2) or not len(y) or not np.isfinite(X).all():
            raise ValueError(
                "a decision boundary needs a finite X of two columns, and a label for each row: "
                f"got shapes {X.shape} and {y.shape}"
            )
        self.xs, self.ys = (np.linspace(*padded(column, 0.1), points) for column in X.T)
        self.grid = np.stack(np.meshgrid(self.xs, self.ys), -1).reshape(-1, 2)

    def reading(self) -> tuple[np.ndarray, float]:
        """Each sample's class, and the value at which a single output is cut."""
        outputs, y, labels = _outputs(self.model, self.X), self.y, np.unique(self.y)
        if outputs.shape[1] > 1 and np.isin(y, np.arange(outputs.shape[1])).all():
            return y.astype(int), 0.0
        if outputs.shape[1] > 1:
            raise ValueError(f"the labels must be whole numbers from 0 to {outputs.shape[1] - 1}")
        if len(labels) > 2:
            raise ValueError(f"a model with one output parts two labels, but y has {len(labels)}")
        middle = labels.mean() if len(labels) == 2 else 0.5
        cut = getattr(self.model, "threshold_", None)  # left by `fit`, which knew the loss
        if cut is None:  # an output that fits the labels estimates them; any other is a logit
            cut = middle if np.mean((outputs[:, 0] - y) ** 2) < np.var(y) else 0.0
        return (y > middle).astype(int), cut

    def draw_regions(self, ax: Axes, outputs: np.ndarray, cut: float) -> list[Any]:
        """Each class's colour where it leads: white where it ties, and deeper as it grows sure."""
        from matplotlib.colors import to_rgba_array

        if outputs.shape[1] == 1:  # as two logits, scaled so that a label's own value is sure
            scale = 4 / (np.ptp(self.y) / 2 or 0.5) if cut else 1
            outputs = np.column_stack([np.zeros_like(outputs), scale * (outputs - cut)])
        logits = np.nan_to_num(outputs).reshape(len(self.ys), len(self.xs), -1)
        winner, ordered = logits.argmax(-1), np.sort(logits)
        shades = to_rgba_array(style.COLOURS)[winner % len(style.COLOURS)]
        shades[..., 3] = 0.5 * np.tanh(ordered[..., -1] / 2 - ordered[..., -2] / 2)
        extent = self.xs[0], self.xs[-1], self.ys[0], self.ys[-1]
        image = 1 - shades[..., 3:] * (1 - shades[..., :3])
        drawn: list[Any] = [ax.imshow(image, origin="lower", extent=extent, aspect="auto")]
        drawn[0].set_interpolation("bilinear")
        for k in np.unique(winner)[1:]:
            # A class's lead over the others is smooth, so its zero gives a boundary without steps.
            lead = logits[..., k] - np.delete(logits, k, -1).max(-1)
            drawn.append(ax.contour(self.xs, self.ys, lead, [0], colors="#444", linewidths=1))
        return drawn

    def draw_samples(self, ax: Axes, classes: np.ndarray) -> list[Any]:
        dots, size = [], 5.5 if len(self.X) <= 300 else 3
        for k in np.unique(classes):
            look: dict[str, Any] = {
                "c": style.COLOURS[k % len(style.COLOURS)],
                "mec": "white",
                "mew": 0.6,
            }
            look |= {"ms": size, "label": f"class {self.y[classes == k][0]:g}"}
            dots += ax.plot(*self.X[classes == k].T, MARKERS[k % len(MARKERS)], **look)
        ax.set(xlabel=self.names[0], xlim=self.xs[[0, -1]])
        ax.set(ylabel=self.names[1], ylim=self.ys[[0, -1]])
        legend(ax, dots, beside=True)
        return dots


def decision_boundary(
    model: Any, X: ArrayLike, y: ArrayLike, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples, over the regions that the model gives to each class, shaded by its confidence.

    `model` maps rows of two numbers to a logit for each class, or to one output for two labels.
    """
    plane = _Plane(model, X, y, points=240)
    (classes, cut), outputs = plane.reading(), _outputs(model, plane.grid)
    canvas = Canvas(path, ax, (5.8, 4.4))
    plane.draw_regions(canvas.ax, outputs, cut)
    plane.draw_samples(canvas.ax, classes)
    return canvas.finish()


class BoundaryFilm:
    """A film of the decision boundary through training, beside the losses.

    Give it to `fit` as a callback, or call it with the loss after each epoch of your own loop.
    It keeps every early epoch, and ever fewer later ones.
    """

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike) -> None:
        self._plane = _Plane(model, X, y, points=120)
        self._plane.reading()  # bad labels are an error now, not after the training
        self._losses: list[tuple[float, float]] = []  # in training and in validation, by epoch
        self._outputs: dict[int, np.ndarray] = {}  # on the grid, by epoch
        self._keep()

    def __call__(self, loss: Any = np.nan) -> None:
        """Count an epoch. `loss` is a number, or the History that `fit` passes."""
        validation = (getattr(loss, "val_loss", None) or [np.nan])[-1]
        self._losses.append((numbers(getattr(loss, "loss", [loss])[-1]).item(), validation))
        if len(self._losses) >= FRAME_SPACING * max(self._outputs):
            self._keep()

    def _keep(self) -> None:
        outputs = _outputs(self._plane.model, self._plane.grid)
        self._outputs[len(self._losses)] = outputs

    def render(self) -> Film:
        """The film so far. It ends with the model as it is now."""
        self._keep()
        (classes, cut), losses = self._plane.reading(), np.reshape(self._losses, (-1, 2))
        has_losses = bool(np.isfinite(losses).any())
        figure = new_figure((10 if has_losses else 5.8, 4.4))
        ax = figure.add_subplot(1, 1 + has_losses, 1)
        dots, title = self._plane.draw_samples(ax, classes), ax.set_title("epoch", animated=True)
        if has_losses:
            curves = figure.add_subplot(1, 2, 2)
            learning_curve(SimpleNamespace(loss=losses[:, 0], val_loss=losses[:, 1]), curves)
            curtain = curtain_over(curves)

        def scene(epoch: int) -> Iterator[Any]:
            title.set_text(f"epoch {epoch:,}")
            yield from self._plane.draw_regions(ax, self._outputs[epoch], cut)
            yield from [*dots, *ax.spines.values(), title]
            if has_losses:
                yield from curtain(epoch)

        return Film(figure, scene, self._outputs)

    def save(self, path: FilePath) -> None:
        """Write a .gif, or an .html page with a slider."""
        self.render().save(path)

    def _repr_html_(self) -> str:
        return self.render()._repr_html_()


def fitted_curve(
    model: Any, X: ArrayLike, y: ArrayLike, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples of one input and one output, and the model's curve. A dict compares models."""
    X, y = numbers(X), numbers(y).ravel()
    if not X.size == len(y) > 0 or X.shape[0] != len(y) or not np.isfinite(X).all():
        raise ValueError(
            "a fitted curve needs a finite X of one column, and a target for each row: "
            f"got shapes {X.shape} and {y.shape}"
        )
    xs = np.linspace(*padded(X, 0.02), 400)
    models = model if isinstance(model, Mapping) else {"model": model}
    curves = {name: _outputs(each, xs[:, None])[:, 0] for name, each in models.items()}

    canvas = Canvas(path, ax)
    ax = canvas.ax
    lines = ax.plot(X.ravel(), y, "o", color=style.GREY, ms=4, mew=0, alpha=0.8, label="data")
    for position, (name, curve) in enumerate(curves.items()):
        lines += ax.plot(xs, curve, lw=2, label=name, **style.line_style(position))
    low, high = padded(y, 0.5)  # a curve that swings far out must not flatten the data
    ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))
    tidy(ax, "x", "y")
    legend(ax, lines, beside=len(lines) > 4)
    return canvas.finish()


def _outputs(model: Any, rows: np.ndarray) -> np.ndarray:
    """A row of outputs for each row, without dropout. A model is a function, or has `predict`."""
    predict = model if callable(model) else model.predict
    with no_grad(), without_dropout(model):
        starts = range(0, len(rows), ROWS_AT_ONCE)
        parts = [numbers(predict(rows[k : k + ROWS_AT_ONCE])) for k in starts]
    return np.concatenate(parts).reshape(len(rows), -1)
