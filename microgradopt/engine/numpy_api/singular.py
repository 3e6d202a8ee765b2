"""Points where a derivative's formula breaks down. There it is mended or refused, never wrong."""

import numpy as np

from .. import ops
from ..backprop import ancestors
from ..bookkeeping import forbid
from ..boundary import Exits, is_tracked, value_of
from ..modes import allow_nan, no_grad
from ..ops import Array, Op, pointwise
from ..pullback import pull_back

NEARBY = 500  # nodes; this bounds the work that each norm can add to a recording


def refuse(condition: Array, message: str) -> None:
    """An error if the condition holds anywhere, now or in a later run of a recording."""
    forbid(condition, error=FloatingPointError, message=message)


def must_handle(rare_case: Array, is_cheap: bool, message: str) -> bool:
    """Is a slower formula needed? A recording decides for later values too: if cheap, yes."""
    is_met = bool(np.count_nonzero(value_of(rare_case)))
    if is_met or not (isinstance(rare_case, Exits) and isinstance(rare_case.data, Exits)):
        return is_met
    if not is_cheap:
        refuse(rare_case, message)
    return is_cheap


def _last_derivative_rule(g: Array, out: Array, x: Array, at: Array, message: str) -> Array:
    refuse(at & (g != 0), message)
    return g


_last = pointwise("identity", lambda x, at, message: x, _last_derivative_rule)


def last_derivative(x: Array, at: Array, message: str) -> Array:
    """x, a derivative that is right everywhere, but whose own derivative is wrong `at` places."""
    return _last(x, ops.broadcast_to(at, shape=x.shape), message=message) if is_tracked(x) else x


# ---- A length r = ‖x‖ is a cone, whose tip at 0 takes the subgradient 0. -------------------------

AT_TIP = "this derivative of a norm, abs, hypot or std is unknown at 0: write r² as a sum"


def _length_rule(g: Array, r: Array, x: Array, direction: Array) -> Array:
    """g·x/r. Near the tip g is g₀ + r·∂g/∂r, so this is the cone's g₀·x/r, plus x·∂g/∂r.

    The cone's part is taken as 0 there. The other is smooth: it is 0 too, but its derivative is
    not. It is the whole Hessian of r², and of a function whose cones cancel, such as ln cosh x
    written |x| + ln(1 + exp(−2|x|)).
    """
    if not (is_tracked(g) and is_tracked(r)):  # then no derivative by x can follow
        return g * direction
    tip, is_near = r == 0, g.serial - r.serial < NEARBY
    smooth = tip & (ops.absolute(g) < np.finfo(g.dtype).eps ** 0.5)  # g₀ is 0 but for rounding
    tip = tip if is_near else smooth
    if not must_handle(tip, is_near, AT_TIP):
        return g * direction
    lengths = [r, *(node for node in ancestors([g], r.serial - NEARBY) if node.op in LENGTHS)]
    slope = 0
    with no_grad(), allow_nan():
        for length, part in pull_back({g: tip.astype(g.dtype)}, lengths, symbolic=True).items():
            if _are_same(length, r):
                slope = slope + part
            else:  # as in ‖x‖·‖y‖, which may or may not be smooth
                refuse(smooth.any() & (length == 0) & (part != 0), AT_TIP)
    # The slope has no graph. Beside 0·g it is in one, where a third derivative can be refused.
    limit = ops.where(smooth | (tip & np.isfinite(slope)), slope, 0 * g)
    return g * direction + last_derivative(limit, smooth, AT_TIP) * x


def _are_same(a: Array, b: Array, depth: int = 8) -> bool:
    """Were they made by the same ops from the same things, as when norm(x - y) is written twice?"""
    if not (isinstance(a, Exits) and isinstance(b, Exits)):
        return type(a) is type(b) and np.array_equal(a, b)
    if a.serial == b.serial or not (depth and a.op and a.op is b.op):
        return a.serial == b.serial
    is_alike = str(a.settings) == str(b.settings) and np.array_equal(a.value, b.value)
    return is_alike and all(_are_same(x, y, depth - 1) for x, y in zip(a.inputs, b.inputs))


def _root_rule(g: Array, r: Array, squares: Array) -> Array:
    return _length_rule(g, r, 0.5, 0.5 / ops.where(r == 0, np.inf, r))


absolute = pointwise(
    "absolute", ops.absolute, lambda g, r, x: _length_rule(g, r, x, ops.sign(x)), composite=True
)
hypot = pointwise(
    "hypot",
    np.hypot,
    lambda g, r, x, y: _length_rule(g, r, x, x / ops.where(r == 0, np.inf, r)),
    lambda g, r, x, y: _length_rule(g, r, y, y / ops.where(r == 0, np.inf, r)),
)
root_of_squares: Op = pointwise("sqrt", ops.sqrt, _root_rule, composite=True)
LENGTHS = (absolute, hypot, root_of_squares)
