"""Means, spreads and quantiles, and the versions of the reductions that skip NaN."""

import math
from functools import partial, wraps
from typing import Any

import numpy as np

from .. import ops
from ..bookkeeping import forbid
from ..boundary import value_of
from ..nans import may_have_gaps
from ..ops import Array
from .arguments import Function, arraylike, axes_of, cast, floats, operand, reduced_shape
from .movers import sort, take_along_axis
from .reductions import amax, amin, axes_first, cumprod, cumsum, prod, total
from .shapes import concatenate
from .singular import root_of_squares


def _filled(x: Array, neutral: float) -> Array:
    """x, with a value that has no effect in place of each NaN."""
    return ops.where(x != x, neutral, may_have_gaps(x)) if x.dtype.kind == "f" else x


def _count(x: Array, axis: Any, keepdims: bool, skip_nan: bool) -> Array:
    if skip_nan:
        return total(x == x, axis, x.dtype, keepdims)
    return math.prod([x.shape[k] for k in axes_of(x, axis)])


def _mean(
    skip_nan: bool, x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False
) -> Array:
    if dtype is not None and np.dtype(dtype).kind != "f":
        raise NotImplementedError(f"dtype {np.dtype(dtype)}")
    x = floats(x) if dtype is None else cast(x, dtype)
    if x.dtype == np.float16:  # the sum would overflow long before the mean does
        return _mean(skip_nan, x, axis, np.float32, keepdims).astype(np.float16)
    sums = total(_filled(x, 0) if skip_nan else x, axis, None, keepdims)
    return sums / (x.size if axis is None and not skip_nan else _count(x, axis, keepdims, skip_nan))


def _var(
    skip_nan: bool,
    x: Array,
    axis: Any = None,
    dtype: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    centre = _mean(skip_nan, x, axis, dtype, True)
    x = cast(x, centre.dtype)
    deviation = ops.where(x != x, 0, x - centre) if skip_nan else x - centre
    freedom = _count(x, axis, keepdims, skip_nan) - float(ddof)
    freedom = ops.where(freedom > 0, freedom, np.nan) if skip_nan else max(freedom, 0)
    return total(deviation * deviation, axis, None, keepdims) / freedom


@wraps(_var)  # it takes the same options
def _std(*args: Any, **kwargs: Any) -> Array:
    return root_of_squares(_var(*args, **kwargs))


def average(
    x: Array, axis: Any = None, weights: Any = None, returned: bool = False, keepdims: bool = False
) -> Array:
    x = arraylike(x)
    w, axes = np.ones_like(x) if weights is None else arraylike(weights), axes_of(x, axis)
    if w.shape != x.shape:  # then it has only the axes to be averaged
        if axis is None or w.shape != tuple(x.shape[k] for k in axes):
            raise ValueError(f"np.average: weights {w.shape} do not fit axis={axis} of {x.shape}")
        w = np.moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), range(w.ndim), axes)
    x = floats(x)
    scale = total(np.broadcast_to(w, x.shape), axis, np.result_type(x, w), keepdims)
    if weights is not None:
        forbid(scale == 0, error=ZeroDivisionError, message="np.average: the weights sum to 0")
    result = total(x * w, axis, None, keepdims) / scale
    return (result, scale) if returned else result


def cov(x: Array, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Array:
    tables = [cast(arraylike(table), np.float64) for table in (x, y) if table is not None]
    if any(table.ndim > 2 or table.size == 0 for table in tables):
        raise NotImplementedError("an array that is empty, or has more than two axes")
    rows = concatenate([np.atleast_2d(table if rowvar else table.T) for table in tables])
    rows = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (rows @ rows.T / max(freedom, 0)).squeeze()


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    if c.ndim == 0:
        return c / c
    spread = np.sqrt(np.diagonal(c))
    r = c / spread[:, None] / spread
    return r + ops.detach(np.clip(r, -1, 1) - r)  # this clip undoes rounding: it is no kink


def _neighbours(x: Array, q: Array, axis: Any, skip_nan: bool) -> tuple[Array, Array, Array]:
    """The sorted elements either side of each quantile, and how far between them it lies."""
    if x.size == 0:
        raise NotImplementedError("an empty array")
    ranked = sort(axes_first(may_have_gaps(x) if skip_nan else x, axis), 0)  # with any NaN last
    last = np.maximum(total(ranked == ranked, 0) - 1, 0) if skip_nan else len(ranked) - 1
    place = q.reshape(-1, *[1] * (ranked.ndim - 1)) * last
    below = np.floor(place).astype(int)
    low, high = (take_along_axis(ranked, k, 0) for k in (below, np.minimum(below + 1, last)))
    if not skip_nan:
        low = ops.where(np.isnan(ranked[-1]), ranked[-1], low)
    return low, high, place - below


def _median(skip_nan: bool, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    low, high, fraction = _neighbours(floats(x), np.array(0.5), axis, skip_nan)
    middle = ops.where(fraction == 0, low, (low + high) / 2)
    return middle.reshape(reduced_shape(x, axis, keepdims))


def _quantile(
    function: Function, x: Array, q: Array, axis: Any = None, keepdims: bool = False
) -> Array:
    x, whole = arraylike(x), 100 if "percentile" in function.__name__ else 1
    dtype = function(np.ones(1, x.dtype), value_of(operand(q))).dtype
    q = arraylike(q) / whole
    forbid((q < 0) | (q > 1), error=ValueError, message=f"q must be from 0 to {whole}")
    low, high, fraction = _neighbours(cast(x, dtype), q, axis, "nan" in function.__name__)
    between = low + cast(fraction, dtype) * (high - low)
    return between.reshape(*q.shape, *reduced_shape(x, axis, keepdims))


def _nan_extreme(
    worst: float, extreme: Function, x: Array, axis: Any = None, keepdims: bool = False
) -> Array:
    found = extreme(_filled(x, worst), axis, keepdims)
    is_all_nan = np.all(x != x, axis, keepdims=keepdims)
    return ops.where(is_all_nan, np.nan, found) if x.dtype.kind == "f" else found


QUANTILES = [np.quantile, np.percentile, np.nanquantile, np.nanpercentile]
FUNCTIONS: dict[Any, Function] = {
    **{np.mean: partial(_mean, False), np.nanmean: partial(_mean, True)},
    **{np.var: partial(_var, False), np.nanvar: partial(_var, True)},
    **{np.std: partial(_std, False), np.nanstd: partial(_std, True)},
    **{np.median: partial(_median, False), np.nanmedian: partial(_median, True)},
    **{f: partial(_quantile, f) for f in QUANTILES},
    np.average: average,
    np.cov: cov,
    np.corrcoef: corrcoef,
    np.nansum: lambda x, axis=None, keepdims=False: total(_filled(x, 0), axis, None, keepdims),
    np.nanprod: lambda x, axis=None, keepdims=False: prod(_filled(x, 1), axis, None, keepdims),
    np.nanmax: partial(_nan_extreme, -np.inf, amax),
    np.nanmin: partial(_nan_extreme, np.inf, amin),
    np.nancumsum: lambda x, axis=None: cumsum(_filled(x, 0), axis),
    np.nancumprod: lambda x, axis=None: cumprod(_filled(x, 1), axis),
}
