"""`fit` checks its arguments and runs the loop in `loop.py`. `evaluate` scores a model."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import nn
from ..engine.boundary import value_of
from ..engine.modes import keeps_switches, using
from ..optim import Optimizer
from ..optim.checks import non_negative, whole
from ..second_order import Solver
from ..second_order.stopping.status import Status
from .batches import Batches
from .history import History
from .loop import Callback, train
from .methods import Method, make_optimizer, method_name
from .scoring import CROSS_ENTROPIES, Loss, kind_of
from .task import ROWS_AT_ONCE, Task, jitted, outputs_of, split
from .trainers import GradientTrainer, SolverTrainer
from .trial import checked_graph, try_a_step
from .verdict import warn_if_worse_than_a_constant

DEFAULT_BATCH = 32
THREADED_PRODUCT = 2**18  # multiplications; about where OpenBLAS starts to use its threads
SGD_RATE_FOR_LABELS = 0.4  # 4 × SGD's own: cross-entropy has at most ¼ of mse's curvature


@keeps_switches
def fit(
    model: nn.Module,
    X: ArrayLike,
    y: ArrayLike,
    loss: str | Loss | None = None,
    optimizer: Method | Optimizer = "adam",
    lr: Any = None,
    epochs: int = 100,
    batch_size: int | str | None = "auto",
    validation: float | tuple[ArrayLike, ...] | None = None,
    patience: int | None = None,
    l2: float = 0.0,
    seed: int | None = 0,
    progress: bool | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    replacement: bool = False,
    callbacks: Callback | Sequence[Callback] = (),
    jit: bool | None = None,
    backend: str | None = None,
    warn: bool = True,
) -> History:
    """Train `model` in place, leave it in evaluation mode, and return the History.

    loss: a name from `nn`, or a function of (prediction, target). By default, it suits y.
    batch_size: None is all the rows; "auto" is 32, or all for a second-order method.
    validation: the fraction of the rows to hold out, or (X, y), or (X, y, sample_weight).
    patience: stop after this many epochs without a lower validation loss; keep the best weights.
    callbacks: called with the History after each epoch. One that returns True stops the run.
    jit: by default a step is compiled only if all of it is this library's own code.

    >>> from microgradopt import datasets
    >>> fit(nn.MLP([2, 16, 16, 2], seed=0), *datasets.moons()).score > 0.95
    True
    """
    epochs, l2 = whole("epochs", epochs, 0), non_negative("l2", l2)
    task, held_out = split(Task(model, X, y, loss, l2, sample_weight), validation, seed)
    if patience is not None and whole("patience", patience) and not held_out:
        raise ValueError("patience watches the validation loss: pass validation=0.2 or (X, y) too")
    try_a_step(task, held_out, getattr(optimizer, "parameters", []))

    optimizer = _optimizer_for(task, optimizer, lr)
    if batch_size == "auto":
        batch_size = None if isinstance(optimizer, Solver) else DEFAULT_BATCH
    size = None if batch_size is None else whole("batch_size", batch_size)
    batches = Batches(len(task), size, replacement, seed)
    trainer = _trainer_for(task, optimizer, batches, jit, backend)
    validate = held_out.measure if held_out else None
    if held_out and trainer.backend and len(held_out) <= ROWS_AT_ONCE:
        validate = jitted(held_out.measure, trainer.backend)
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    history = History(model, optimizer, task.metric)

    def run_epochs(most: int) -> list[float]:
        show_progress(history)
        losses = trainer.run(most)
        history.stopped = trainer.stopped or history.stopped
        return losses

    with _progress_bar(progress, epochs) as show_progress:
        model.columns_, model.targets_, model.threshold_ = task.columns, task.targets, task.cut
        try:
            train(history, run_epochs, epochs, validate, patience, callbacks)
        except KeyboardInterrupt as interrupt:
            history.stopped, vars(interrupt)["history"] = Status.INTERRUPTED, history
            raise
        show_progress(history)

    # A large product in NumPy would wake BLAS's threads, which spin and slow the next native run.
    is_large = len(task) * max(p.size for p in optimizer.parameters) >= THREADED_PRODUCT
    outputs = value_of(outputs_of(model, task.X, trainer.backend == "native" and is_large))
    history.score = float(task.score(outputs, task.y.value, value_of(task.sample_weight)))
    if warn and epochs:
        warn_if_worse_than_a_constant(task, outputs)
    return history


def _optimizer_for(task: Task, optimizer: Method | Optimizer, lr: Any) -> Optimizer:
    parameters = task.model.parameters()
    if not isinstance(optimizer, Optimizer):
        if lr is None and method_name(optimizer) == "sgd" and kind_of(task.loss) in CROSS_ENTROPIES:
            lr = SGD_RATE_FOR_LABELS
        return make_optimizer(optimizer, parameters, lr)
    if set(optimizer.parameters).isdisjoint(parameters):
        raise ValueError("the optimizer holds the parameters of another model")
    if lr is not None:
        raise ValueError("lr goes with a method's name: an Optimizer has its own, in `opt.lr`")
    return optimizer


def _trainer_for(
    task: Task, optimizer: Any, batches: Batches, jit: bool | None, backend: str | None
) -> GradientTrainer | SolverTrainer:
    if jit is None:
        jit = task.is_library_code and type(optimizer).__module__.startswith("microgradopt.")
    if jit:  # the compiler is slow to import, so an eager run leaves it alone
        from ..compiler.backends import choose_backend
        from .compiled import CompiledTrainer

        backend = choose_backend(backend)
        if not isinstance(optimizer, Solver):
            return CompiledTrainer(task, optimizer, batches, backend)
    if isinstance(optimizer, Solver):
        return SolverTrainer(task, optimizer, batches, backend if jit else None)
    return GradientTrainer(task, optimizer, batches)


@contextmanager
def _progress_bar(wanted: bool | None, epochs: int) -> Iterator[Callback]:
    if wanted is None:
        wanted = sys.stderr is not None and sys.stderr.isatty() and find_spec("tqdm") is not None
    if not wanted:
        yield lambda history: None
        return
    if find_spec("tqdm") is None:
        raise ImportError("the progress bar needs tqdm: pip install tqdm")
    from tqdm import tqdm

    def show(history: History) -> None:
        bar.set_postfix_str(history.latest(), refresh=False)
        bar.update(history.epochs - bar.n)

    with tqdm(total=epochs, unit="epoch") as bar:
        yield show


class Score(NamedTuple):
    loss: float
    score: float  # accuracy for a classifier, and otherwise R²


def evaluate(
    model: nn.Module,
    X: ArrayLike,
    y: ArrayLike,
    loss: str | Loss | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Score:
    """The model's loss on this data, and its accuracy or, for a regression, R²."""
    task = Task(model, X, y, loss, sample_weight=sample_weight)
    if model.threshold_ is not None and (loss is None or task.cut is None):
        task.cut = model.threshold_  # it is cut as the loss that trained it was
        if task.cut and loss is None and task.loss is nn.binary_cross_entropy:
            task.loss = nn.mse  # its outputs are no logits
        if task.cut in (0, 0.5) and np.isin(task.y.value, (-1, 0, 1)).all():
            task.metric = "accuracy"
    if not task.has_library_loss:
        with using(evaluating=True):
            checked_graph(task)
    return Score(*map(float, task.measure()))
