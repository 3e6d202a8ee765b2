"""The autodiff engine. Read `ops`, `tensor` and `backprop` first: the rest builds on those."""

from . import numpy_api
from .activations import (
    gelu,
    leaky_relu,
    log_softmax,
    logsumexp,
    relu,
    sigmoid,
    softmax,
    softplus,
)
from .gradcheck import gradcheck
from .modes import allow_nan, no_grad
from .ops import Array, Op
from .tensor import Tensor
from .tracing.batching import vmap
from .tracing.recording import RecordingError
from .transforms import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "Array",
    "Op",
    "RecordingError",
    "Tensor",
    "allow_nan",
    "gelu",
    "grad",
    "gradcheck",
    "gradients",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "no_grad",
    "numpy_api",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "value_and_grad",
    "vjp",
    "vmap",
]
