"""Networks: modules, layers and losses."""

from ..engine import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from .layers import (
    GELU,
    MLP,
    Dropout,
    LeakyReLU,
    Linear,
    ReLU,
    Sequential,
    Sigmoid,
    Sin,
    Tanh,
)
from .losses import binary_cross_entropy, cross_entropy, huber, mae, mse
from .module import Module

__all__ = [
    "GELU", "MLP", "Dropout", "LeakyReLU", "Linear", "Module", "ReLU", "Sequential", "Sigmoid",
    "Sin", "Tanh", "binary_cross_entropy", "cross_entropy", "gelu", "huber", "leaky_relu",
    "log_softmax", "logsumexp", "mae", "mse", "relu", "sigmoid", "softmax", "softplus",
]  # fmt: skip
