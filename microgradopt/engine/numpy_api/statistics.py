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
from ..trees import tree_map
from .arguments import Function, arraylike, axes_of, by_name, cast, floats, reduced_shape, require
from .movers import sort, take_along_axis
from .reductions import amax, amin, axes_first, cumprod, cumsum, prod, total
from .singular import root_of_squares


def _count(x: Array, axis: Any) -> Array:
    return x.size if axis is None else math.prod([x.shape[k] for k in axes_of(x, axis)])


def mean(x: Array, axis: Any = None, dtype: Any = None, keepdims: bool = False) -> Array:
    require(dtype is None or np.dtype(dtype).kind == "f", "a dtype of whole numbers")
    x = floats(x) if dtype is None else cast(x, dtype)
    if x.dtype.type is np.float16:  # the sum would overflow long before the mean does
        return mean(x, axis, np.float32, keepdims).astype(np.float16)
    return total(x, axis, None, keepdims) / _count(x, axis)


def var(
    x: Array, axis: Any = None, dtype: Any = None, ddof: float = 0, keepdims: bool = False
) -> Array:
    deviation = cast(x, dtype) - mean(x, axis, dtype, True)
    freedom = max(_count(x, axis) - float(ddof), 0)
    return total(deviation * deviation, axis, None, keepdims) / freedom


def _root_of(variance: Function) -> Function:
    return wraps(variance)(lambda x, **options: root_of_squares(variance(x, **options)))


def average(x: Array, /, axis: Any = None, weights: Any = None, keepdims: bool = False) -> Array:
    if weights is None:
        return mean(x, axis, None, keepdims)
    x, w, axes = floats(x), arraylike(weights), axes_of(x, axis)
    if w.shape != x.shape:  # then it has only the axes to be averaged
        require(axis is not None and w.shape == tuple(x.shape[k] for k in axes), "these weights")
        w = np.moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), range(w.ndim), axes)
    scale = total(np.broadcast_to(w, x.shape), axis, np.result_type(x, w), keepdims)
    forbid(scale == 0, error=ZeroDivisionError, message="np.average: the weights sum to 0")
    return total(x * w, axis, None, keepdims) / scale


def cov(x: Array, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Array:
    tables = [cast(arraylike(table), np.float64) for table in (x, y) if table is not None]
    require(all(table.ndim <= 2 and table.size for table in tables), "an empty array")
    rows = np.vstack([table if rowvar else table.T for table in tables])
    rows = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (rows @ rows.T / max(freedom, 0)).squeeze()


def corrcoef(x: Array, y: Array = None, rowvar: bool = True) -> Array:
    c = cov(x, y, rowvar)
    spread = np.sqrt(np.diagonal(c) if c.ndim else c)
    r = c / np.multiply.outer(spread, spread)
    return r + ops.detach(np.clip(r, -1, 1) - r)  # this clip undoes rounding: it is no kink


def _neighbours(x: Array, q: Array, axis: Any, skip_nan: bool) -> tuple[Array, Array, Array]:
    """The sorted elements either side of each quantile, and how far between them it lies."""
    require(x.size, "an empty array")
    ranked = sort(axes_first(may_have_gaps(x) if skip_nan else x, axis), 0)  # any NaN is last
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


def _quantile(f: Function, x: Array, /, q: Any, axis: Any = None, keepdims: bool = False) -> Array:
    dtype = f(np.ones(1, x.dtype), tree_map(value_of, q)).dtype
    q = arraylike(q) / (100 if "percentile" in f.__name__ else 1)
    forbid((q < 0) | (q > 1), error=ValueError, message=f"np.{f.__name__}: q is out of range")
    low, high, fraction = _neighbours(cast(x, dtype), q, axis, "nan" in f.__name__)
    between = low + cast(fraction, dtype) * (high - low)
    return between.reshape(*q.shape, *reduced_shape(x, axis, keepdims))


def _filled(x: Array, neutral: float) -> Array:
    """x, with a value that has no effect in place of each NaN."""
    return ops.where(x != x, neutral, may_have_gaps(x)) if x.dtype.kind == "f" else x


def _skipping_nan(reduction: Function, neutral: float) -> Function:
    return wraps(reduction)(lambda x, **options: reduction(_filled(x, neutral), **options))


def nanmean(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    terms = _filled(floats(x), 0)
    return total(terms, axis, None, keepdims) / total(x == x, axis, terms.dtype, keepdims)


def nanvar(x: Array, axis: Any = None, ddof: float = 0, keepdims: bool = False) -> Array:
    deviation = ops.where(x != x, 0, x - nanmean(x, axis, True))
    freedom = total(x == x, axis, deviation.dtype, keepdims) - float(ddof)
    return total(deviation**2, axis, None, keepdims) / ops.where(freedom > 0, freedom, np.nan)


def _nan_extreme(extreme: Function, x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    found = extreme(_filled(x, -np.inf if extreme is amax else np.inf), axis, keepdims)
    is_all_nan = np.all(x != x, axis, keepdims=keepdims)
    return ops.where(is_all_nan, np.nan, found) if x.dtype.kind == "f" else found


QUANTILES = [np.quantile, np.percentile, np.nanquantile, np.nanpercentile]
FUNCTIONS: dict[Any, Function] = {
    **by_name(np, mean, var, average, cov, corrcoef, nanmean, nanvar),
    **{np.std: _root_of(var), np.nanstd: _root_of(nanvar)},
    **{np.median: partial(_median, False), np.nanmedian: partial(_median, True)},
    **{f: partial(_quantile, f) for f in QUANTILES},
    **{np.nansum: _skipping_nan(total, 0), np.nancumsum: _skipping_nan(cumsum, 0)},
    **{np.nanprod: _skipping_nan(prod, 1), np.nancumprod: _skipping_nan(cumprod, 1)},
    **{np.nanmax: partial(_nan_extreme, amax), np.nanmin: partial(_nan_extreme, amin)},
}
