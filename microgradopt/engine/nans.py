"""NaN: passing over a missing value, and finding the op that made any other.

The test is made once, on the results of a backward pass. All else happens only if that fails.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import ops
from .backprop import Node
from .boundary import Exits
from .modes import mode
from .ops import Array


def has_nan(x: Array) -> bool:
    x = x.value if isinstance(x, Node) else x
    if type(x) is np.ndarray:  # argmax stops at the first NaN, and makes no array of its own
        x = x.item(x.argmax()) if x.size else 0
    return bool(x != x)


def is_finite(x: Array) -> bool:
    if type(x) is not np.ndarray or not x.size:
        return bool(np.isfinite(x).all())
    # An infinity is the largest or the smallest element, and a NaN counts as both.
    return math.isfinite(x.item(x.argmax())) and math.isfinite(x.item(x.argmin()))


def stays_finite(x: Array) -> bool:
    """Is x finite, or allowed not to be? A recording tests it again at every run."""
    if not mode.check_nan:
        return True
    if isinstance(x, Exits):
        x.thread.interpreter.repeat_test(x, lambda x: ~np.isfinite(x), "a value is not finite")
        x = x.value
    return is_finite(x)


def are_equal(a: Array, b: Array) -> bool:
    """With a NaN equal to a NaN. That test is slower, so it comes second."""
    return np.array_equal(a, b) or np.array_equal(a, b, equal_nan=True)


# np.nanmean and its kin leave this mark in a graph, so a recording is ready for gaps in later data.
may_have_gaps = ops.pointwise("identity", ops.identity, lambda g, out, x: g, composite=True)


def past_missing_values(symbolic: bool, node: Any, position: int, g: Array) -> Array:
    """A rule's share, where a NaN that the loss leaves out, as np.nanmean does, adds nothing.

    Such an element has g = 0, but its rule would answer 0 × NaN. A NaN that the op itself made,
    as √−1, is no missing value, and is still reported.
    """
    out, inputs = (node, node.inputs) if symbolic else (node.value, node.saved)
    if node.op is ops.matmul:  # a NaN spoils a whole row of the product, so all of it is left out
        inputs = [ops.where(x != x, 0, x) for x in inputs]
    share = node.op.rules[position](g, out, *inputs, **node.settings)
    if not node.op.elementwise:
        return share
    was_missing = functools.reduce(operator.or_, [x != x for x in inputs])
    share = ops.where(was_missing & (out != out) & (g == 0), 0, share)
    return may_have_gaps(share) if symbolic else share  # and so is the next derivative's


def report_nan(
    outputs: list[Any], gradients: dict[Any, Array], all_gradients: dict[Any, Array]
) -> None:
    """Raise FloatingPointError, naming the op to blame for a NaN in an output or a gradient."""
    for y in filter(has_nan, outputs):
        raise FloatingPointError(f"the result is NaN: {_blame_value(y)}")
    for x, g in gradients.items():
        if has_nan(g):
            cause = _blame_gradient(x, all_gradients)
            raise FloatingPointError(f"the gradient of {x.name or 'an input'} is NaN: {cause}")


def _blame_value(y: Exits) -> str:
    node = _value_origin(y, has_nan)
    if node.op is None or node.op is ops.identity:
        return f"it was already in {node.name or 'an input'}"
    if any(map(has_nan, node.saved)):
        return f"it was already in an input of `{node.op.name}`"
    cause = f"`{node.op.name}` made it from {_describe(node.saved)}"
    first = _value_origin(node, _not_finite)  # as in ∞/∞, where the overflow is the real fault
    if first is not node and first.op and all(map(is_finite, first.saved)):
        cause += f", after `{first.op.name}` made an infinity from {_describe(first.saved)}"
    return cause


def _value_origin(node: Exits, is_bad: Callable[[Array], bool]) -> Exits:
    """Follow a bad value back through the inputs, as far as it goes."""
    while node.op is not None:
        carriers = [x for x, value in zip(node.inputs, node.saved) if is_bad(value)]
        if not carriers or not isinstance(carriers[0], Exits):
            break
        node = carriers[0]
    return node


def _blame_gradient(x: Exits, gradients: dict[Exits, Array]) -> str:
    node = _gradient_origin(x, gradients, has_nan)
    if node is None or node.op is None:
        return "infinite gradients of opposite sign were added, or the vector given held a NaN"
    cause = f"the derivative of `{node.op.name}` made it at {_describe(node.saved)}"
    first = None if is_finite(gradients[node]) else _gradient_origin(node, gradients, _not_finite)
    if first is not None and first.op:
        cause += f", after that of `{first.op.name}` was infinite at {_describe(first.saved)}"
    return f"{cause}. Keep inputs inside each op's domain, even in a branch that np.where drops"


def _gradient_origin(
    x: Exits, gradients: dict[Exits, Array], is_bad: Callable[[Array], bool]
) -> Exits | None:
    """Follow x's bad gradient towards the loss, to the node whose rule made it from a good one."""
    for node in reversed(gradients):  # oldest first, so each step of the walk lies ahead
        g, uses = gradients[node], [k for k, used in enumerate(node.inputs) if used is x]
        if any(is_bad(past_missing_values(False, node, k, g)) for k in uses):
            if not is_bad(g):
                return node
            x = node
    return None


def _not_finite(x: Array) -> bool:
    return not is_finite(x)


def _describe(values: list[Array]) -> str:
    flat = [np.ravel(value) if np.ndim(value) else np.asarray(value) for value in values]
    return " and ".join(np.array2string(v, 200, precision=4, threshold=8) for v in flat)
