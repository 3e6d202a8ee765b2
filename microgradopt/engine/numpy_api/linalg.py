"""Linear systems, determinants and norms."""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from .. import ops
from ..boundary import is_tracked, value_of
from ..ops import Array, Op
from . import primitives
from .arguments import Function, axes_of, by_name, cast, floats, reduced_shape, require
from .factorizations import FACTORIZATIONS, cholesky, eigh, qr, svd
from .reductions import amax, amin, total
from .singular import must_handle, refuse, root_of_squares

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
MOST_FOR_MINORS = 16  # rows; the n² minors of a larger matrix would cost too much


def solve(a: Array, b: Array, /) -> Array:
    return primitives.solve(a, b[:, None])[..., 0] if b.ndim == 1 else primitives.solve(a, b)


def matrix_power(a: Array, n: int) -> Array:
    """By repeated squaring."""
    identity = np.linalg.matrix_power(np.zeros(a.shape, a.dtype), 0 * n)  # NumPy checks a and n
    if n < 2:
        return matrix_power(inv(a), -n) if n < 0 else a if n else identity
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def _det_rule(g: Array, out: Array, a: Array) -> Array:
    """g times the cofactors: det(A)·A⁻ᵀ or, where that fails, the minors with their signs."""
    n, cure = a.shape[-1], "np.linalg.det's derivative here needs a matrix that is not singular"
    # Near a singular matrix the product is still accurate, but its own derivative is not.
    is_singular = _condition(a) > np.finfo(a.dtype).eps ** -0.5 if is_tracked(a) and n else out == 0
    if not must_handle(is_singular, 0 < n <= 4, cure):
        return (g * out)[..., None, None] * inv(a).mT
    refuse(n > MOST_FOR_MINORS, f"{cure}, nor so near it: try np.linalg.slogdet")
    others = np.array([np.delete(np.arange(n), k) for k in range(n)])
    minors = det(a[..., others[:, None, :, None], others[None, :, None, :]])
    return g[..., None, None] * minors * (1 - 2 * (np.indices((n, n)).sum(0) % 2)).astype(a.dtype)


def _pinv_rule(g: Array, P: Array, a: Array, **cutoff: Any) -> Array:
    """For changes that keep the rank (Golub and Pereyra, 1973). At any other, A⁺ jumps."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is of the long side by the long side
        return _pinv_rule(g.mT, P.mT, a.mT).mT
    projection = P @ a
    lost, size = (amax(abs(ops.detach(x)), (-2, -1)) for x in (a - a @ projection, a))
    limit = np.finfo(a.dtype).eps ** 0.25 * size
    refuse(lost > limit, "np.linalg.pinv and lstsq have no derivative with so large an rcond")
    turn = g @ P.mT
    beyond_range, beyond_rows = g.mT, turn.mT
    for _ in range(2):  # the second projection removes the rounding error of the first
        beyond_range = beyond_range - a @ (P @ beyond_range)
        beyond_rows = beyond_rows - beyond_rows @ projection
    return beyond_range @ (P @ P.mT) + P.mT @ (beyond_rows - turn)


inv: Op = Op("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
det: Op = Op("det", np.linalg.det, _det_rule)
_condition = Op("cond", lambda a: np.linalg.cond(a, 1))
_pinv = Op("pinv", np.linalg.pinv, _pinv_rule)
_slogdet = Op(  # the sign and the logarithm, side by side
    "slogdet",
    lambda a: np.stack(np.linalg.slogdet(a), -1),
    lambda g, out, a: g[..., 1, None, None] * inv(a).mT,
)


def slogdet(a: Array) -> Any:
    both = _slogdet(a)
    return SlogdetResult(ops.detach(both)[..., 0], both[..., 1])


def pinv(a: Array, **options: Any) -> Array:
    require(not options.get("hermitian"), "hermitian=")
    return _pinv(a, **options)


def lstsq(a: Array, b: Array, /, rcond: Any = None) -> tuple[Array, ...]:
    require(a.ndim == 2 and b.ndim in (1, 2) and len(a) == len(b), "these shapes")
    a, (m, n), eps = cast(a, np.result_type(floats(a), floats(b))), a.shape, np.finfo(float).eps
    rcond = eps * max(m, n) if rcond is None else eps if rcond < 0 else rcond
    x, s = _pinv(a, rcond=rcond) @ b, svd(a, compute_uv=False)
    rank = total(s > rcond * s[:1], dtype=np.int32)
    has_residuals = m > n and value_of(rank) == n
    if m > n:  # the shape of the residuals depends on the rank
        refuse((rank == n) != has_residuals, "np.linalg.lstsq was recorded at another rank")
    squares = total((b - a @ x) ** 2, 0).reshape(-1) if has_residuals else np.zeros(0, x.dtype)
    return x, squares, rank, s


def root(x: Array, degree: float = 2) -> Array:
    """The root of a sum of powers. At 0 that is the tip of a cone, and takes the subgradient 0."""
    at_tip = x == 0
    away = ops.where(at_tip, 1, x)
    return ops.where(at_tip, 0, ops.sqrt(away) if degree == 2 else away ** (1 / degree))


def vector_norm(x: Array, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = floats(x)
    if ord == 2:
        return root_of_squares(total(x * x, axis, None, keepdims))
    if ord in (0, 1):
        return total(abs(x) if ord else x != 0, axis, x.dtype, keepdims)
    require(x.size and not isinstance(ord, str), "an empty array")
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(abs(x), axis, keepdims)
    powers = total(abs(x) ** float(ord), axis, None, keepdims)
    return root(powers, float(ord)) if ord > 0 else powers ** (1 / float(ord))


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    require(len(axes) in (1, 2) or (ord is None and axis is None), "so many axes")
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return vector_norm(x, axis, keepdims)
    if len(axes) == 1:
        return vector_norm(x, axis, keepdims, ord)
    require(ord in ("nuc", 1, -1, 2, -2, math.inf, -math.inf), f"ord={ord!r}")
    matrices = np.moveaxis(floats(x), axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svd(matrices, compute_uv=False)
    else:  # the sums of the columns or of the rows
        sizes = total(abs(matrices), -2 if abs(ord) == 1 else -1)
    power = 1 if ord == "nuc" else ord * math.inf
    return vector_norm(sizes, -1, False, power).reshape(reduced_shape(x, axes, keepdims))


# These act on the last two axes of one input, so `vmap` can hand them a whole batch.
ON_STACKS = (inv, det, _condition, _slogdet, _pinv, *FACTORIZATIONS)
FUNCTIONS: dict[Any, Function] = {
    **{np.linalg.inv: inv, np.linalg.det: det},
    **by_name(np.linalg, solve, matrix_power, slogdet, pinv, lstsq, norm, vector_norm),
    **by_name(np.linalg, cholesky, eigh, svd, qr),
    np.linalg.eigvalsh: lambda a, UPLO="L": eigh(a, UPLO).eigenvalues,
    np.linalg.svdvals: lambda a: svd(a, compute_uv=False),
    np.linalg.matrix_norm: lambda x, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims),
}
