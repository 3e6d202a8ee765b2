"""The optimizers by name, so that changing the method is changing one word."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from .. import optim, second_order
from ..engine.habits import advice
from ..engine.tensor import Tensor

FIRST_ORDER: dict[str, Callable[..., optim.Optimizer]] = {
    "sgd": optim.SGD,
    "momentum": optim.Momentum,
    "nesterov": optim.Nesterov,
    "adagrad": optim.AdaGrad,
    "rmsprop": optim.RMSprop,
    # These three classes keep the usual settings, which are too timid for a toy net's few steps.
    "adadelta": partial(optim.AdaDelta, eps=1e-4),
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
_BY_LETTERS = {name.replace("-", ""): name for name in METHODS}

Method = str | type[optim.Optimizer]  # a name, or a class: the user's own, perhaps


def method_name(method: Method) -> str:
    """The name as `METHODS` spells it. Letter case, hyphens and underscores do not matter."""
    if isinstance(method, type) and issubclass(method, optim.Optimizer):
        return next((name for name, kind in METHODS.items() if kind is method), method.__name__)
    if known := _BY_LETTERS.get(str(method).lower().replace("-", "").replace("_", "")):
        return known
    cure = advice(str(method)) or f": pass a class or one of {', '.join(METHODS)}"
    raise ValueError(f"unknown method {method!r}{cure}")


def is_first_order(method: Method) -> bool:
    if isinstance(method, type):
        return issubclass(method, optim.FirstOrder)
    return method_name(method) in FIRST_ORDER


def make_optimizer(
    method: Method, parameters: Iterable[Tensor], lr: Any = None, **settings: Any
) -> optim.Optimizer:
    name = method_name(method)
    make: Callable[..., optim.Optimizer] = method if isinstance(method, type) else METHODS[name]
    return make(parameters, **settings, **({} if lr is None else {"lr": lr}))
