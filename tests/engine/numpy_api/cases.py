"""At least one call of each supported function. The tests beside this file vary them."""

from typing import NamedTuple

import numpy as np
from numpy import linalg
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special


class Data:
    """An argument that the tests fill with distinct numbers, of any dtype, and differentiate by."""

    def __init__(self, *shape, prepare=None):
        self.shape, self.prepare = shape, prepare or (lambda x: x)

    def draw(self, rng, dtype, shape=None):
        shape = self.shape if shape is None else shape
        steps = (rng.permutation(int(np.prod(shape))) + 1).reshape(shape)
        if np.dtype(dtype).kind == "f":  # inside most domains, and away from kinks and ties
            x = 0.15 + 0.7 * (steps + rng.uniform(0, 0.5, shape)) / (steps.size + 1)
        else:  # large enough that a product or a sum of bytes overflows
            x = steps % 2 if dtype is bool else 1 + steps * 37 % 101
        return np.asarray(self.prepare(x) if shape == self.shape else x).astype(dtype)


class Call(NamedTuple):
    function: object
    args: tuple
    options: dict


def calls(functions, *args, **options):
    """The same call of several functions. A name stands for NumPy's function."""
    functions = functions.split() if isinstance(functions, str) else functions
    return [Call(getattr(np, f) if isinstance(f, str) else f, args, options) for f in functions]


def with_gaps(x):
    return np.where(np.arange(x.size).reshape(x.shape) % 5 == 1, np.nan, x) if x.max() < 1 else x


def dominant(x):
    """Positive definite, whichever triangle is read, though not symmetric."""
    n = x.shape[-1]
    return x / x.max() + np.diag(n + 2.0 * np.arange(n))


NUMBER, VECTOR, MATRIX, CUBE = Data(), Data(4), Data(3, 4), Data(2, 3, 4)
SIGNED = Data(3, 4, prepare=lambda x: 4 * x - 2.1)
GAPS = Data(3, 4, prepare=with_gaps)
SQUARE, SQUARES = Data(3, 3, prepare=dominant), Data(2, 3, 3, prepare=dominant)
TALL, RISING = Data(5, 3), Data(4, prepare=np.sort)
MASK = np.arange(12).reshape(3, 4) % 3 != 1

ELEMENTWISE = [
    *calls("exp exp2 expm1 log log2 log10 log1p sqrt arcsin arccos arctanh", MATRIX),
    *calls("sin cos tan arctan sinh cosh tanh arcsinh sinc cbrt square reciprocal", SIGNED),
    *calls("negative positive absolute fabs conjugate real imag real_if_close angle", SIGNED),
    *calls("degrees radians deg2rad rad2deg sign floor ceil copy logical_not", SIGNED),
    *calls("arccosh", Data(3, 4, prepare=lambda x: x + 1)),
    *calls("isnan isinf isfinite nan_to_num", GAPS),
    *calls("add subtract multiply divide remainder floor_divide", SIGNED, VECTOR),
    *calls("hypot arctan2 logaddexp logaddexp2 maximum minimum", SIGNED, VECTOR),
    *calls("less less_equal greater greater_equal equal not_equal", SIGNED, VECTOR),
    *calls("logical_and logical_or logical_xor", SIGNED, VECTOR),
    *calls("power float_power", MATRIX, VECTOR),
    *calls("fmax fmin", GAPS, VECTOR),
    *calls("fmax fmin", VECTOR, GAPS),
    *calls("power float_power maximum hypot fmin", MATRIX, 3),
    *calls("where", MASK, MATRIX, VECTOR),
    *calls("where", SIGNED, MATRIX, 0),
    *calls("select", [MASK, MASK[::-1, ::-1]], [MATRIX, VECTOR]),
    *calls("select", [MASK], [MATRIX], NUMBER),
    *calls("clip", SIGNED, NUMBER, 1),
    *calls("clip", MATRIX, -1000, 1000),
    *calls("clip", MATRIX, min=0, max=VECTOR),
    *calls("astype", MATRIX, np.float64),
    *calls("astype", SIGNED, np.int32),
]
OF_WHOLE_NUMBERS = [
    *calls("bitwise_and bitwise_or bitwise_xor", MATRIX, VECTOR),
    *calls("right_shift", MATRIX, 2),
    *calls("invert", MATRIX),
]
SPECIAL = [
    *calls([special.gamma, special.gammaln, special.digamma, special.erf, special.erfc], SIGNED),
    *calls([special.ndtr, special.log_ndtr, special.expit, special.log_expit], SIGNED),
    *calls([special.logit], MATRIX),
    *calls([special.betaln, special.xlogy], MATRIX, VECTOR),
]
SHAPES = [
    *calls("ravel transpose matrix_transpose flip", CUBE),
    *calls("atleast_1d atleast_2d atleast_3d", VECTOR, NUMBER),
    *calls("atleast_1d atleast_2d atleast_3d zeros_like ones_like", MATRIX),
    *calls("full_like", MATRIX, NUMBER),
    *calls("full_like", MATRIX, 2.5),
    *calls("squeeze", Data(1, 3, 1)),
    *calls("expand_dims", MATRIX, (0, -1)),
    *calls("reshape", CUBE, (4, -1)),
    *calls("broadcast_to", VECTOR, (2, 4)),
    *calls("broadcast_arrays", VECTOR, Data(2, 1)),
    *calls("transpose", CUBE, (0, -1, 1)),
    *calls("swapaxes moveaxis rollaxis", CUBE, -1, 0),
    *calls("moveaxis", CUBE, (0, 1), (-1, 0)),
    *calls("concatenate stack vstack hstack dstack column_stack", [MATRIX, SIGNED]),
    *calls("concatenate stack vstack hstack dstack column_stack", [VECTOR, np.arange(4)]),
    *calls("stack hstack", [NUMBER, 2, NUMBER]),
    *calls("append", MATRIX, MATRIX),
    *calls("split array_split hsplit vsplit dsplit", CUBE, [2, 1]),
    *calls("split array_split", VECTOR, 2),
    *calls("unstack", MATRIX),
]
MOVERS = [
    *calls("fliplr flipud rot90 diagonal diag diagflat tril triu sort", MATRIX),
    *calls("diag tril sort", VECTOR),
    *calls("diagonal triu", CUBE),
    *calls("repeat tile roll delete partition", MATRIX, 2),
    *calls("partition", Data(40), [3, 20]),
    *calls("repeat", MATRIX, [2, 0, 1], 0),
    *calls("tile", MATRIX, (2, 1, 3)),
    *calls("roll", CUBE, (-5, 1, 1), (0, -1, 2)),
    *calls("rot90", CUBE, 2, (2, 0)),
    *calls("rot90", CUBE, -1, (-1, 1)),
    *calls("resize", MATRIX, (5, 3)),
    *calls("take", MATRIX, [[0, -1], [0, 2]]),
    *calls("take", VECTOR, (0,)),
    *calls("take", VECTOR, [True, False]),
    *calls("take_along_axis", MATRIX, np.array([[0, 0], [3, 1], [-1, 2]]), 1),
    *calls("insert", MATRIX, 1, NUMBER),
    *calls("insert", MATRIX, [0, 2], VECTOR, 0),
    *calls("block", [[MATRIX, np.ones((3, 1), np.int8)], [VECTOR, NUMBER]]),
    *calls("meshgrid", VECTOR, Data(2)),
    *calls("pad", MATRIX, ((1, 0), (2, 3))),
    *calls("pad", MATRIX, 1, constant_values=(2, 3.5)),
    *calls("pad", VECTOR, 2, constant_values=NUMBER),
    *(Call(np.pad, (MATRIX, 4, mode), {}) for mode in ["edge", "reflect", "symmetric", "wrap"]),
    *calls([sliding_window_view], MATRIX, (2, 3)),
    *calls([sliding_window_view], VECTOR, 2),
]
REDUCTIONS = [
    *calls("sum mean prod max min amax amin ptp var std any all argmax argmin", SIGNED),
    *calls("sum mean prod max var std", CUBE, (0, -1), keepdims=True),
    *calls("cumsum cumprod", SIGNED),
    *calls("prod cumprod", Data(2, 7, prepare=lambda x: x * (np.arange(7) % 4 != 1)), 1),
    *calls("trace", CUBE),
    *calls([np.add.reduce, np.multiply.reduce, np.maximum.reduce, np.minimum.reduce], MATRIX),
    *calls([np.logaddexp.reduce, np.hypot.reduce, np.fmax.reduce, np.logical_and.reduce], MATRIX),
    *calls([np.subtract.reduce], MATRIX),
    *calls([np.subtract.outer, np.multiply.outer, np.hypot.outer], MATRIX, VECTOR),
]
STATISTICS = [
    *calls("nansum nanmean nanprod nanmax nanmin nanvar nanstd nancumsum nancumprod", GAPS),
    *calls("nanmedian median", GAPS),
    *calls("nanmax nanmean nanmedian median", Data(3, 1, prepare=with_gaps), 1),
    *calls("median average cov corrcoef", MATRIX),
    *calls("median", CUBE, (0, 2)),
    *calls("quantile percentile", MATRIX, 0.3),
    *calls("quantile percentile nanquantile nanpercentile", GAPS, [0, 0.25, 1], 1),
    *calls("average", MATRIX, 1, VECTOR),
    *calls("average", CUBE, (2, 0), Data(4, 2)),
    *calls("cov corrcoef", VECTOR, VECTOR),
    *calls("cov corrcoef", VECTOR),
]
PRODUCTS = [
    *calls("matmul dot inner kron outer vecdot", MATRIX, VECTOR),
    *calls("matmul dot kron", MATRIX, Data(2, 4, 2)),
    *calls("dot inner kron", NUMBER, MATRIX),
    *calls("vdot", MATRIX, Data(4, 3)),
    *calls("tensordot", CUBE, MATRIX),
    *calls("tensordot", CUBE, Data(4, 2), ([0, -1], [1, 0])),
    *calls("cross", Data(3, 3), Data(3, 3)),
    *calls("cross", TALL, Data(3)),
    *calls("einsum", "...ij,kj->...ki", CUBE, MATRIX),
    *calls("einsum", "ij->j", MATRIX),
    *calls("einsum", "ij,k", MATRIX, VECTOR),
    *calls("einsum", "ij,k->", MATRIX, VECTOR),
    *calls("einsum", "ii", SQUARE),
    *calls([linalg.multi_dot], [Data(5), TALL, MATRIX, VECTOR]),
    *calls([linalg.multi_dot], [TALL, MATRIX, Data(4, 1)]),
    *(Call(linalg.matrix_power, (SQUARES, n), {}) for n in [0, 1, 5, -2]),
]
LINALG = [
    *calls([linalg.inv, linalg.det, linalg.slogdet, linalg.cholesky], SQUARES),
    *calls([linalg.eigh, linalg.eigvalsh, linalg.svd, linalg.qr, linalg.pinv], SQUARES),
    *calls([linalg.svdvals, linalg.qr, linalg.pinv], MATRIX),
    *calls([linalg.qr, linalg.pinv], TALL),
    *calls([linalg.svd], TALL, False),
    *calls([linalg.svd], MATRIX, False),
    *calls([linalg.solve, linalg.lstsq], SQUARE, Data(3)),
    *calls([linalg.solve], SQUARES, MATRIX),
    *calls([linalg.lstsq], TALL, Data(5, 2)),
    *calls([linalg.lstsq], TALL, Data(5)),
    *calls([linalg.lstsq], MATRIX, Data(3)),
    *calls([linalg.norm, linalg.vector_norm, linalg.matrix_norm], CUBE),
    *(Call(linalg.norm, (SIGNED, p, 1), {}) for p in [0, 1, 2, 3, 0.5, -1, np.inf, -np.inf]),
    *(Call(linalg.norm, (CUBE, p, (2, 0)), {}) for p in ["fro", "nuc", 1, -1, 2, -2, np.inf]),
]
NUMERICS = [
    *calls("diff gradient trapezoid", MATRIX),
    *calls("diff", MATRIX, 2, 0, NUMBER, MATRIX),
    *calls("gradient", MATRIX, NUMBER),
    *calls("gradient", MATRIX, 2, RISING),
    *calls("gradient", RISING, RISING, edge_order=2),
    *calls("trapezoid", MATRIX, RISING),
    *calls("trapezoid", CUBE, Data(3), axis=1),
    *calls("interp", MATRIX, RISING, VECTOR),
    *calls("interp", SIGNED, [0, 1], [3, 5], -1, 7),
    *calls("interp", MATRIX, [0.5], Data(1)),
    *calls("convolve correlate", Data(7), VECTOR),
    *calls("convolve correlate", VECTOR, Data(7), "same"),
    *calls("convolve correlate", Data(7), VECTOR, "same"),
    *calls("linspace", NUMBER, VECTOR, 5),
    *calls("linspace", 0, NUMBER, 1),
    *calls("vander", VECTOR),
    *calls("polyval", VECTOR, MATRIX),
    *calls("polyfit", VECTOR, VECTOR, 2),
    *calls("polyfit", [1, 2, 3, 5, 8], TALL, 1, w=Data(5)),
]
NO_SLOPE = [
    *calls("round around rint trunc fix argsort count_nonzero signbit isposinf isneginf", SIGNED),
    *calls("nanargmax nanargmin", GAPS),
    *calls("isclose allclose array_equal", MATRIX, MATRIX),
    *calls("argpartition", MATRIX, 2),
    *calls("searchsorted", RISING, MATRIX),
    *calls("digitize", MATRIX, RISING),
    *calls([linalg.matrix_rank], MATRIX),
]
# The shape of the result depends on the values, so these cannot be recorded.
OF_ANY_LENGTH = calls("nonzero argwhere flatnonzero where", SIGNED)
ABOUT_THE_ARRAY = calls("shape ndim size result_type iscomplexobj isrealobj", MATRIX)
ABOUT_THE_ARRAY += calls("empty_like", MATRIX, shape=0)

DIFFERENTIABLE = [
    *(ELEMENTWISE + SPECIAL + SHAPES + MOVERS + REDUCTIONS + STATISTICS),
    *(PRODUCTS + LINALG + NUMERICS),
]
ARBITRARY = calls([linalg.svd], MATRIX)  # the last row of Vh has no derivative
CALLS = DIFFERENTIABLE + ARBITRARY + OF_WHOLE_NUMBERS + NO_SLOPE + OF_ANY_LENGTH + ABOUT_THE_ARRAY

# For each optional parameter in NumPy's signatures, values that are not its default.
KEYWORDS = {
    **dict.fromkeys(["axis", "axis1", "axisa", "axisb", "axisc"], (0, -1)),
    **dict.fromkeys(["axis2", "offset", "k", "start", "decimals"], (-1, 2)),
    **dict.fromkeys(["ddof", "correction", "n", "N", "num", "minlength", "edge_order"], (0, 2, 7)),
    **dict.fromkeys(["a_min", "a_max", "min", "max", "initial", "default", "dx"], (0.5, 3)),
    **dict.fromkeys(["left", "right", "prepend", "append", "period", "mean"], (0.5,)),
    **dict.fromkeys(["nan", "posinf", "neginf", "rtol", "atol", "rcond", "tol"], (0.3,)),
    **dict.fromkeys(["keepdims", "copy", "subok", "returned", "stable", "sparse"], (True, False)),
    **dict.fromkeys(["rowvar", "bias", "endpoint", "retstep", "increasing"], (True, False)),
    **dict.fromkeys(["upper", "hermitian", "full_matrices", "compute_uv"], (True, False)),
    **dict.fromkeys(["overwrite_input", "equal_nan", "writeable", "optimize"], (True,)),
    **dict.fromkeys(["full", "cov", "deg"], (True,)),
    **dict.fromkeys(["weights", "fweights", "aweights", "w", "x", "y"], (np.array([2, 1, 4, 3]),)),
    **dict.fromkeys(["method", "interpolation"], ("lower", "midpoint", "hazen")),
    **dict.fromkeys(["shape", "newshape"], ((2, 12),)),
    "axes": ((1, 0), 1),
    "casting": ("no", "unsafe"),
    "device": ("cpu", "gpu"),
    "dtype": (np.float32, np.float64, np.int8, bool),
    "indexing": ("ij",),
    "descending": (True, False),
    "kind": ("stable",),
    "mode": ("clip", "full", "valid", "mean", "linear_ramp", "r", "complete", "raw"),
    "ord": (1, np.inf, "nuc"),
    "order": ("C", "F", "K"),
    "out": (np.zeros(()),),
    "side": ("right",),
    "sorter": (np.arange(4),),
    "UPLO": ("U", "X"),
    "where": (MASK[0], False),
}
