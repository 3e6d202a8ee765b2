"""The autodiff engine. Its heart is `ops`, `tensor` and `backprop`; the rest can wait."""

from .activations import gelu, leaky_relu, log_softmax, logsumexp, relu, sigmoid, softmax, softplus
from .gradcheck import gradcheck
from .modes import allow_nan, no_grad
from .ops import Op
from .tensor import Tensor
from .tracing.recording import RecordingError
from .tracing.vmap import vmap
from .transforms import grad, gradients, hessian, hvp, jacobian, jvp, value_and_grad, vjp

__all__ = [
    "Op", "RecordingError", "Tensor", "allow_nan", "gelu", "grad", "gradcheck", "gradients",
    "hessian", "hvp", "jacobian", "jvp", "leaky_relu", "log_softmax", "logsumexp", "no_grad",
    "relu", "sigmoid", "softmax", "softplus", "value_and_grad", "vjp", "vmap",
]  # fmt: skip
