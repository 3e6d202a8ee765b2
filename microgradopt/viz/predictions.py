"""What a model has learned: its decision boundary, still or through training, or its curve."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..engine.modes import using
from ..files import FilePath
from . import canvas
from .canvas import Axes, Figure, Target, axes_for, finish, legend, numbers, padded, tidy
from .colours import COLOURS, GREY, line_style
from .film import Film

MARKERS = "os^DvPX"
SIZE = 5.8, 4.6  # inches
ROWS_AT_ONCE = 4096
FRAME_SPACING = 1.06  # a film keeps an epoch that is this many times the last one kept


class _Plane:
    """Labelled samples of two inputs, and a grid around them on which to ask the model."""

    def __init__(self, model: Any, X: Any, y: Any, points: int) -> None:
        X = model.in_fitted_order(X) if hasattr(model, "in_fitted_order") else X
        self.names = list(map(canvas.literal, getattr(X, "columns", ("x₁", "x₂"))))
        self.known = list(getattr(model, "classes_", ()))  # an estimator's labels, in its order
        try:
            y = numbers(list(map(self.known.index, np.ravel(y))) if self.known else y)
        except ValueError:
            known = list(map(str, self.known)) or "numbers, so pass those that it was trained on"
            raise ValueError(f"y has labels that the model lacks: its own are {known}") from None
        X = numbers(X)
        y = y.argmax(1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel()  # rows may be one-hot
        self.model, self.X, self.y = model, X, y
        if X.shape != (len(y), 2) or not len(y) or not np.isfinite(X).all():
            raise ValueError(f"need a finite X of two columns for {len(y)} labels, not {X.shape}")
        self.xs, self.ys = (np.linspace(*padded(column, 0.1), points) for column in X.T)
        width, labels = _outputs(model, X[:2]).shape[1], np.unique(y)
        if width > 1 and not np.isin(y, np.arange(width)).all():
            raise ValueError(f"the labels must be whole numbers from 0 to {width - 1}")
        if width == 1 and len(labels) > 2:
            raise ValueError(f"a model with one output parts two labels, but y has {len(labels)}")
        # The two labels lie on either side of this. The samples may all have one of them.
        self.middle = labels.mean() if len(labels) == 2 else getattr(model, "threshold_", 0) or 0.5
        self.classes = (y if width > 1 else y > self.middle).astype(int)

    def outputs(self) -> np.ndarray:
        return _outputs(self.model, np.stack(np.meshgrid(self.xs, self.ys), -1).reshape(-1, 2))

    def cut(self) -> float:
        """Where a single output is cut. `fit` knew the loss, and leaves the answer on the model."""
        if (known := getattr(self.model, "threshold_", None)) is not None:
            return float(known)
        # Probabilities, and outputs that fit the labels, are cut midway. Others are logits.
        outputs = _outputs(self.model, self.X)[:, 0]
        fits = np.mean((outputs - self.y) ** 2) < np.var(self.y)
        return self.middle if fits or np.all((outputs >= 0) & (outputs <= 1)) else 0.0

    def draw_regions(self, ax: Axes, outputs: np.ndarray, cut: float) -> list[Any]:
        """Each class's colour where it leads: white where it ties, and deeper as it grows sure."""
        from matplotlib.colors import to_rgba_array

        if outputs.shape[1] == 1:  # as two logits, scaled so that a label's own value is sure
            scale = 4 / (np.ptp(self.y) / 2 or 0.5) if cut else 1
            outputs = np.column_stack([np.zeros_like(outputs), scale * (outputs - cut)])
        elif outputs.min() >= 0 and np.allclose(outputs.sum(1), 1):  # they are probabilities
            outputs = np.log(outputs + 1e-3)
        logits = np.nan_to_num(outputs).reshape(len(self.ys), len(self.xs), -1)
        winner, ordered = logits.argmax(-1), np.sort(logits)
        colours = to_rgba_array(COLOURS)[winner % len(COLOURS), :3]
        sure = np.tanh(ordered[..., -1:] / 2 - ordered[..., -2:-1] / 2)  # p₁ − p₂, of the top two
        image, extent = 1 - sure / 2 * (1 - colours), (*self.xs[[0, -1]], *self.ys[[0, -1]])
        drawn: list[Any] = [
            ax.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
        ]
        for k in np.unique(winner)[1:]:
            # A class's lead over the others is smooth, so its zero gives a boundary without steps.
            lead = logits[..., k] - np.delete(logits, k, -1).max(-1)
            drawn.append(ax.contour(self.xs, self.ys, lead, [0], colors="#444", linewidths=1))
        return drawn

    def draw_samples(self, ax: Axes) -> list[Any]:
        dots, size = [], 5.5 if len(self.X) <= 300 else 3
        for k in np.unique(self.classes):
            mine, colour = self.classes == k, COLOURS[k % len(COLOURS)]
            dots += ax.plot(*self.X[mine].T, MARKERS[k % len(MARKERS)], c=colour, ms=size)
            name = self.known[k] if self.known else f"{self.y[mine][0]:g}"
            dots[-1].set(label=f"class {name}", mec="white", mew=0.6)
        ax.set(xlabel=self.names[0], xlim=self.xs[[0, -1]])
        ax.set(ylabel=self.names[1], ylim=self.ys[[0, -1]])
        legend(ax, dots, beside=True)
        return dots


def decision_boundary(
    model: Any, X: ArrayLike, y: ArrayLike, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples, over the regions that the model gives to each class, shaded by its confidence.

    `model` maps rows of two numbers to a logit or a probability for each class, or to one output
    for two labels. It may also be a scikit-learn classifier.
    """
    plane, ax = _Plane(model, X, y, points=240), axes_for(path, ax, SIZE)
    plane.draw_regions(ax, plane.outputs(), plane.cut())
    plane.draw_samples(ax)
    return finish(ax, path)


class BoundaryFilm:
    """A film of the decision boundary through training. It keeps ever fewer of the later epochs.

    Give it to `fit` as a callback, or call it after each epoch of your own loop.
    """

    def __init__(self, model: Any, X: ArrayLike, y: ArrayLike) -> None:
        self._plane, self._epochs = _Plane(model, X, y, points=120), 0
        self._outputs = {0: self._plane.outputs()}  # on the grid, by epoch

    def __call__(self, history: Any = None) -> None:
        self._epochs += 1
        if self._epochs >= FRAME_SPACING * max(self._outputs):
            self._outputs[self._epochs] = self._plane.outputs()

    def save(self, path: FilePath | None = None) -> Film:
        """Write a .gif, or an .html page with a slider. It ends with the model as it is now."""
        outputs, plane = self._outputs | {self._epochs: self._plane.outputs()}, self._plane
        ax = (figure := canvas.new_figure(SIZE)).add_subplot()
        on_top, cut = [*plane.draw_samples(ax), *ax.spines.values(), ax.title], plane.cut()

        def scene(epoch: int) -> list[Any]:
            ax.title.set_text(f"epoch {epoch:,}")
            return plane.draw_regions(ax, outputs[epoch], cut) + on_top

        return Film(figure, scene, list(outputs), path)

    def _repr_html_(self) -> str:
        return self.save()._repr_html_()


def fitted_curve(
    model: Any, X: ArrayLike, y: ArrayLike, path: Target = None, *, ax: Axes | None = None
) -> Figure:
    """The samples of one input and one output, and the model's curve. A dict compares models."""
    X, y = numbers(X), numbers(y).ravel()
    if not X.size == len(y) > 0 or X.shape[0] != len(y) or not np.isfinite(X).all():
        raise ValueError(f"need a finite X of one column for {len(y)} targets, not {X.shape}")
    ax, xs = axes_for(path, ax), np.linspace(*padded(X, 0.02), 400)
    models = model if isinstance(model, Mapping) else {"model": model}
    lines = ax.plot(X.ravel(), y, "o", color=GREY, ms=4, mew=0, alpha=0.8, label="data")
    for position, (name, each) in enumerate(models.items()):
        curve = _outputs(each, xs[:, None])[:, 0]
        lines += ax.plot(xs, curve, lw=2, label=name, **line_style(position))
    low, high = padded(y, 0.5)  # a curve that swings far out must not flatten the data
    ax.set_ylim(max(low, ax.get_ylim()[0]), min(high, ax.get_ylim()[1]))
    tidy(ax, "x", "y")
    legend(ax, lines)
    return finish(ax, path)


def _outputs(model: Any, rows: np.ndarray) -> np.ndarray:
    """A row of outputs for each row, without dropout. A model is a function, or an estimator."""
    predict = model if callable(model) else getattr(model, "predict_proba", None) or model.predict
    with using(grad_enabled=False, evaluating=True):
        starts = range(0, len(rows), ROWS_AT_ONCE)
        parts = [numbers(predict(rows[k : k + ROWS_AT_ONCE])) for k in starts]
    return np.concatenate(parts).reshape(len(rows), -1)
