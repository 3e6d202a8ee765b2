"""A small autodiff framework on NumPy, with first- and second-order optimizers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import datasets, nn, optim, second_order, viz
    from .compiler import jit
    from .engine import *
    from .racing.race import race
    from .training.fit import evaluate, fit
    from .training.history import History
    from .training.minimize import least_squares, minimize
    from .training.regression import linear_regression
    from .training.saving import load, save
    from .training.task import predict
    from .viz.graph import draw

__version__ = "0.2.0"

# Each name is imported when first used, so a program pays only for the rooms that it enters.
_ROOMS = ("compiler", "datasets", "engine", "estimators", "nn", "optim", "second_order", "viz")
_HOMES = {  # a name that is not listed here is the engine's
    "jit": "compiler",
    "fit": "training.fit",
    "History": "training.history",
    "minimize": "training.minimize",
    "least_squares": "training.minimize",
    "linear_regression": "training.regression",
    "race": "racing.race",
    "save": "training.saving",
    "load": "training.saving",
    "evaluate": "training.fit",
    "predict": "training.task",
    "draw": "viz.graph",
}

__all__ = [
    "History", "Op", "RecordingError", "Tensor", "allow_nan", "datasets", "draw", "evaluate", "fit",
    "gelu", "grad", "gradcheck", "gradients", "hessian", "hvp", "jacobian", "jit", "jvp",
    "leaky_relu", "least_squares", "linear_regression", "load", "log_softmax", "logsumexp",
    "minimize", "nn", "no_grad", "optim", "predict", "race", "relu", "save", "second_order",
    "sigmoid", "softmax", "softplus", "value_and_grad", "viz", "vjp", "vmap",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name in _ROOMS:
        return import_module(f".{name}", __name__)
    if name not in __all__:
        import_module(".engine.habits", __name__).no_attribute(__name__, name)
    globals()[name] = getattr(import_module(f".{_HOMES.get(name, 'engine')}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
