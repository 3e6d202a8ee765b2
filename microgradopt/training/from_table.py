"""Training a network on a table's examples, and scoring it beside two baselines."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from .. import nn, optim
from ..datasets.splitting import hold_out
from ..datasets.tables import Examples
from ..datasets.tables.holdout import copies
from ..optim.checks import whole
from ..second_order import LevenbergMarquardt
from .fit import fit
from .history import History
from .methods import make_optimizer, method_name
from .predictions import Expanding
from .saving import attach_preprocessing
from .scores import accuracy, r_squared
from .task import evaluate, predict

HIDDEN = (64, 64)
SMALL_HIDDEN = (16,)  # for the methods that hold a matrix of weights by weights
MATRIX_METHODS = ("newton", "dfp", "bfgs", "ssbroyden", "lm")
MAX_WEIGHTS = 10**7
MAX_EXPANDED = 2**23  # more one-hot inputs than this are made a batch at a time
SOLVER_EPOCHS = 200  # of a second-order method
PENALTIES = (0.03, 0.2, 1.5, 8.0, 40.0, 200.0)  # L2 times the number of rows
SEARCHED_ROWS = range(30, 100_000)  # fewer cannot tell penalties apart, and more hardly need one
LINEAR_ROWS = 20_000  # more rows would hardly change the linear baseline


@dataclass
class Trained:
    examples: Examples
    model: nn.Module  # with its `preprocessing`, ready to be saved
    history: History
    l2: float
    scores: dict[str, float]  # on the held-out rows, if any: "network", "linear" and "trivial"

    def __str__(self) -> str:
        history, held_out = self.history, len(self.examples.held_out)
        sizes = "-".join(str(len(p)) for p in self.model.parameters()[::2])
        lines = [
            f"trained a {sizes}-{len(self.examples.classes) or 1} network on "
            f"{len(self.examples.training):,} rows: {history.epochs} epochs of "
            f"{type(history.optimizer).__name__}, with L2 {self.l2:.3g}"
        ]
        if not held_out:
            return f"{lines[0]}\nno rows were held out, so there is no score"
        if self.examples.classes:
            metric, trivial, linear = "accuracy", "the most common class", "logistic regression"
        else:
            metric, trivial, linear = "R²", "the mean", "ridge regression"
        lines += [
            f"held-out {metric}: {self.scores['network']:.4f} on {held_out:,} rows",
            f"  linear baseline: {self.scores['linear']:.4f} ({linear})",
            f"  trivial baseline: {self.scores['trivial']:.4f} ({trivial})",
        ]
        return "\n".join(lines)


def usual_hidden(optimizer: str) -> Sequence[int]:
    return SMALL_HIDDEN if method_name(optimizer) in MATRIX_METHODS else HIDDEN


def network_for(
    examples: Examples,
    hidden: Sequence[int] = HIDDEN,
    activation: str = "relu",
    dropout: float = 0.0,
    seed: int = 0,
) -> nn.MLP:
    """An untrained network with an input for each feature, and an output for each class."""
    sizes = [examples.preprocessing.width, *hidden, len(examples.classes) or examples.y[0].size]
    weights = sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))
    if weights > MAX_WEIGHTS:
        raise ValueError(
            f"the network is too large: it would have {weights:,} weights, and the limit is "
            f"{MAX_WEIGHTS:,}"
        )
    return nn.MLP(sizes, activation, dropout, seed)


def loss_for(examples: Examples) -> str:
    return "cross_entropy" if examples.classes else "mse"


def train(
    examples: Examples,
    model: nn.Module,
    *,
    optimizer: str = "adam",
    lr: float | None = None,
    epochs: int | None = None,
    batch_size: int | str | None = "auto",
    l2: float | None = None,
    seed: int = 0,
    curve: bool = False,
    progress: bool | None = None,
) -> Trained:
    """Fit the model to the training rows. Settings that are not given are chosen from those rows.

    A first-order rate falls from `lr` to 0 along a cosine. With `curve`, the history has the
    held-out rows' loss after each epoch as well. They are only watched, and choose nothing.
    """
    if batch_size not in ("auto", None):
        whole("the batch size", batch_size)
    stepper = make_optimizer(optimizer, model.parameters(), lr)
    runs = Runs(examples, seed)
    if l2 is None:
        l2 = runs.choose_l2(model)
    watched = examples.held_out if curve and len(examples.held_out) else None
    history = runs.fit(model, stepper, examples.training, l2, epochs, batch_size, watched, progress)
    attach_preprocessing(model, examples.preprocessing)
    scores = _scores(examples, model) if len(examples.held_out) else {}
    return Trained(examples, model, history, l2, scores)


class Runs:
    """Runs of `fit` on some of the examples' rows."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self.examples, self.seed = examples, seed
        X, preprocessing = examples.X, examples.preprocessing
        self._is_expanded = len(X) * preprocessing.width <= max(MAX_EXPANDED, 2 * X.size)
        self._X = preprocessing.expand(X) if self._is_expanded else X

    def _whole(self, model: nn.Module) -> nn.Module:
        return model if self._is_expanded else Expanding(self.examples.preprocessing, model)

    def _weights(self, rows: np.ndarray) -> np.ndarray | None:
        weights = self.examples.weights
        return None if weights is None or not np.ptp(weights) else weights[rows]

    def fit(
        self,
        model: nn.Module,
        optimizer: optim.Optimizer,
        rows: np.ndarray,
        l2: float,
        epochs: int | None,
        batch_size: int | str | None = "auto",
        watched: np.ndarray | None = None,
        progress: bool | None = False,
    ) -> History:
        model, X, y, loss = self._whole(model), self._X, self.examples.y, loss_for(self.examples)
        if isinstance(optimizer, optim.FirstOrder):
            epochs = _usual_epochs(len(rows)) if epochs is None else epochs
            if batch_size == "auto":
                # Equal batches need one compiled step, not two, so a few rows may come twice.
                batches = math.ceil(len(rows) / np.clip(len(rows) // 250, 32, 256))
                batch_size = math.ceil(len(rows) / batches)
                rows = np.resize(np.random.default_rng(0).permutation(rows), batches * batch_size)
            batches = math.ceil(len(rows) / int(batch_size or len(rows)))
            optimizer.lr = optim.CosineDecay(optimizer.lr, max(epochs * batches, 1))
        elif isinstance(optimizer, LevenbergMarquardt) and (classes := len(self.examples.classes)):
            # It needs residuals, so it fits the probabilities to 0 and 1 by least squares.
            model, y, loss = nn.Sequential(model, nn.softmax), np.eye(classes)[y], "mse"
            l2 = l2 / classes  # as mse is a mean over the classes too
        return fit(
            model, X[rows], y[rows], loss, optimizer,
            epochs=SOLVER_EPOCHS if epochs is None else epochs, batch_size=batch_size, l2=l2,
            validation=None if watched is None else (X[watched], y[watched]), seed=self.seed,
            progress=progress, sample_weight=self._weights(rows), jit=True, warn=False,
        )  # fmt: skip

    def choose_l2(self, model: nn.Module) -> float:
        """The penalty under which a short run on part of the training rows best fits the rest.

        No one value will do: a noisy table needs a hundred times the penalty of an exact one.
        """
        X, y, rows = self._X, self.examples.y, self.examples.training
        classes = y[rows] if self.examples.classes else None
        parts = hold_out(len(rows), 0.25, self.seed, classes, copies(self.examples.X[rows]))
        fitted, checked = (rows[part] for part in parts)
        if len(rows) not in SEARCHED_ROWS or not len(checked):
            return 0.5 / max(len(rows), 100)

        @cache
        def loss_with(i: int) -> float:
            trial, epochs = copy.deepcopy(model), _usual_epochs(len(rows)) // 2
            adam = make_optimizer("adam", trial.parameters())
            self.fit(trial, adam, fitted, PENALTIES[i] / len(fitted), epochs)
            data = X[checked], y[checked], loss_for(self.examples)
            return evaluate(self._whole(trial), *data, sample_weight=self._weights(checked)).loss

        # From the middle two, walk outwards for as long as the loss falls.
        best, step = (2, -1) if loss_with(2) < loss_with(3) else (3, 1)
        while 0 <= best + step < len(PENALTIES) and loss_with(best + step) < loss_with(best):
            best += step
        return PENALTIES[best] / len(rows)


def _usual_epochs(rows: int) -> int:
    """Fewer for a large table, and enough for about 300 steps on a small one."""
    return max(int(np.clip(200_000 // rows, 10, 70)), 300 // math.ceil(rows / 32))


def _scores(examples: Examples, model: nn.Module) -> dict[str, float]:
    X, y = examples.X[examples.held_out], examples.y[examples.held_out]
    seen = examples.y[examples.training]
    usual = np.bincount(seen, minlength=2) if examples.classes else seen.mean()
    outputs = {
        "network": predict(Expanding(examples.preprocessing, model), X),
        "linear": predict(Expanding(examples.preprocessing, _linear(examples)), X),
        "trivial": np.tile(usual, (len(y), 1)),
    }
    score = accuracy if examples.classes else r_squared
    return {name: float(score(answers, y)) for name, answers in outputs.items()}


def sample_of(examples: Examples, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to this many training rows as (X, y), and fewer if one-hot inputs make them very wide."""
    count = min(most, max(MAX_EXPANDED // examples.preprocessing.width, 1000))
    rows = np.sort(np.random.default_rng(0).permutation(examples.training)[:count])
    return examples.preprocessing.expand(examples.X[rows]), examples.y[rows]


def _linear(examples: Examples) -> nn.Module:
    """Logistic regression, or least squares, with a light L2 that keeps the answer finite."""
    X, y = sample_of(examples, LINEAR_ROWS)
    model = network_for(examples, hidden=())
    fit(model, X, y, loss_for(examples), "lbfgs", l2=1 / len(X), progress=False, warn=False)
    return model
