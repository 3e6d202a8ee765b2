"""Layers that standardise their input, and then give it a trainable scale and shift."""

import numpy as np
from numpy.typing import DTypeLike

from ..engine import ops
from ..engine.ops import Array
from ..engine.random import remember
from ..engine.tensor import Tensor
from .layers import new_parameter, restart, rows_for
from .module import Module


class LayerNorm(Module):
    """weight·(x − mean)/√(variance + ε) + bias, by the statistics of each row (Ba et al. 2016)."""

    def __init__(self, size: int, eps: float = 1e-5, *, dtype: DTypeLike = np.float64) -> None:
        if not 0 < eps < np.inf:
            raise ValueError(f"eps must be a finite number above 0, not {eps}")
        self.eps = float(eps)
        self.weight = new_parameter("weight", (size,), dtype)
        self.bias = new_parameter("bias", (size,), dtype)
        self.weight.assign(1)

    def redraw(self, rng: "np.random.Generator") -> None:
        restart(self.weight, 1)
        restart(self.bias, 0)

    def forward(self, x: Array) -> Array:
        x = rows_for(self, x, len(self.weight))
        mean, variance = self.statistics(x)
        return (x - mean) / np.sqrt(variance + self.eps) * self.weight + self.bias

    def statistics(self, x: Array) -> tuple[Array, Array]:
        return x.mean(-1, keepdims=True), x.var(-1, keepdims=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.weight)})"


class BatchNorm(LayerNorm):
    """The same, with the statistics of each column over the batch (Ioffe and Szegedy 2015).

    Training also moves running averages of them, by the share `momentum`. Evaluation uses those,
    and so does a batch of one row, which has no variance.
    """

    def __init__(
        self, size: int, eps: float = 1e-5, momentum: float = 0.1, *, dtype: DTypeLike = np.float64
    ) -> None:
        super().__init__(size, eps, dtype=dtype)
        if not 0 <= momentum <= 1:
            raise ValueError(f"momentum must be from 0 to 1, not {momentum}")
        self.momentum = float(momentum)
        self.running_mean = Tensor(np.zeros(size, dtype), name="running_mean")
        self.running_var = Tensor(np.ones(size, dtype), name="running_var")

    def redraw(self, rng: "np.random.Generator") -> None:
        super().redraw(rng)
        self.running_mean.assign(0)
        self.running_var.assign(1)

    def statistics(self, x: Array) -> tuple[Array, Array]:
        count, batch_axes = x.size // len(self.weight), tuple(range(x.ndim - 1))
        if not self.training or count < 2:
            return self.running_mean, self.running_var
        mean, variance = x.mean(batch_axes), x.var(batch_axes)
        unbiased = ops.detach(variance) * (count / (count - 1))
        for running, latest in (self.running_mean, ops.detach(mean)), (self.running_var, unbiased):
            remember(running)
            running.assign(running + self.momentum * (latest - running))
        return mean, variance
