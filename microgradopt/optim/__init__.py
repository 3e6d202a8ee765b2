"""First-order optimizers. The formulas are in `rules`."""

from functools import partial
from typing import TYPE_CHECKING

from ..engine.habits import no_attribute
from . import rules
from .first_order import SGD, AdaDelta, AdaGrad, Adam, AdamW, Momentum, Nesterov, RMSprop
from .optimizer import FirstOrder, Optimizer, elementwise
from .schedules import CosineDecay, ExponentialDecay, StepDecay, WarmUp

__all__ = [
    "SGD", "AdaDelta", "AdaGrad", "Adam", "AdamW", "CosineDecay", "ExponentialDecay", "FirstOrder",
    "Momentum", "Nesterov", "Optimizer", "RMSprop", "StepDecay", "WarmUp", "elementwise", "rules",
]  # fmt: skip

if not TYPE_CHECKING:  # or an editor would take any name for good
    __getattr__ = partial(no_attribute, __name__)
