"""Training a network on a table's examples, and scoring it beside two baselines."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from .. import nn, optim
from ..datasets.splitting import copies, hold_out
from ..datasets.tables import Examples
from ..optim.checks import whole
from ..second_order import LevenbergMarquardt
from .fit import evaluate, fit
from .history import History
from .methods import is_first_order, make_optimizer, method_name
from .predictions import Expanding
from .scoring import accuracy, r_squared
from .task import predict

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
        history, examples, scores = self.history, self.examples, self.scores
        method, tested = type(history.optimizer).__name__, len(examples.held_out)
        sizes = "-".join(str(len(p)) for p in self.model.parameters()[::2])
        summary = (
            f"trained a {sizes}-{len(examples.classes) or 1} network on {len(examples.training):,} "
            f"rows: {history.epochs} epochs of {method}, with L2 {self.l2:.3g}"
        )
        if not scores:
            return f"{summary}\nno rows were held out, so there is no score"
        metric, trivial, linear = "R²", "the mean", "ridge regression"
        if examples.classes:
            metric, trivial, linear = "accuracy", "the most common class", "logistic regression"
        return (
            f"{summary}\nheld-out {metric}: {scores['network']:.4f} on {tested:,} rows\n"
            f"  linear baseline: {scores['linear']:.4f} ({linear})\n"
            f"  trivial baseline: {scores['trivial']:.4f} ({trivial})"
        )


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
    if sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes)) > MAX_WEIGHTS:
        raise ValueError(f"the network is too large: the limit is {MAX_WEIGHTS:,} weights")
    return nn.MLP(sizes, activation, dropout, seed)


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
    # Single precision is quicker, and a first-order rule's noise is far above its rounding.
    _cast(model, np.float32 if is_first_order(optimizer) else np.float64)
    stepper = make_optimizer(optimizer, model.parameters(), lr)
    l2 = _choose_l2(examples, model, seed) if l2 is None else l2
    options: dict[str, Any] = {"epochs": epochs, "batch_size": batch_size, "l2": l2, "seed": seed}
    if curve and len(examples.held_out):
        options["validation"] = _data(examples, model, examples.held_out, stepper)[1:3]
    history = _fit(examples, model, examples.training, stepper, progress=progress, **options)
    _cast(model, np.float64)
    vars(model)["preprocessing"] = examples.preprocessing  # so that it is saved with the model
    scores = _scores(examples, model) if len(examples.held_out) else {}
    return Trained(examples, model, history, l2, scores)


def _cast(model: nn.Module, dtype: type) -> None:
    for p in model.parameters():
        p.data = p.data.astype(dtype)


def _fit(
    examples: Examples, model: nn.Module, rows: np.ndarray, optimizer: Any, **options: Any
) -> History:
    """`fit` on these rows, with this recipe's epochs, batches and schedule."""
    epochs, size = options["epochs"], options.get("batch_size", "auto")
    if isinstance(optimizer, optim.FirstOrder):
        epochs = _usual_epochs(len(rows)) if epochs is None else epochs
        if size == "auto":  # equal batches compile once, not twice: a few rows come again
            batches = math.ceil(len(rows) / np.clip(len(rows) // 250, 32, 256))
            size = math.ceil(len(rows) / batches)
            rows = np.resize(np.random.default_rng(0).permutation(rows), batches * size)
        batches = 1 if size is None else math.ceil(len(rows) / whole("the batch size", size))
        optimizer.lr = optim.CosineDecay(optimizer.lr, max(epochs * batches, 1))
    model, X, y, loss, weights = _data(examples, model, rows, optimizer)
    options |= {"epochs": SOLVER_EPOCHS if epochs is None else epochs, "batch_size": size}
    return fit(model, X, y, loss, optimizer, sample_weight=weights, jit=True, warn=False, **options)


def _data(
    examples: Examples, model: nn.Module, rows: np.ndarray, optimizer: optim.Optimizer
) -> tuple[nn.Module, np.ndarray, np.ndarray, str, np.ndarray | None]:
    """The model, X, y, loss and weights for `fit` on these rows."""
    X, y, weights, loss = examples.X[rows], examples.y[rows], examples.weights, examples.loss
    if len(examples.X) * examples.preprocessing.width > max(MAX_EXPANDED, 2 * examples.X.size):
        model = Expanding(examples.preprocessing, model)
    else:
        X = examples.preprocessing.expand(X)
    if examples.classes and isinstance(optimizer, LevenbergMarquardt):
        # It needs residuals, so it fits the probabilities to 0 and 1 by least squares.
        model, y, loss = nn.Sequential(model, nn.softmax), np.eye(len(examples.classes))[y], "mse"
    return model, X, y, loss, None if weights is None or not np.ptp(weights) else weights[rows]


def _choose_l2(examples: Examples, model: nn.Module, seed: int) -> float:
    """The penalty under which a short run on part of the training rows best fits the rest.

    No one value will do: a noisy table needs a hundred times the penalty of an exact one.
    """
    rows = examples.training
    classes = examples.y[rows] if examples.classes else None
    fitted, checked = hold_out(len(rows), 0.25, seed, classes, copies(examples.X[rows]))
    if len(rows) not in SEARCHED_ROWS or not len(checked):
        return 0.5 / max(len(rows), 100)
    # As many rows as the last run has, by repeating some, so that one compiled step serves all.
    repeated = np.resize(np.random.default_rng(0).permutation(rows[fitted]), len(rows))

    @cache
    def loss_with(i: int) -> float:
        trial, epochs = copy.deepcopy(model), _usual_epochs(len(rows), share=1 / 3)
        adam, l2 = make_optimizer("adam", trial.parameters()), PENALTIES[i] / len(fitted)
        _fit(examples, trial, repeated, adam, epochs=epochs, l2=l2, seed=seed, progress=False)
        network, X, y, loss, weights = _data(examples, trial, rows[checked], adam)
        return evaluate(network, X, y, loss, sample_weight=weights).loss

    # From the middle two, walk outwards for as long as the loss falls.
    best, step = (2, -1) if loss_with(2) < loss_with(3) else (3, 1)
    while 0 <= best + step < len(PENALTIES) and loss_with(best + step) < loss_with(best):
        best += step
    return PENALTIES[best] / len(rows)


def _usual_epochs(rows: int, share: float = 1) -> int:
    """Fewer for a large table, but enough for 300 steps: shorter runs misjudge L2."""
    return max(int(share * np.clip(120_000 // rows, 10, 50)), 300 // math.ceil(rows / 32))


def _scores(examples: Examples, model: nn.Module) -> dict[str, float]:
    X, y = examples.X[examples.held_out], examples.y[examples.held_out]
    seen = examples.y[examples.training]
    usual = np.bincount(seen, minlength=2) if examples.classes else seen.mean()
    # The linear model has a light L2, which keeps its answer finite.
    linear, (A, b) = network_for(examples, hidden=()), sample_of(examples, LINEAR_ROWS)
    fit(linear, A, b, examples.loss, "lbfgs", l2=1 / len(A), progress=False, warn=False)
    outputs = {
        "network": predict(Expanding(examples.preprocessing, model), X),
        "linear": predict(Expanding(examples.preprocessing, linear), X),
        "trivial": np.tile(usual, (len(y), 1)),
    }
    score = accuracy if examples.classes else r_squared
    return {name: float(score(answers, y)) for name, answers in outputs.items()}


def sample_of(examples: Examples, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to this many training rows as (X, y), and fewer if one-hot inputs make them very wide."""
    count = min(most, max(MAX_EXPANDED // examples.preprocessing.width, 1000))
    rows = np.sort(np.random.default_rng(0).permutation(examples.training)[:count])
    return examples.preprocessing.expand(examples.X[rows]), examples.y[rows]
