"""Training a network on a table's examples, and scoring it beside two baselines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from .. import nn, optim
from ..datasets.examples import Examples, split
from ..engine.ops import Array
from ..optim.checks import whole
from .fit import fit
from .history import History
from .methods import FIRST_ORDER, make_optimizer, method_name
from .saving import attach_preprocessing
from .task import predict

HIDDEN = (64, 64)
MAX_WEIGHTS = 10**7
MAX_EXPANDED = 2**23  # more one-hot inputs than this are made a batch at a time
MIN_VALIDATED = 200  # fewer training rows than this cannot spare any to choose the best epoch
LINEAR_ROWS = 20_000  # more rows would hardly change the linear baseline


@dataclass
class Trained:
    examples: Examples
    model: nn.Module  # with its `preprocessing`, ready to be saved
    history: History
    scores: dict[str, float]  # on the held-out rows, if any: "network", "linear" and "trivial"

    def __str__(self) -> str:
        history, held_out = self.history, len(self.examples.held_out)
        sizes = "-".join(str(len(p)) for p in self.model.parameters()[::2])
        lines = [
            f"trained a {sizes}-{len(self.examples.classes) or 1} network on "
            f"{len(self.examples.training):,} rows: {history.epochs} epochs of "
            f"{type(history.optimizer).__name__}"
        ]
        if history.best_epoch is not None:
            lines[0] += f", keeping the weights of epoch {history.best_epoch + 1}"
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


def network_for(
    examples: Examples,
    hidden: Sequence[int] = HIDDEN,
    activation: str = "relu",
    dropout: float = 0.0,
    seed: int = 0,
) -> nn.MLP:
    """An untrained network with an input for each feature and an output for each class."""
    sizes = [examples.preprocessing.width, *hidden, len(examples.classes) or 1]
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
    progress: bool | None = None,
) -> Trained:
    """Fit the model to the training rows. What is not given is chosen from their number.

    A first-order rate falls from `lr` to 0 along a cosine. If there are enough rows, some of them
    are set apart to choose the epoch whose weights are kept. The held-out rows choose nothing.
    """
    rows, checking = examples.training, examples.training[:0]
    if len(rows) >= MIN_VALIDATED:
        groups = examples.y[rows] if examples.classes else np.zeros(len(rows), int)
        share = min(0.1, 5000 / len(rows))
        rows, checking = (rows[part] for part in split(groups, share, seed))

    is_first_order = method_name(optimizer) in FIRST_ORDER
    if batch_size not in ("auto", None):
        whole("the batch size", batch_size)
    if batch_size == "auto":
        batch_size = int(np.clip(len(rows) // 250, 32, 256)) if is_first_order else None
    if epochs is None:
        epochs = int(np.clip(200_000 // len(rows), 10, 200)) if is_first_order else 200
    if l2 is None:
        l2 = 1 / len(rows)
    stepper = make_optimizer(optimizer, model.parameters(), lr)
    if isinstance(stepper, optim.FirstOrder):
        batches = math.ceil(len(rows) / batch_size) if isinstance(batch_size, int) else 1
        stepper.lr = optim.CosineDecay(stepper.lr, max(epochs * batches, 1))

    X, y, expand = examples.X, examples.y, examples.preprocessing.expand
    network = model
    if len(X) * examples.preprocessing.width <= max(MAX_EXPANDED, 2 * X.size):
        X = expand(X)
    else:
        network = nn.Sequential(expand, model)
    validation: dict[str, Any] = {}
    if len(checking):
        validation = {"validation": (X[checking], y[checking]), "patience": max(epochs, 1)}
    history = fit(
        network, X[rows], y[rows], loss_for(examples), stepper, None, epochs, batch_size,
        l2=l2, seed=seed, progress=progress, jit=True, **validation,
    )  # fmt: skip
    attach_preprocessing(model, examples.preprocessing)
    scores = _scores(examples, model) if len(examples.held_out) else {}
    return Trained(examples, model, history, scores)


def _scores(examples: Examples, model: nn.Module) -> dict[str, float]:
    X, y = examples.X[examples.held_out], examples.y[examples.held_out]
    seen = examples.y[examples.training]
    usual = np.bincount(seen) if examples.classes else seen.mean(keepdims=True)

    def score(outputs: Array) -> float:
        if examples.classes:
            return float(np.mean(outputs.argmax(1) == y))
        spread = np.sum((y - y.mean()) ** 2)
        return float(1 - np.sum((y - outputs[:, 0]) ** 2) / spread) if np.ptp(y) else math.nan

    def outputs(network: nn.Module) -> Array:
        return predict(nn.Sequential(examples.preprocessing.expand, network), X)

    return {
        "network": score(outputs(model)),
        "linear": score(outputs(_linear(examples))),
        "trivial": score(usual[None]),
    }


def sample_of(examples: Examples, most: int) -> tuple[Array, Array]:
    """Up to this many training rows as (X, y), and fewer if one-hot inputs make them very wide."""
    count = min(most, max(MAX_EXPANDED // examples.preprocessing.width, 1000))
    rows = np.sort(np.random.default_rng(0).permutation(examples.training)[:count])
    return examples.preprocessing.expand(examples.X[rows]), examples.y[rows]


def _linear(examples: Examples) -> nn.Module:
    """Logistic regression, or least squares, with a light L2 that keeps the answer finite."""
    X, y = sample_of(examples, LINEAR_ROWS)
    model = network_for(examples, hidden=())
    fit(model, X, y, loss_for(examples), "lbfgs", l2=1 / len(X), progress=False, jit=False)
    return model
