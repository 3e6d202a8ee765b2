"""More primitive ops, in the manner of `ops`. The compiler and `vmap` know these by name."""

import operator

import numpy as np

from ..ops import Op, exp, pointwise

expm1 = pointwise("expm1", np.expm1, lambda g, out, x: g * exp(x))
log1p = pointwise("log1p", np.log1p, lambda g, out, x: g / (1 + x))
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
argsort = Op("argsort", np.argsort)
cumsum: Op = Op(
    "cumsum", np.cumsum, lambda g, out, x, axis: np.flip(cumsum(np.flip(g, axis), axis=axis), axis)
)
solve: Op = Op(  # out = A⁻¹B, for matrices A and B
    "solve",
    np.linalg.solve,
    lambda g, out, a, b: -solve(a.mT, g) @ out.mT,
    lambda g, out, a, b: solve(a.mT, g),
)
