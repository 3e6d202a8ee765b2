"""The first-order update rules, as pure functions whose lines are their equations.

x is the weights, g their gradient, lr the learning rate η, and t counts steps from 1. Each rule
returns the new weights and then its new state, which starts at 0. Products are elementwise.
Given Tensors, a rule builds a graph, so training itself can be differentiated.
"""

import numpy as np

from ..engine.boundary import is_tracked
from ..engine.numpy_api.linalg import root
from ..engine.ops import Array


def sgd(x: Array, g: Array, lr: Array) -> Array:
    """x ← x − ηg"""
    return x - lr * g


def momentum(x: Array, g: Array, v: Array, lr: Array, gamma: float = 0.9) -> tuple[Array, Array]:
    """v ← γv + ηg;  x ← x − v.  The velocity remembers about 1/(1 − γ) steps (Polyak 1964)."""
    v = gamma * v + lr * g
    return x - v, v


def nesterov(x: Array, g: Array, v: Array, lr: Array, gamma: float = 0.9) -> tuple[Array, Array]:
    """v ← γv + ηg;  x ← x − (γv + ηg).

    This is momentum with the gradient taken ahead, at x − γv (Nesterov 1983), after a change of
    variable that keeps the weights at that point ahead.
    """
    v = gamma * v + lr * g
    return x - (gamma * v + lr * g), v


def adagrad(
    x: Array, g: Array, s: Array, lr: Array, eps: float = 1e-8, eps_inside_sqrt: bool = True
) -> tuple[Array, Array]:
    """s ← s + g²;  x ← x − ηg/√(s + ε).  Each weight has its own rate (Duchi et al. 2011)."""
    s = s + g * g
    return x - lr * g / _root(s, eps, eps_inside_sqrt), s


def rmsprop(
    x: Array,
    g: Array,
    s: Array,
    lr: Array,
    rho: float = 0.9,
    eps: float = 1e-8,
    eps_inside_sqrt: bool = True,
) -> tuple[Array, Array]:
    """s ← ρs + (1 − ρ)g²;  x ← x − ηg/√(s + ε).  AdaGrad that forgets (Tieleman, Hinton 2012)."""
    s = rho * s + (1 - rho) * (g * g)
    return x - lr * g / _root(s, eps, eps_inside_sqrt), s


def adadelta(
    x: Array, g: Array, s: Array, d: Array, rho: float = 0.9, eps: float = 1e-5, lr: Array = 1.0
) -> tuple[Array, Array, Array]:
    """RMSprop, with the size of recent steps in place of a learning rate (Zeiler 2012).

    s ← ρs + (1 − ρ)g²;  u = g·√((d + ε)/(s + ε));  x ← x − u;  d ← ρd + (1 − ρ)u².
    `lr` only scales the step, so that a schedule can apply.
    """
    s = rho * s + (1 - rho) * (g * g)
    u = g * np.sqrt((d + eps) / (s + eps))
    d = rho * d + (1 - rho) * (u * u)
    return x - lr * u, s, d


def adam(
    x: Array,
    g: Array,
    v: Array,
    s: Array,
    t: Array,
    lr: Array,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
) -> tuple[Array, Array, Array]:
    """Momentum and RMSprop together, corrected for their start at 0 (Kingma and Ba 2015).

    v ← β₁v + (1 − β₁)g;  s ← β₂s + (1 − β₂)g²;  v̂ = v/(1 − β₁ᵗ);  ŝ = s/(1 − β₂ᵗ);
    x ← x − ηv̂/(√ŝ + ε)
    """
    beta1, beta2 = betas
    v = beta1 * v + (1 - beta1) * g
    s = beta2 * s + (1 - beta2) * (g * g)
    v_hat = 1 / (1 - beta1**t) * v  # one division, and not one for each weight
    s_hat = 1 / (1 - beta2**t) * s
    return x - lr * v_hat / (_sqrt(s_hat) + eps), v, s


def adamw(
    x: Array,
    g: Array,
    v: Array,
    s: Array,
    t: Array,
    lr: Array,
    betas: tuple[float, float] = (0.9, 0.999),
    eps: float = 1e-8,
    weight_decay: float = 0.01,
) -> tuple[Array, Array, Array]:
    """x ← x − ηλx, then Adam. The decay stays out of the moments (Loshchilov and Hutter 2019)."""
    return adam(x - lr * weight_decay * x, g, v, s, t, lr, betas, eps)


def clip_by_norm(gradients: list[Array], limit: float) -> list[Array]:
    """Shrink all the gradients by one factor, if together they are longer than `limit`."""
    # Squares are summed in float64: a float32 gradient that needs clipping can overflow its own.
    length = _sqrt(sum(np.sum(np.square(g.astype(np.float64))) for g in gradients))
    factor = limit / np.maximum(length, limit)
    return [g * factor.astype(g.dtype) for g in gradients]


def _root(s: Array, eps: float, eps_inside_sqrt: bool) -> Array:
    """√(s + ε), or PyTorch's √s + ε."""
    return np.sqrt(s + eps) if eps_inside_sqrt else _sqrt(s) + eps


def _sqrt(s: Array) -> Array:
    """√s. Differentiating a rule must survive a gradient of 0, where the slope of √ is infinite."""
    return root(s) if is_tracked(s) else np.sqrt(s)
