"""More primitive ops, each beside its derivative, in the manner of `ops`."""

import operator

import numpy as np

from ..ops import Op, exp, pointwise, sigmoid, sqrt, where

expm1 = pointwise("expm1", np.expm1, lambda g, out, x: g * exp(x))
log1p = pointwise("log1p", np.log1p, lambda g, out, x: g / (1 + x))
tan = pointwise("tan", np.tan, lambda g, out, x: g * (1 + out * out))
arcsin = pointwise("arcsin", np.arcsin, lambda g, out, x: g / sqrt((1 - x) * (1 + x)))
arccos = pointwise("arccos", np.arccos, lambda g, out, x: -g / sqrt((1 - x) * (1 + x)))
arctan = pointwise("arctan", np.arctan, lambda g, out, x: g / (1 + x * x))
sinh = pointwise("sinh", np.sinh, lambda g, out, x: g * cosh(x))
cosh: Op = pointwise("cosh", np.cosh, lambda g, out, x: g * sinh(x))
arcsinh = pointwise("arcsinh", np.arcsinh, lambda g, out, x: g / cosh(out))
arccosh = pointwise("arccosh", np.arccosh, lambda g, out, x: g / sinh(out))
arctanh = pointwise("arctanh", np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))
hypot = pointwise(
    "hypot",
    np.hypot,
    lambda g, out, x, y: g * (x / where(out == 0, 1, out)),
    lambda g, out, x, y: g * (y / where(out == 0, 1, out)),
)
arctan2 = pointwise(
    "arctan2",
    np.arctan2,
    lambda g, out, y, x: g * (x / hypot(x, y) / hypot(x, y)),
    lambda g, out, y, x: -g * (y / hypot(x, y) / hypot(x, y)),
)
logaddexp = pointwise(
    "logaddexp",
    np.logaddexp,
    lambda g, out, x, y: g * sigmoid(x - y),
    lambda g, out, x, y: g * sigmoid(y - x),
)
bitwise_and = pointwise("bitwise_and", operator.and_)
bitwise_or = pointwise("bitwise_or", operator.or_)
bitwise_xor = pointwise("bitwise_xor", operator.xor)
right_shift = pointwise("right_shift", operator.rshift)
invert = pointwise("invert", np.invert)
isnan = pointwise("isnan", np.isnan)
floor = pointwise("floor", np.floor)
floor_divide = pointwise("floor_divide", operator.floordiv)
remainder = pointwise(
    "remainder", operator.mod, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y)
)
argmax = Op("argmax", np.argmax)
argmin = Op("argmin", np.argmin)
cumsum: Op = Op(
    "cumsum", np.cumsum, lambda g, out, x, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis)
)
solve: Op = Op(  # out = A⁻¹B, for matrices A and B
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: solve(a.mT, g),
)
