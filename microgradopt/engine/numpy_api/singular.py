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
    """Is a slower formula needed? A recording must decide for all values: if it is cheap, yes."""
    if not (isinstance(rare_case, Exits) and isinstance(rare_case.data, Exits)):
        return bool(np.count_nonzero(value_of(rare_case)))
    if not is_cheap:
        refuse(rare_case, message)
    return is_cheap


def _last_derivative_rule(g: Array, out: Array, x: Array, at: Array, message: str) -> Array:
    refuse(at & (g != 0), message)
    return g


_last = pointwise("identity", lambda x, at, message: x, _last_derivative_rule)


def last_derivative(x: Array, at: Array, message: str) -> Array:
    """x, a derivative that is right everywhere, but whose own derivative is wrong `at` places."""
    return _last(x, np.broadcast_to(at, x.shape), message=message) if is_tracked(x) else x


# ---- A length r = ‖x‖ is a cone, whose tip at 0 takes the subgradient 0. -------------------------

AT_TIP = "this derivative of a norm, abs, hypot or std is unknown at 0: write r² as a sum"


def _length_rule(g: Array, r: Array, x: Array, direction: Array) -> Array:
    """g·x/r. Where g and r are both 0, as in the smooth r², l'Hôpital's rule says g/r = ∂g/∂r.

    That limit is multiplied by x = 0, so it matters only if this is differentiated again.
    """
    if not is_tracked(g):
        return g * direction
    smooth = (r == 0) & (ops.absolute(g) < np.finfo(g.dtype).eps ** 0.5)  # g is 0 but for rounding
    if not must_handle(smooth, g.serial - r.serial < NEARBY, AT_TIP):
        return g * direction
    lengths = [r, *(node for node in ancestors([g], r.serial - NEARBY) if node.op in LENGTHS)]
    with no_grad(), allow_nan():
        slopes = pull_back({g: smooth.astype(g.dtype)}, lengths, symbolic=True)
        for other in slopes.keys() - {r}:  # as in ‖x‖·‖y‖, which may or may not be smooth
            refuse((other == 0) & (slopes[other] != 0), AT_TIP)
    # The slope has no graph. Beside 0·g it is in one, where a third derivative can be refused.
    limit = last_derivative(ops.where(smooth, slopes.get(r, 0), 0 * g), smooth, AT_TIP)
    return g * direction + limit * x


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
