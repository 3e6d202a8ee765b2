"""Networks: modules, layers and losses."""

from functools import partial
from typing import TYPE_CHECKING

from ..engine import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from ..engine.habits import no_attribute
from .layers import (
    GELU,
    MLP,
    Dropout,
    Embedding,
    Flatten,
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
from .normalization import BatchNorm, LayerNorm

__all__ = [
    "GELU", "MLP", "BatchNorm", "Dropout", "Embedding", "Flatten", "LayerNorm", "LeakyReLU",
    "Linear", "Module", "ReLU", "Sequential", "Sigmoid", "Sin", "Tanh", "binary_cross_entropy",
    "cross_entropy", "gelu", "huber", "leaky_relu", "log_softmax", "logsumexp", "mae", "mse",
    "relu", "sigmoid", "softmax", "softplus",
]  # fmt: skip

if not TYPE_CHECKING:  # or an editor would take any name for good
    __getattr__ = partial(no_attribute, __name__)
