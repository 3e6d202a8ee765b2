"""Functions that treat each element alone."""

import math
from functools import partial
from typing import Any

import numpy as np

from .. import ops
from ..boundary import is_tracked
from ..modes import no_grad
from ..ops import Array, Op
from . import primitives
from .dispatch import NUMPY_FUNCTIONS, arraylike, implements, on_constants

# An op that has the name of one of NumPy's ufuncs is that ufunc.
for op in (vars(ops) | vars(primitives)).values():
    if isinstance(op, Op) and isinstance(getattr(np, op.name, None), np.ufunc):
        NUMPY_FUNCTIONS[getattr(np, op.name)] = op

NUMPY_FUNCTIONS.update(
    {
        np.fabs: ops.absolute,
        np.square: lambda x: x * x,
        np.reciprocal: lambda x: 1 / x,
        np.exp2: lambda x: 2.0**x,
        np.log2: lambda x: ops.log(x) / math.log(2),
        np.log10: lambda x: ops.log(x) / math.log(10),
        np.ceil: lambda x: -primitives.floor(-x),
        np.isfinite: lambda x: abs(x) < math.inf,
        np.isinf: lambda x: abs(x) == math.inf,
        np.logical_not: lambda x: x == 0,
        np.logical_and: lambda x, y: truth(x) & truth(y),
        np.logical_or: lambda x, y: truth(x) | truth(y),
        np.logical_xor: lambda x, y: truth(x) ^ truth(y),
    }
)


def _flat(function: Any, *args: Any, **kwargs: Any) -> Any:
    with no_grad():
        return on_constants(function)(*args, **kwargs)


# These answer with truth values, positions or steps, so there is no gradient to lose.
for function in (
    *(np.allclose, np.isclose, np.array_equal, np.count_nonzero, np.iscomplexobj),
    *(np.argsort, np.argwhere, np.nonzero, np.flatnonzero, np.searchsorted),
    *(np.round, np.around, np.rint, np.trunc),
):
    NUMPY_FUNCTIONS[function] = partial(_flat, function)


def truth(x: Array) -> Array:
    x = arraylike(x)
    return x if x.dtype == bool else x != 0


@implements(np.where)
def where(condition: Array, *choices: Array) -> Array:
    if not choices:
        return np.nonzero(condition.known_value("np.where with one argument"))
    return ops.where(truth(condition), *choices)


@implements(np.clip)
def clip(
    x: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is not None:
        x = ops.where((x <= low) | np.isnan(low), low, x)
    if high is not None:
        x = ops.where((x >= high) | np.isnan(high), high, x)
    return x


@implements(np.polyval)
def polyval(p: Array, x: Array) -> Array:
    """Horner's rule, from the highest power down."""
    x = arraylike(x)
    y = np.zeros_like(x)
    for coefficient in arraylike(p):
        y = y * x + coefficient
    return y


@implements(np.copy, np.positive)
def copy(x: Array) -> Array:
    """A graph's nodes are never written to, so within one a copy need not move any numbers."""
    return ops.identity(x) if is_tracked(x) else ops.detach(x)


@implements(np.astype)
def astype(x: Array, dtype: Any, copy: bool = True, device: Any = None) -> Array:
    dtype = np.dtype(dtype)
    return ops.astype(x if is_tracked(x) and dtype.kind not in "biu" else x.detach(), dtype=dtype)
