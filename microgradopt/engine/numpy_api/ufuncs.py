"""Functions that treat each element alone, and functions with no slope."""

import math
import sys
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..boundary import is_tracked, value_of
from ..modes import no_grad
from ..nans import may_have_gaps
from ..ops import Array, Op, Rule, pointwise
from . import primitives, singular
from .arguments import Function, arraylike, by_name, cast, constants, operand, require, truth

LN_2, LN_10 = math.log(2), math.log(10)
ROOT_PI, ROOT_2, ROOT_2_PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)


def _special() -> Any:
    """SciPy is optional. Before one of its ufuncs can meet a Tensor, its user has imported it."""
    return sys.modules.get("scipy.special")


def _share(x: Array, y: Array, scale: float = 1) -> Array:
    """eˣ/(eˣ + eʸ). Two equal infinities share equally, though their difference is NaN."""
    return ops.sigmoid(scale * ops.where((x == y) & np.isinf(x), 0, x - y))


_polygamma: Op = pointwise(  # the nth derivative of ψ
    "polygamma",
    lambda x, n: (-1) ** (n + 1) * math.factorial(n) * _special().zeta(x.dtype.type(n + 1), x),
    lambda g, out, x, n: g * _polygamma(x, n=n + 1),
)
_hazard: Op = pointwise(  # φ(x)/Φ(x), which is 0/0 far to the left, unless it is scaled by erfcx
    "hazard",
    lambda x: 2 / ROOT_2_PI / _special().erfcx(-x / ROOT_2),
    lambda g, out, x: -g * out * (x + out),
)

RULES: dict[str, list[Rule]] = {  # for the ufuncs of NumPy, and then those of scipy.special
    "exp2": [lambda g, out, x: g * out * LN_2],
    "log2": [lambda g, out, x: g / (x * LN_2)],
    "log10": [lambda g, out, x: g / (x * LN_10)],
    "cbrt": [lambda g, out, x: g / (3 * out * out)],
    "tan": [lambda g, out, x: g * (1 + out * out)],
    "arcsin": [lambda g, out, x: g / np.sqrt((1 - x) * (1 + x))],
    "arccos": [lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x))],
    "arctan": [lambda g, out, x: g / (1 + x * x)],
    "sinh": [lambda g, out, x: g * np.cosh(x)],
    "cosh": [lambda g, out, x: g * np.sinh(x)],
    "arcsinh": [lambda g, out, x: g / np.cosh(out)],
    "arccosh": [lambda g, out, x: g / np.sinh(out)],
    "arctanh": [lambda g, out, x: g / ((1 - x) * (1 + x))],
    "arctan2": [
        lambda g, out, y, x: g * (x / np.hypot(x, y) / np.hypot(x, y)),
        lambda g, out, y, x: -g * (y / np.hypot(x, y) / np.hypot(x, y)),
    ],
    "logaddexp": [lambda g, out, x, y: g * _share(x, y), lambda g, out, x, y: g * _share(y, x)],
    "logaddexp2": [
        lambda g, out, x, y: g * _share(x, y, LN_2),
        lambda g, out, x, y: g * _share(y, x, LN_2),
    ],
    "gamma": [lambda g, out, x: g * out * _special().psi(x)],
    "gammaln": [lambda g, out, x: g * _special().psi(x)],
    "psi": [lambda g, out, x: g * _polygamma(x, n=1)],  # digamma is another name for it
    "betaln": [
        lambda g, out, a, b: g * (_special().psi(a) - _special().psi(a + b)),
        lambda g, out, a, b: g * (_special().psi(b) - _special().psi(a + b)),
    ],
    "erf": [lambda g, out, x: g * np.exp(-x * x) * (2 / ROOT_PI)],
    "erfc": [lambda g, out, x: -g * np.exp(-x * x) * (2 / ROOT_PI)],
    "ndtr": [lambda g, out, x: g * np.exp(-x * x / 2) / ROOT_2_PI],
    "log_ndtr": [lambda g, out, x: g * _hazard(x)],
    "expit": [lambda g, out, x: g * out * _special().expit(-x)],
    "log_expit": [lambda g, out, x: g * _special().expit(-x)],
    "logit": [lambda g, out, x: g / (x * (1 - x))],
    "xlogy": [
        lambda g, out, x, y: g * np.log(y),
        lambda g, out, x, y: g * x / ops.where((x == 0) & (y == 0), 1, y),  # 0·ln y is always 0
    ],
}


def op_for(ufunc: Any) -> Op | None:
    """The op that has this ufunc as its forward function, if `RULES` has its derivative."""
    name = ufunc.__name__
    is_known = name in RULES and ufunc in (getattr(np, name, None), getattr(_special(), name, None))
    return pointwise(name, ufunc, *RULES[name]) if is_known else None


# For floats, these are formulas, which a compiler can fuse with their neighbours.
FORMULAS: dict[np.ufunc, Function] = {
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.fabs: singular.absolute,
    np.ceil: lambda x: -primitives.floor(-x),
    np.isfinite: lambda x: ops.absolute(x) < math.inf,
    np.isinf: lambda x: ops.absolute(x) == math.inf,
    **dict.fromkeys([np.positive, np.conjugate], lambda x: copy(x)),
    **dict.fromkeys([np.degrees, np.rad2deg], lambda x: x * (180 / math.pi)),
    **dict.fromkeys([np.radians, np.deg2rad], lambda x: x * (math.pi / 180)),
}


def _for_floats(ufunc: np.ufunc, formula: Function) -> Function:
    """Whole numbers have no derivative, so for them the ufunc itself will do."""
    itself = pointwise(ufunc.__name__, ufunc)
    return lambda x: formula(x) if x.dtype.kind == "f" else itself(x)


def _without_slope(function: Function, elementwise: bool = False) -> Function:
    """It answers with truth values, positions or steps, so there is no gradient to lose."""
    name = function.__name__
    op = Op(name, lambda *xs, **kw: np.asarray(function(*xs, **kw)), elementwise=elementwise)
    return lambda *xs, **options: op(*map(operand, xs), **constants(options, f"np.{name}")).data


def _of_any_length(function: Function) -> Function:
    """The same, but the shape of the answer depends on the values, so it cannot be recorded."""
    return no_grad()(lambda x: function(constants(x, f"np.{function.__name__}")))


def _ignoring_nan(extreme: Op, x: Array, y: Array) -> Array:
    x, y = operand(x), operand(y)
    return ops.where(x != x, y, ops.where(y != y, x, extreme(x, y)))


def where(condition: Array, x: Array = None, y: Array = None) -> Array:
    if x is None and y is None:
        return _of_any_length(np.where)(condition)
    require(x is not None and y is not None, "only one of x and y")
    return ops.where(truth(condition), operand(x), operand(y))


def select(conditions: Any, choices: Any, default: Array = 0) -> Array:
    # NumPy promotes them all at once. Two at a time can give another dtype.
    default = cast(arraylike(default), np.result_type(*map(operand, [*choices, default])))
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def clip(
    x: Array, /, a_min: Array = None, a_max: Array = None, min: Array = None, max: Array = None
) -> Array:
    require((a_min is None or min is None) and (a_max is None or max is None), "a bound twice")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a bound may be beyond the dtype's range, and then it is no bound
        low = None if type(low) is int and low < np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(x.dtype).max else high
    x = cast(x, np.result_type(*[value_of(operand(y)) for y in (x, low, high) if y is not None]))
    if low is not None:
        x = where((x <= operand(low)) | np.isnan(operand(low)), low, x)
    if high is not None:
        x = where((x >= operand(high)) | np.isnan(operand(high)), high, x)
    return x


def nan_to_num(x: Array, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    if x.dtype.kind != "f":
        return copy(x)
    largest = np.finfo(x.dtype).max
    stand_ins = [nan, largest if posinf is None else posinf, -largest if neginf is None else neginf]
    return cast(select([x != x, x == np.inf, x == -np.inf], stand_ins, may_have_gaps(x)), x.dtype)


def sinc(x: Array) -> Array:
    """sin(πx)/πx. Near 0 the derivatives of that quotient cancel, so its series takes over."""
    y = np.pi * x
    is_small = ops.absolute(y) < 0.125
    small, large = ops.where(is_small, y, 0), ops.where(is_small, 1, y)
    series, square = 1, small * small
    for k in range(10, 0, -2):
        series = 1 - series * square / (k * (k + 1))
    return ops.where(is_small, series, np.sin(large) / large)


def copy(x: Array) -> Array:
    """A graph's nodes are never written to, so within one a copy need not move any numbers."""
    return ops.identity(x) if is_tracked(x) else ops.detach(x)


def astype(x: Array, dtype: Any, copy: bool = True) -> Array:
    """`copy` makes no difference, since a Tensor's values are never shared with another's."""
    dtype = np.dtype(dtype)
    require(dtype.kind in "biuf", "a dtype that is not real")
    return ops.astype(x if is_tracked(x) and dtype.kind == "f" else x.detach(), dtype=dtype)


OPS = [op for op in (vars(ops) | vars(primitives)).values() if isinstance(op, Op)]
STEPS: list[Any] = [np.round, np.around, np.rint, np.trunc, np.fix, np.angle]
TESTS: list[Any] = [np.isclose, np.signbit, np.isposinf, np.isneginf]
SUMMARIES: list[Any] = [np.allclose, np.array_equal, np.count_nonzero, np.linalg.matrix_rank]
POSITIONS: list[Any] = [np.argpartition, np.searchsorted, np.digitize, np.nanargmax, np.nanargmin]

FUNCTIONS: dict[Any, Any] = {
    **{getattr(np, op.name): op for op in OPS if isinstance(getattr(np, op.name, None), np.ufunc)},
    **{getattr(np, name): op_for(getattr(np, name)) for name in RULES if hasattr(np, name)},
    **{np.absolute: singular.absolute, np.hypot: singular.hypot},
    **{ufunc: _for_floats(ufunc, formula) for ufunc, formula in FORMULAS.items()},
    **{function: _without_slope(function, elementwise=True) for function in (*STEPS, *TESTS)},
    **{function: _without_slope(function) for function in (*SUMMARIES, *POSITIONS)},
    **{f: _of_any_length(f) for f in (np.nonzero, np.flatnonzero, np.argwhere)},
    np.logical_not: lambda x: ~truth(x),
    np.logical_and: lambda x, y: truth(x) & truth(y),
    np.logical_or: lambda x, y: truth(x) | truth(y),
    np.logical_xor: lambda x, y: truth(x) ^ truth(y),
    np.float_power: lambda x, y: cast(arraylike(x), float) ** cast(arraylike(y), float),
    **{np.fmax: partial(_ignoring_nan, ops.maximum), np.fmin: partial(_ignoring_nan, ops.minimum)},
    **dict.fromkeys([np.copy, np.real, np.real_if_close], copy),
    np.imag: np.zeros_like,
    **by_name(np, where, select, clip, nan_to_num, sinc, astype),
}
