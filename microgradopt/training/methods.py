"""The optimizers by name, so that changing the method is changing one word."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .. import optim, second_order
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
SECOND_ORDER: dict[str, Callable[..., optim.Optimizer]] = {
    "gradient-descent": second_order.GradientDescent,
    "newton": second_order.Newton,
    "newton-cg": second_order.NewtonCG,
    "dfp": second_order.DFP,
    "bfgs": second_order.BFGS,
    "lbfgs": second_order.LBFGS,
    "ssbroyden": second_order.SSBroyden,
    "lm": second_order.LevenbergMarquardt,
}
METHODS = FIRST_ORDER | SECOND_ORDER


def method_name(name: str) -> str:
    """The name as `METHODS` spells it. Letter case, hyphens and underscores do not matter."""
    for known in METHODS:
        if known.replace("-", "") == str(name).lower().replace("-", "").replace("_", ""):
            return known
    raise ValueError(f"unknown method {name!r}: choose from {', '.join(METHODS)}")


def make_optimizer(
    name: str, parameters: Iterable[Tensor], lr: Any = None, **settings: Any
) -> optim.Optimizer:
    return METHODS[method_name(name)](parameters, **settings, **({} if lr is None else {"lr": lr}))
