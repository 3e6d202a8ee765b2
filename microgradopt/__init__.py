"""A small autodiff framework on NumPy, with first- and second-order optimizers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import nn, optim
from .engine import (
    Op,
    RecordingError,
    Tensor,
    allow_nan,
    gelu,
    grad,
    gradcheck,
    gradients,
    hessian,
    hvp,
    jacobian,
    jvp,
    leaky_relu,
    log_softmax,
    logsumexp,
    no_grad,
    relu,
    sigmoid,
    softmax,
    softplus,
    value_and_grad,
    vjp,
    vmap,
)

if TYPE_CHECKING:
    from . import datasets, second_order, viz
    from .compiler import jit
    from .training.fit import fit
    from .training.history import History
    from .training.minimize import least_squares, minimize
    from .training.race import race
    from .training.regression import linear_regression
    from .training.saving import load, save
    from .training.task import evaluate, predict
    from .viz.graph import draw

__version__ = "0.1.0"

# These rooms are imported when first used, so that `import microgradopt` stays quick.
_LATER = {
    "compiler": ["jit"],
    "datasets": [],
    "second_order": [],
    "training.fit": ["fit"],
    "training.history": ["History"],
    "training.minimize": ["least_squares", "minimize"],
    "training.race": ["race"],
    "training.regression": ["linear_regression"],
    "training.saving": ["load", "save"],
    "training.task": ["evaluate", "predict"],
    "viz": [],
    "viz.graph": ["draw"],
}

__all__ = [
    "History", "Op", "RecordingError", "Tensor", "allow_nan", "datasets", "draw", "evaluate", "fit",
    "gelu", "grad", "gradcheck", "gradients", "hessian", "hvp", "jacobian", "jit", "jvp",
    "leaky_relu", "least_squares", "linear_regression", "load", "log_softmax", "logsumexp",
    "minimize", "nn", "no_grad", "optim", "predict", "race", "relu", "save", "second_order",
    "sigmoid", "softmax", "softplus", "value_and_grad", "viz", "vjp", "vmap",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for room, names in _LATER.items():
        if name == room or name in names:
            module = import_module(f".{room}", __name__)
            globals()[name] = module if name == room else getattr(module, name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
