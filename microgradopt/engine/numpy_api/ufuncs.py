"""Functions that treat each element alone, and functions with no slope."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..boundary import is_tracked
from ..modes import no_grad
from ..nans import may_have_gaps
from ..ops import Array, Op, Rule, pointwise
from . import primitives, singular
from .arguments import Function, arraylike, cast, common_dtype, constants, floats, operand, truth

LN_2, LN_10 = math.log(2), math.log(10)


def ufunc_op(ufunc: np.ufunc, *rules: Rule) -> Op:
    return pointwise(ufunc.__name__, ufunc, *rules)


def _share(x: Array, y: Array, scale: float = 1) -> Array:
    """eˣ/(eˣ + eʸ). Two equal infinities share equally, though their difference is NaN."""
    return ops.sigmoid(scale * ops.where((x == y) & np.isinf(x), 0, x - y))


RULES: dict[np.ufunc, list[Rule]] = {
    np.exp2: [lambda g, out, x: g * out * LN_2],
    np.log2: [lambda g, out, x: g / (x * LN_2)],
    np.log10: [lambda g, out, x: g / (x * LN_10)],
    np.cbrt: [lambda g, out, x: g / (3 * out * out)],
    np.tan: [lambda g, out, x: g * (1 + out * out)],
    np.arcsin: [lambda g, out, x: g / np.sqrt((1 - x) * (1 + x))],
    np.arccos: [lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x))],
    np.arctan: [lambda g, out, x: g / (1 + x * x)],
    np.sinh: [lambda g, out, x: g * np.cosh(x)],
    np.cosh: [lambda g, out, x: g * np.sinh(x)],
    np.arcsinh: [lambda g, out, x: g / np.cosh(out)],
    np.arccosh: [lambda g, out, x: g / np.sinh(out)],
    np.arctanh: [lambda g, out, x: g / ((1 - x) * (1 + x))],
    np.arctan2: [
        lambda g, out, y, x: g * (x / np.hypot(x, y) / np.hypot(x, y)),
        lambda g, out, y, x: -g * (y / np.hypot(x, y) / np.hypot(x, y)),
    ],
    np.logaddexp: [lambda g, out, x, y: g * _share(x, y), lambda g, out, x, y: g * _share(y, x)],
    np.logaddexp2: [
        lambda g, out, x, y: g * _share(x, y, LN_2),
        lambda g, out, x, y: g * _share(y, x, LN_2),
    ],
}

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
    itself = ufunc_op(ufunc)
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
    if x is None or y is None:
        raise ValueError("np.where takes both x and y, or neither")
    return ops.where(truth(condition), operand(x), operand(y))


def select(conditions: Any, choices: Any, default: Array = 0) -> Array:
    default = cast(arraylike(default), common_dtype(*choices, default))
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


def clip(
    x: Array, a_min: Array = None, a_max: Array = None, min: Array = None, max: Array = None
) -> Array:
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise ValueError("np.clip was given the same bound twice")
    x = arraylike(x)
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if x.dtype.kind in "iu":  # a bound may be beyond the dtype's range, and then it is no bound
        low = None if type(low) is int and low < np.iinfo(x.dtype).min else low
        high = None if type(high) is int and high > np.iinfo(x.dtype).max else high
    x = cast(x, common_dtype(x, low, high))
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
    y = np.pi * floats(x)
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
    if dtype.kind not in "biuf":
        raise NotImplementedError(f"dtype {dtype}")
    return ops.astype(x if is_tracked(x) and dtype.kind == "f" else x.detach(), dtype=dtype)


OPS = [  # each is the ufunc of its name
    *(ops.add, ops.subtract, ops.multiply, ops.divide, ops.power, ops.negative, ops.sqrt, ops.sign),
    *(ops.exp, ops.log, ops.sin, ops.cos, ops.tanh, ops.maximum, ops.minimum, ops.matmul),
    *(ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal),
    *(primitives.expm1, primitives.log1p, primitives.floor, primitives.floor_divide),
    *(primitives.bitwise_and, primitives.bitwise_or, primitives.bitwise_xor, primitives.invert),
    *(primitives.right_shift, primitives.remainder, primitives.isnan),
    *(singular.absolute, singular.hypot),
]
STEPS: list[Any] = [np.round, np.around, np.rint, np.trunc, np.fix, np.angle]
TESTS: list[Any] = [np.isclose, np.signbit, np.isposinf, np.isneginf]
SUMMARIES: list[Any] = [np.allclose, np.array_equal, np.count_nonzero, np.linalg.matrix_rank]
POSITIONS: list[Any] = [np.argpartition, np.searchsorted, np.digitize, np.nanargmax, np.nanargmin]

FUNCTIONS: dict[Any, Function] = {
    **{getattr(np, op.name): op for op in OPS},
    **{ufunc: ufunc_op(ufunc, *rules) for ufunc, rules in RULES.items()},
    **{ufunc: _for_floats(ufunc, formula) for ufunc, formula in FORMULAS.items()},
    **{function: _without_slope(function, elementwise=True) for function in (*STEPS, *TESTS)},
    **{function: _without_slope(function) for function in (*SUMMARIES, *POSITIONS)},
    **{f: _of_any_length(f) for f in (np.nonzero, np.flatnonzero, np.argwhere)},
    np.logical_not: lambda x: ~truth(x),
    np.logical_and: lambda x, y: truth(x) & truth(y),
    np.logical_or: lambda x, y: truth(x) | truth(y),
    np.logical_xor: lambda x, y: truth(x) ^ truth(y),
    np.float_power: lambda x, y: cast(arraylike(x), float) ** cast(arraylike(y), float),
    np.fmax: partial(_ignoring_nan, ops.maximum),
    np.fmin: partial(_ignoring_nan, ops.minimum),
    **dict.fromkeys([np.copy, np.real, np.real_if_close], copy),
    np.imag: np.zeros_like,
    np.where: where,
    np.select: select,
    np.clip: clip,
    np.nan_to_num: nan_to_num,
    np.sinc: sinc,
    np.astype: astype,
}
