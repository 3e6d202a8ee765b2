"""The optimizers by name, so that changing the method is changing one word."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .. import optim
from ..engine.tensor import Tensor

FIRST_ORDER: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "momentum": optim.Momentum,
    "nesterov": optim.Nesterov,
    "adagrad": optim.AdaGrad,
    "rmsprop": optim.RMSprop,
    "adadelta": optim.AdaDelta,
    # The classes keep the papers' rate, 0.001, which is too timid for a toy net's few steps.
    "adam": partial(optim.Adam, lr=0.01),
    "adamw": partial(optim.AdamW, lr=0.01),
}
METHODS = dict(FIRST_ORDER)


def method_name(name: str) -> str:
    """The name as `METHODS` spells it. Letter case, hyphens and underscores do not matter."""
    for known in METHODS:
        if known.replace("-", "") == str(name).lower().replace("-", "").replace("_", ""):
            return known
    raise ValueError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")


def make_optimizer(name: str, parameters: Iterable[Tensor], lr: Any = None) -> optim.Optimizer:
    return METHODS[method_name(name)](parameters, **({} if lr is None else {"lr": lr}))
