"""Rules for the ufuncs of `scipy.special` that likelihoods use. SciPy computes the values.

Nothing here runs before one of those ufuncs has met a Tensor, and by then its user has imported it.
"""

import math
import sys
from functools import cache
from typing import Any

import numpy as np

from .. import ops
from ..ops import Op, Rule, pointwise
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


RULES: dict[str, list[Rule]] = {
    "gamma": [lambda g, out, x: g * out * _scipy().psi(x)],
    "gammaln": [lambda g, out, x: g * _scipy().psi(x)],
    "psi": [lambda g, out, x: g * polygamma(x, n=1)],  # digamma is another name for it
    "betaln": [
        lambda g, out, a, b: g * (_scipy().psi(a) - _scipy().psi(a + b)),
        lambda g, out, a, b: g * (_scipy().psi(b) - _scipy().psi(a + b)),
    ],
    "erf": [lambda g, out, x: g * np.exp(-x * x) * (2 / ROOT_PI)],
    "erfc": [lambda g, out, x: -g * np.exp(-x * x) * (2 / ROOT_PI)],
    "ndtr": [lambda g, out, x: g * np.exp(-x * x / 2) / ROOT_2_PI],
    "log_ndtr": [lambda g, out, x: g * hazard(x)],
    "expit": [lambda g, out, x: g * out * _scipy().expit(-x)],
    "log_expit": [lambda g, out, x: g * _scipy().expit(-x)],
    "logit": [lambda g, out, x: g / (x * (1 - x))],
    "xlogy": [
        lambda g, out, x, y: g * np.log(y),
        lambda g, out, x, y: g * x / ops.where((x == 0) & (y == 0), 1, y),  # 0·ln y is always 0
    ],
}
