"""Rules for the ufuncs of `scipy.special` that likelihoods use. SciPy computes the values.

Nothing here runs before one of those ufuncs has met a Tensor, and by then its user has imported it.
"""

import math
import sys
from functools import cache
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op, Rule, pointwise
from .ufuncs import ufunc_op

ROOT_PI, ROOT_2, ROOT_2_PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)


def _scipy() -> Any:
    return sys.modules.get("scipy.special")


@cache
def op_for(ufunc: np.ufunc) -> Op | None:
    name = ufunc.__name__
    is_known = name in RULES and getattr(_scipy(), name, None) is ufunc
    return ufunc_op(ufunc, *RULES[name]) if is_known else None


polygamma: Op = pointwise(  # the nth derivative of ψ
    "polygamma",
    lambda x, n: (-1) ** (n + 1) * math.factorial(n) * _scipy().zeta(x.dtype.type(n + 1), x),
    lambda g, out, x, n: g * polygamma(x, n=n + 1),
)
hazard: Op = pointwise(  # φ(x)/Φ(x), which is 0/0 far to the left, unless it is scaled by erfcx
    "hazard",
    lambda x: 2 / ROOT_2_PI / _scipy().erfcx(-x / ROOT_2),
    lambda g, out, x: -g * out * (x + out),
)


def _betaln_slope(a: Array, b: Array) -> Array:
    return _scipy().psi(a) - _scipy().psi(a + b)


def _ratio(x: Array, y: Array) -> Array:
    """x/y, the slope of x·ln y, which is defined as 0 wherever x is."""
    return x / ops.where((x == 0) & (y == 0), 1, y)


RULES: dict[str, list[Rule]] = {
    "gamma": [lambda g, out, x: g * out * _scipy().psi(x)],
    "gammaln": [lambda g, out, x: g * _scipy().psi(x)],
    "psi": [lambda g, out, x: g * polygamma(x, n=1)],  # digamma is another name for it
    "betaln": [
        lambda g, out, a, b: g * _betaln_slope(a, b),
        lambda g, out, a, b: g * _betaln_slope(b, a),
    ],
    "beta": [
        lambda g, out, a, b: g * out * _betaln_slope(a, b),
        lambda g, out, a, b: g * out * _betaln_slope(b, a),
    ],
    "erf": [lambda g, out, x: g * np.exp(-x * x) * (2 / ROOT_PI)],
    "erfc": [lambda g, out, x: -g * np.exp(-x * x) * (2 / ROOT_PI)],
    "erfinv": [lambda g, out, x: g * np.exp(out * out) * (ROOT_PI / 2)],
    "ndtr": [lambda g, out, x: g * np.exp(-x * x / 2) / ROOT_2_PI],
    "ndtri": [lambda g, out, x: g * np.exp(out * out / 2) * ROOT_2_PI],
    "log_ndtr": [lambda g, out, x: g * hazard(x)],
    "expit": [lambda g, out, x: g * out * _scipy().expit(-x)],
    "log_expit": [lambda g, out, x: g * _scipy().expit(-x)],
    "logit": [lambda g, out, x: g / (x * (1 - x))],
    "entr": [lambda g, out, x: -g * (1 + np.log(x))],
    "xlogy": [lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _ratio(x, y)],
    "xlog1py": [lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _ratio(x, 1 + y)],
}
