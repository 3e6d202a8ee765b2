"""`fit`: the checks and the choices that come before the loop in `loop.py`, and what follows it."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from typing import Any

from numpy.typing import ArrayLike

from ..compiler.backends import choose_backend
from ..engine.boundary import value_of
from ..engine.modes import keeps_switches
from ..nn import Module
from ..optim import Optimizer
from ..optim.checks import non_negative, whole
from ..second_order import Solver
from ..second_order.stopping.status import Status
from .batches import Batches
from .history import History, means_stop
from .loop import train
from .loss_choice import OF_LOGITS, Loss, log_loss
from .methods import Method, make_optimizer, method_name
from .task import Task, outputs_of
from .trainers import GradientTrainer, SolverTrainer
from .trial import try_a_step
from .validation import Validator, split
from .verdict import warn_if_worse_than_a_constant

Callback = Callable[[History], Any]
DEFAULT_BATCH = 32
THREADED_PRODUCT = 2**18  # multiplications; about where OpenBLAS starts to use its threads
SGD_RATE_FOR_LABELS = 0.4  # 4 × SGD's own: cross-entropy has at most ¼ of mse's curvature


@keeps_switches
def fit(
    model: Module,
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

    >>> from microgradopt import datasets, nn
    >>> fit(nn.MLP([2, 16, 16, 2], seed=0), *datasets.moons()).score > 0.95
    True
    """
    epochs, l2 = whole("epochs", epochs, 0), non_negative("l2", l2)
    task, held_out = split(Task(model, X, y, loss, l2, sample_weight), validation, seed)
    if patience is not None and whole("patience", patience) and not held_out:
        raise ValueError("patience watches the validation loss: pass validation=0.2 or (X, y) too")
    try_a_step(task, getattr(optimizer, "parameters", []))

    optimizer = _optimizer_for(task, optimizer, lr)
    batches = Batches(len(task), _batch_size(batch_size, optimizer), replacement, seed)
    trainer = _trainer_for(task, optimizer, batches, jit, backend)
    validator = Validator(held_out, patience, trainer.backend) if held_out else None
    callbacks = [callbacks] if callable(callbacks) else list(callbacks)
    history = History(model, optimizer, task.metric)

    def run_epochs(left: int) -> list[float]:
        losses = trainer.run(1 if validator or callbacks else left)
        history.stopped = trainer.stopped or history.stopped
        return losses

    with _training(task, history, validator), _progress_bar(progress, epochs) as show:
        watchers = [validator, show, *[partial(_call_back, each) for each in callbacks]]
        train(run_epochs, epochs, list(filter(None, watchers)), history)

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
        is_cross_entropy = getattr(task.loss, "func", task.loss) in (*OF_LOGITS, log_loss)
        if lr is None and method_name(optimizer) == "sgd" and is_cross_entropy:
            lr = SGD_RATE_FOR_LABELS
        return make_optimizer(optimizer, parameters, lr)
    if set(optimizer.parameters).isdisjoint(parameters):
        raise ValueError("the optimizer holds the parameters of another model")
    if lr is not None:
        raise ValueError("lr goes with a method's name: an Optimizer has its own, in `opt.lr`")
    return optimizer


def _batch_size(wanted: int | str | None, optimizer: Optimizer) -> int | None:
    if wanted == "auto":
        return None if isinstance(optimizer, Solver) else DEFAULT_BATCH
    return None if wanted is None else whole("batch_size", wanted)


def _trainer_for(
    task: Task, optimizer: Any, batches: Batches, jit: bool | None, backend: str | None
) -> GradientTrainer | SolverTrainer:
    if jit is None:
        jit = task.is_library_code and type(optimizer).__module__.startswith("microgradopt.")
    kind = SolverTrainer if isinstance(optimizer, Solver) else GradientTrainer
    return kind(task, optimizer, batches, choose_backend(backend) if jit else None)


@contextmanager
def _training(task: Task, history: History, validator: Validator | None) -> Iterator[None]:
    """However training ends, the model is left ready to use, with its best weights."""
    model = task.model.train()
    model.columns_, model.targets_, model.threshold_ = task.columns, task.targets, task.cut
    try:
        yield
    except KeyboardInterrupt as interrupt:
        history.stopped, vars(interrupt)["history"] = Status.INTERRUPTED, history
        raise
    finally:
        if validator:
            validator.restore_best()
        model.eval()


def _call_back(callback: Callback, history: History) -> None:
    if means_stop(callback(history)):
        history.stopped = Status.CALLBACK
    if not history.model.training:  # it had a look, and left the model so
        history.model.train()


@contextmanager
def _progress_bar(wanted: bool | None, epochs: int) -> Iterator[Callback | None]:
    if wanted is None:
        wanted = sys.stderr is not None and sys.stderr.isatty() and find_spec("tqdm") is not None
    if not wanted:
        yield None
        return
    if find_spec("tqdm") is None:
        raise ImportError("the progress bar needs tqdm: pip install tqdm")
    from tqdm import tqdm

    with tqdm(total=epochs, unit="epoch") as bar:

        def show(history: History) -> None:
            bar.set_postfix_str(history.latest(), refresh=False)
            bar.update(history.epochs - bar.n)

        yield show
