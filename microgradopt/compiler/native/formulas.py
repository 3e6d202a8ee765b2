"""Each elementwise op, for a whole vector of numbers at once.

The C library computes exp, log and sin for one number at a time, so those are written out here.
Each shrinks its argument to a small range by an exact identity, and sums a Taylor series there.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

from ...engine import ops
from ...engine.numpy_api import primitives
from ...engine.ops import Op
from .ir import F32, F64, I32, I64, Value

LN_2 = Fraction("0.693147180559945309417232121458176568075500134360255254")
PI = Fraction("3.141592653589793238462643383279502884197169399375105821")


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to `number`. All but the last are so short that k·piece is exact."""
    pieces = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        number -= Fraction(pieces[-1])
    return [*pieces, float(number)]


def _horner(x: Value, coefficients: list[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.times_plus(x, coefficient)
    return total


def _series(x: Value, coefficients: list[float]) -> Value:
    """c₀ + c₁x + c₂x² + ... The even and odd terms are summed apart, so that the two overlap."""
    square = x * x
    return _horner(square, coefficients[1::2]).times_plus(x, _horner(square, coefficients[::2]))


def _bits(x: Value) -> Value:
    return x.bits_as(I64 if x.dtype == F64 else I32)


def _nearest_whole(x: Value, factor: float = 1) -> tuple[Value, Value]:
    """x·factor rounded, as a float and an integer: adding a huge number drops the fraction."""
    huge = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)
    shifted = x.times_plus(factor, huge)
    return shifted - huge, _bits(shifted) - _bits(huge)


def _two_to_the(k: Value, like: Value) -> Value:
    info = np.finfo(like.dtype)
    return ((k + (info.maxexp - 1)) << info.nmant).bits_as(like.dtype)


def _exp_parts(x: Value) -> tuple[Value, Value]:
    """k and p such that eˣ = 2ᵏ(1 + p): with x = k·ln 2 + r, p is eʳ − 1 for a small r."""
    k, k_integer = _nearest_whole(x, 1 / math.log(2))
    r = x
    for piece in _pieces(LN_2, 32 if x.dtype == F64 else 12, 2):
        r = k.times_plus(-piece, r)
    terms = range(2, 14 if x.dtype == F64 else 8)
    return k_integer, (r * r).times_plus(_series(r, [1 / math.factorial(n) for n in terms]), r)


def _within_exp_range(x: Value, lowest: float | None = None) -> Value:
    """Beyond these bounds the result is 0 or ∞ anyway, and k would not fit in an exponent."""
    info = np.finfo(x.dtype)
    lowest = lowest or math.log(info.smallest_subnormal) - 1
    return x.at_least(lowest).at_most(math.log(info.max) + 0.1)


def exp(x: Value) -> Value:
    k, p = _exp_parts(_within_exp_range(x))
    half = k >> 1  # 2ᵏ in two factors, since by itself it may overflow or underflow too soon
    return (1 + p) * _two_to_the(half, x) * _two_to_the(k - half, x)


def expm1(x: Value) -> Value:
    k, p = _exp_parts(_within_exp_range(x, -40))
    half = _two_to_the(k - 1, x)
    return (abs(x) < 1e-30).select(x, 2 * half.times_plus(p, half - 0.5))


def tanh(x: Value) -> Value:
    """(e²ˣ − 1)/(e²ˣ + 1). With 2x = k·ln 2 + r, e²ˣ is 2ᵏ(E + O)/(E − O) to within rounding.

    E and O are the even and odd terms of Padé's approximant, which needs half as many as a series.
    """
    size = abs(x).at_most(20)
    k, k_integer = _nearest_whole(size, 2 / math.log(2))
    half_r, n = k.times_plus(-math.log(2) / 2, size), 6 if x.dtype == F64 else 3
    terms = [2**j * math.comb(n, j) / math.perm(2 * n, j) for j in range(n + 1)]
    square, scale = half_r * half_r, _two_to_the(k_integer, x)
    even_less_1, odd = square * _horner(square, terms[2::2]), half_r * _horner(square, terms[1::2])
    less, more = scale - 1, scale + 1
    top = less.times_plus(even_less_1, more.times_plus(odd, less))  # (2ᵏ − 1)E + (2ᵏ + 1)O
    bottom = more.times_plus(even_less_1, less.times_plus(odd, more))
    return (top / bottom).intrinsic("copysign", x)


def log(x: Value) -> Value:
    """With x = 2ᵏ(1 + f) and s = f/(2 + f), ln x = k·ln 2 + 2(s + s³/3 + s⁵/5 + ...)."""
    info = np.finfo(x.dtype)
    is_subnormal = x < float(info.smallest_normal)
    bits = _bits(is_subnormal.select(x * 2.0**info.nmant, x))
    exponent = (bits - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (exponent << info.nmant)).bits_as(x.dtype) - 1
    k = exponent.to(I32).to(x.dtype) - is_subnormal.select(x.like(info.nmant), 0)
    s = f / (2 + f)
    tail = s * s * _series(s * s, [2 / n for n in range(3, 23 if x.dtype == F64 else 11, 2)])
    result = s.times_plus(tail - f, f)  # 2s = f − sf, and f is exact
    for piece in _pieces(LN_2, 32 if x.dtype == F64 else 12, 2)[::-1]:
        result = k.times_plus(piece, result)
    outside = (x == 0).select(x.like(-math.inf), math.nan)
    return (x > 0).select((x == math.inf).select(x, result), outside)


def log1p(x: Value) -> Value:
    u = 1 + x
    lost_in_rounding = (x - (u - 1)) / u
    result = log(u) + ((u > 0) & (u < math.inf)).select(lost_in_rounding, 0)
    return (x == 0).select(x, result)


def _sine(x: Value, half_turns: float, name: str) -> Value:
    """sin(x + half_turns·π) = ±sin r, where r is what is left after taking out multiples of π."""
    wide = x.to(F64)
    k, k_integer = _nearest_whole(wide.times_plus(1 / math.pi, half_turns))
    r, multiple = wide, -k + half_turns
    for piece in _pieces(PI, 32, 3):
        r = multiple.times_plus(piece, r)
    powers = range(3, 23 if x.dtype == F64 else 15, 2)
    tail = _series(r * r, [(-1) ** (n // 2) / math.factorial(n) for n in powers])
    sine = (r * r * r).times_plus(tail, r)
    result = (_bits(sine) ^ (k_integer << 63)).bits_as(F64).to(x.dtype)  # an odd k flips the sign
    huge = abs(x) > 1e6
    return x.function.replace_if(huge.any(), result, lambda: huge.select(x.intrinsic(name), result))


def maximum(a: Value, b: Value) -> Value:
    return ((a > b) | (a != a)).select(a, b)  # a NaN on either side wins, as in NumPy


def minimum(a: Value, b: Value) -> Value:
    return ((a < b) | (a != a)).select(a, b)


def sign(x: Value) -> Value:
    return (x > 0).select(x.like(1), (x < 0).select(x.like(-1), abs(x)))


# The powers that are worth a formula of their own.
POWERS: dict[float, Callable[[Value], Value]] = {
    0: lambda x: x.like(1),
    0.5: lambda x: x.intrinsic("sqrt"),
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
    -1: lambda x: x.like(1) / x,
    -2: lambda x: POWERS[2](x.like(1) / x),
}

COMPARISONS = (ops.less, ops.less_equal, ops.greater, ops.greater_equal, ops.equal, ops.not_equal)
OPERATORS = (ops.add, ops.subtract, ops.multiply, ops.divide, ops.negative, ops.absolute)
LOGIC = (primitives.bitwise_and, primitives.bitwise_or, primitives.bitwise_xor)
COPIES = (ops.astype, ops.identity, ops.detach)

FORMULAS: dict[Op, Callable[..., Any]] = {
    **{op: op.forward for op in (*COMPARISONS, *OPERATORS, *LOGIC, primitives.right_shift)},
    **dict.fromkeys(COPIES, lambda x: x),
    ops.where: Value.select,
    primitives.invert: operator.invert,
    primitives.isnan: lambda x: x != x,
    ops.sign: sign,
    ops.maximum: maximum,
    ops.minimum: minimum,
    ops.sqrt: POWERS[0.5],
    primitives.floor: lambda x: x.intrinsic("floor") if x.dtype in (F32, F64) else x,
    ops.power: lambda x, y: x.intrinsic("pow", y),
    ops.exp: exp,
    primitives.expm1: expm1,
    ops.tanh: tanh,
    ops.log: log,
    primitives.log1p: log1p,
    ops.sin: lambda x: _sine(x, 0, "sin"),
    ops.cos: lambda x: _sine(x, 0.5, "cos"),
}
REDUCTIONS: dict[Op, Callable[[Value, Value], Value]] = {
    ops.total: operator.add,
    ops.amax: maximum,
    ops.amin: minimum,
}
# Roughly how many cycles a vector takes, where it is more than one.
SERIES = (ops.exp, primitives.expm1, ops.tanh, ops.log, primitives.log1p, ops.sin, ops.cos)
CYCLES = {FORMULAS[op]: 16 for op in SERIES} | {FORMULAS[ops.divide]: 5, FORMULAS[ops.sqrt]: 5}
