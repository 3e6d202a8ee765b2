"""`fit`: train a model on data, epoch by epoch."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np

from ..compiler.backends import choose_backend
from ..engine.ops import Array
from ..nn import Module
from ..optim import FirstOrder, Optimizer
from ..optim.checks import non_negative, whole
from ..second_order import Solver
from .batches import Batches
from .gradient_epochs import GradientEpochs
from .history import History, means_stop
from .methods import Method, make_optimizer, method_name
from .solver_epochs import SolverEpochs
from .task import Loss, Task, is_library_code
from .validation import Validator, split

Callback = Callable[[History], Any]
SECONDS_AT_ONCE = 0.05  # epochs run in bursts of about this long, unless each must be looked at
ROWS_PER_BURST = 2**16  # and the row numbers drawn for a burst stay in the processor's cache
DEFAULT_BATCH = 32
SGD_RATE_FOR_LABELS = 0.4  # 4 × SGD's own: cross-entropy has at most ¼ of mse's curvature


class Epochs(Protocol):
    stopped: str | None  # why the method can go no further, once it cannot

    def run(self, epochs: int) -> list[float]: ...


def fit(
    model: Module,
    X: Array,
    y: Array,
    loss: str | Loss | None = None,
    optimizer: Method | Optimizer = "adam",
    lr: Any = None,
    epochs: int = 100,
    batch_size: int | str | None = "auto",
    validation: float | tuple[Array, Array] | None = None,
    patience: int | None = None,
    l2: float = 0.0,
    seed: int | None = 0,
    progress: bool | None = None,
    *,
    replacement: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    jit: bool | None = None,
    backend: str | None = None,
) -> History:
    """Train `model` in place, leave it in evaluation mode, and return the History.

    loss: a name from `nn`, or a function of (prediction, target). By default, cross-entropy for
        labels and mean squared error for numbers.
    optimizer, lr: a method's name or class, or an Optimizer, and a learning rate or a schedule.
    batch_size: rows a step, or None for all of them. "auto" is 32 for a first-order rule, and all
        for a second-order method. Rows are reshuffled each epoch or, with `replacement`, drawn
        uniformly and independently.
    validation: the fraction of the rows to hold out, or a pair (X, y).
    patience: stop after this many epochs without a lower validation loss. Whether it stops early
        or not, the model ends with its best weights.
    l2: adds ½·l2·Σ weight² to the loss; biases are left out.
    seed: fixes the validation split and the batches.
    progress: show a bar. By default, only on a terminal.
    callbacks: called with the History after each epoch. One that returns True stops the run.
    jit, backend: by default a step is compiled only if all of it is this library's own code.

    >>> from microgradopt import datasets, nn
    >>> fit(nn.MLP([2, 16, 16, 2], seed=0), *datasets.moons()).score > 0.95
    True
    """
    epochs, l2 = whole("epochs", epochs, 0), non_negative("l2", l2)
    if patience is not None and whole("patience", patience) and not validation:
        raise ValueError("patience watches the validation loss: pass validation=0.2 or (X, y) too")
    task, held_out = split(Task(model, X, y, loss, l2), validation, seed)
    optimizer = _optimizer_for(task, optimizer, lr)
    if batch_size == "auto":
        batch_size = DEFAULT_BATCH if isinstance(optimizer, FirstOrder) else None
    size = None if batch_size is None else whole("batch_size", batch_size)
    batches = Batches(len(task), size, replacement, seed)

    if jit is None:
        jit = is_library_code(task, optimizer)
    backend = choose_backend(backend) if jit else None
    trainer: Epochs
    if isinstance(optimizer, Solver):
        trainer = SolverEpochs(task, optimizer, batches, backend)
    else:
        trainer = GradientEpochs(task, optimizer, batches, backend)

    history = History(model, optimizer, task.metric)
    watchers = [callbacks] if callable(callbacks) else list(callbacks)
    validator = Validator(held_out, patience, backend) if held_out else None
    one_by_one = bool(watchers or validator)
    longest_burst = 1 if one_by_one else ROWS_PER_BURST // (1 if batches.is_full else len(task))
    with _progress_bar(progress, epochs) as show, model.in_mode(training=True):
        for _ in _bursts(trainer, history, epochs, max(longest_burst, 1)):
            if validator and validator.is_out_of_patience(history):
                history.stopped = "patience"
            elif trainer.stopped:
                history.stopped = trainer.stopped
            show(history)
            answers = [callback(history) for callback in watchers]
            if any(map(means_stop, answers)):
                history.stopped = "callback"
            if history.stopped != History.stopped:
                break
    if validator:
        validator.restore_best()
    model.eval()
    history.score = float(task.measure()[1])
    return history


def _bursts(trainer: Epochs, history: History, epochs: int, longest: int) -> Iterator[None]:
    """Run the epochs into `history`, pausing after each burst."""
    burst, elapsed = 1, 0.0
    while history.epochs < epochs:
        start = time.perf_counter()
        losses = trainer.run(min(burst, epochs - history.epochs))
        each = (time.perf_counter() - start) / max(len(losses), 1)
        history.loss += losses
        history.seconds += (elapsed + each * np.arange(1, len(losses) + 1)).tolist()
        elapsed += each * len(losses)
        burst = min(longest, math.ceil(SECONDS_AT_ONCE / max(each, 1e-9)))
        yield


def _optimizer_for(task: Task, optimizer: Method | Optimizer, lr: Any) -> Any:
    model = task.model
    if not isinstance(optimizer, Optimizer):
        is_cross_entropy = task.has_library_loss and task.metric == "accuracy"
        if lr is None and method_name(optimizer) == "sgd" and is_cross_entropy:
            lr = SGD_RATE_FOR_LABELS
        return make_optimizer(optimizer, model.parameters(), lr)
    if set(optimizer.parameters).isdisjoint(model.parameters()):
        raise ValueError("the optimizer holds the parameters of another model")
    if lr is not None:
        raise ValueError("lr goes with a method's name: an Optimizer has its own, in `opt.lr`")
    return optimizer


@contextmanager
def _progress_bar(wanted: bool | None, epochs: int) -> Iterator[Callable[[History], None]]:
    if wanted is None:
        wanted = sys.stderr is not None and sys.stderr.isatty() and find_spec("tqdm") is not None
    if not wanted:
        yield lambda history: None
        return
    if find_spec("tqdm") is None:
        raise ImportError("the progress bar needs tqdm: install the extra `plot`")
    from tqdm import tqdm

    with tqdm(total=epochs, unit="epoch") as bar:

        def show(history: History) -> None:
            bar.set_postfix_str(history.latest(), refresh=False)
            bar.update(history.epochs - bar.n)

        yield show
