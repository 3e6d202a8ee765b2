"""An optimizer for each rule: its settings, checked, and the names of its state.

`options` are those of `FirstOrder`: weight_decay, clip_norm and clip_value.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from ..engine.ops import Array
from ..engine.tensor import Tensor
from . import rules
from .checks import fraction, non_negative, positive
from .optimizer import FirstOrder, elementwise
from .schedules import Schedule

Parameters: TypeAlias = Iterable[Tensor]
Rate: TypeAlias = float | Schedule
Updated: TypeAlias = tuple[Array, ...]


class SGD(FirstOrder):
    """x ← x − ηg"""

    def __init__(self, parameters: Parameters, lr: Rate = 0.1, **options: Any) -> None:
        super().__init__(parameters, lr, **options)

    @elementwise
    def update(self, x: Array, g: Array, *, lr: Array, t: Array) -> Updated:
        return (rules.sgd(x, g, lr),)


class Momentum(FirstOrder):
    """v ← γv + ηg;  x ← x − v"""

    state_names = ("v",)

    def __init__(
        self, parameters: Parameters, lr: Rate = 0.03, momentum: float = 0.9, **options: Any
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.momentum = fraction("momentum", momentum)

    @elementwise
    def update(self, x: Array, g: Array, v: Array, *, lr: Array, t: Array) -> Updated:
        return rules.momentum(x, g, v, lr, self.momentum)


class Nesterov(Momentum):
    """v ← γv + ηg;  x ← x − (γv + ηg)"""

    @elementwise
    def update(self, x: Array, g: Array, v: Array, *, lr: Array, t: Array) -> Updated:
        return rules.nesterov(x, g, v, lr, self.momentum)


class AdaGrad(FirstOrder):
    """s ← s + g²;  x ← x − ηg/√(s + ε). With `eps_inside_sqrt=False`, PyTorch's √s + ε."""

    state_names = ("s",)

    def __init__(
        self,
        parameters: Parameters,
        lr: Rate = 0.1,
        eps: float = 1e-8,
        eps_inside_sqrt: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.eps = non_negative("eps", eps)
        self.eps_inside_sqrt = eps_inside_sqrt

    @elementwise
    def update(self, x: Array, g: Array, s: Array, *, lr: Array, t: Array) -> Updated:
        return rules.adagrad(x, g, s, lr, self.eps, self.eps_inside_sqrt)


class RMSprop(FirstOrder):
    """s ← ρs + (1 − ρ)g²;  x ← x − ηg/√(s + ε). With `eps_inside_sqrt=False`, PyTorch's √s + ε."""

    state_names = ("s",)

    def __init__(
        self,
        parameters: Parameters,
        lr: Rate = 0.01,
        rho: float = 0.9,
        eps: float = 1e-8,
        eps_inside_sqrt: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.rho = fraction("rho", rho)
        self.eps = non_negative("eps", eps)
        self.eps_inside_sqrt = eps_inside_sqrt

    @elementwise
    def update(self, x: Array, g: Array, s: Array, *, lr: Array, t: Array) -> Updated:
        return rules.rmsprop(x, g, s, lr, self.rho, self.eps, self.eps_inside_sqrt)


class AdaDelta(FirstOrder):
    """s ← ρs + (1 − ρ)g²;  u = g·√((d + ε)/(s + ε));  x ← x − u;  d ← ρd + (1 − ρ)u²"""

    state_names = ("s", "d")

    def __init__(
        self,
        parameters: Parameters,
        rho: float = 0.9,
        eps: float = 1e-5,
        lr: Rate = 1.0,
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, **options)
        self.rho = fraction("rho", rho)
        self.eps = positive("eps", eps)  # it sets the size of the first step

    @elementwise
    def update(self, x: Array, g: Array, s: Array, d: Array, *, lr: Array, t: Array) -> Updated:
        return rules.adadelta(x, g, s, d, self.rho, self.eps, lr)


class Adam(FirstOrder):
    """x ← x − ηv̂/(√ŝ + ε), where v̂ and ŝ are unbiased running means of g and g²."""

    state_names = ("v", "s")

    def __init__(
        self,
        parameters: Parameters,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, **options)
        beta1, beta2 = betas
        self.betas = fraction("betas[0]", beta1), fraction("betas[1]", beta2)
        self.eps = non_negative("eps", eps)

    @elementwise
    def update(self, x: Array, g: Array, v: Array, s: Array, *, lr: Array, t: Array) -> Updated:
        return rules.adam(x, g, v, s, t, lr, self.betas, self.eps)


class AdamW(Adam):
    """Adam, with the decay x ← x − ηλx kept out of the running means."""

    def __init__(
        self,
        parameters: Parameters,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay=weight_decay, **options)

    def _decay(self, x: Array, g: Array) -> Array:
        return g

    @elementwise
    def update(self, x: Array, g: Array, v: Array, s: Array, *, lr: Array, t: Array) -> Updated:
        return rules.adamw(x, g, v, s, t, lr, self.betas, self.eps, self.weight_decay)
