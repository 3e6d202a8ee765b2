"""Finding the op that made a NaN. The test is made once, on the results; the search only then."""

import math
from collections.abc import Callable

import numpy as np

from . import ops
from .modes import mode, using
from .ops import Array
from .tensor import Tensor


def has_nan(x: Array) -> bool:
    x = x.value if isinstance(x, Tensor) else x
    return math.isnan(np.vdot(x, x).real)  # one quick pass: x·x is NaN only if an element is


def is_finite(x: Array) -> bool:
    # x·x can overflow though x is finite, and only then is x looked at itself.
    return math.isfinite(np.vdot(x, x)) or bool(np.isfinite(x).all())


def check_for_nan(
    outputs: list[Tensor],
    gradients: dict[Tensor, Array],
    all_gradients: Callable[[], dict[Tensor, Array]],
) -> None:
    """Raise FloatingPointError, naming the op to blame, if an output or a gradient holds a NaN."""
    for y in outputs:
        if has_nan(y):
            raise FloatingPointError(f"the result is NaN: {_blame_value(y)}")
    for x, g in gradients.items():
        if has_nan(g):
            with using(recording=None, grad_enabled=False):
                cause = _blame_gradient(x, all_gradients())
            raise FloatingPointError(f"the gradient of {x.name or 'an input'} is NaN: {cause}")
    if mode.recording:  # later runs have other values
        for result in [*outputs, *gradients.values()]:
            ops.forbid(np.isnan(result), error=FloatingPointError, message="NaN loss or gradient")


def _blame_value(node: Tensor) -> str:
    """Follow the NaN back to the op that made it from inputs that had none."""
    while node.op is not None:
        carriers = [x for x, value in zip(node.inputs, node.saved) if has_nan(value)]
        if not carriers:
            return f"`{node.op.name}` made it from {_describe(node.saved)}"
        if not isinstance(carriers[0], Tensor):
            break
        node = carriers[0]
    where = f" of `{node.op.name}`" if node.op and node.op is not ops.identity else ""
    return f"it was already in {node.name or 'an input' + where}"


def _blame_gradient(x: Tensor, gradients: dict[Tensor, Array]) -> str:
    """Follow the NaN towards the loss, to the rule that made it from a gradient that had none."""
    for node in reversed(gradients):  # oldest first, so each step of the walk lies ahead
        if node.op is None:
            continue
        g = gradients[node]
        rules = [rule for rule, used in zip(node.op.rules, node.inputs) if used is x]
        if any(has_nan(rule(g, node.value, *node.saved, **node.settings)) for rule in rules):
            if not has_nan(g):
                return (
                    f"the derivative of `{node.op.name}` made it at {_describe(node.saved)}. "
                    "Keep that input inside the op's domain, even in a branch that np.where drops"
                )
            x = node
    return "infinite gradients of opposite sign were added, or the vector given held a NaN"


def _describe(values: list[Array]) -> str:
    return " and ".join(np.array2string(np.asarray(v), threshold=8, precision=4) for v in values)
