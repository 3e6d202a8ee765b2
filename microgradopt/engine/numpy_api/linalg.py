"""Linear systems, determinants and norms."""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from .. import ops
from ..boundary import is_tracked, value_of
from ..ops import Array, Op
from . import primitives
from .arguments import Function, arraylike, axes_of, cast, floats, reduced_shape
from .factorizations import FACTORIZATIONS, cholesky, eigh, factors, packed_op, qr, svd
from .reductions import amax, amin, total
from .singular import must_handle, refuse, root_of_squares

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
MOST_FOR_MINORS = 16  # rows; the n² minors of a larger matrix would cost too much

inv: Op = Op("inv", np.linalg.inv, lambda g, out, a: -out.mT @ g @ out.mT)
_condition = Op("cond", lambda a: np.linalg.cond(a, 1))


def solve(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    return primitives.solve(a, b[:, None])[..., 0] if b.ndim == 1 else primitives.solve(a, b)


def matrix_power(a: Array, n: int) -> Array:
    """By repeated squaring."""
    identity = np.linalg.matrix_power(np.zeros(a.shape, a.dtype), 0 * n)  # NumPy checks a and n
    if n < 0:
        return matrix_power(inv(a), -n)
    if n < 2:
        return a if n else identity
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


det: Op = Op("det", np.linalg.det, _det_rule)
_slogdet = packed_op(np.linalg.slogdet, lambda g, out, a: g[1][..., None, None] * inv(a).mT)


def slogdet(a: Array) -> Any:
    sign, logarithm = factors(_slogdet, a, [(), ()])
    return SlogdetResult(ops.detach(sign), logarithm)


def _pinv_rule(g: Array, P: Array, a: Array, **cutoff: Any) -> Array:
    """For changes that keep the rank (Golub and Pereyra, 1973). At any other, A⁺ jumps."""
    if a.shape[-2] < a.shape[-1]:  # so that no product is of the long side by the long side
        return _pinv_rule(g.mT, P.mT, a.mT).mT
    projection = P @ a
    lost = amax(abs(ops.detach(a - a @ projection)), (-2, -1))
    limit = np.finfo(a.dtype).eps ** 0.25 * amax(abs(ops.detach(a)), (-2, -1))
    refuse(lost > limit, "np.linalg.pinv and lstsq have no derivative with so large an rcond")
    turn = g @ P.mT
    beyond_range, beyond_rows = g.mT, turn.mT
    for _ in range(2):  # the second projection removes the rounding error of the first
        beyond_range = beyond_range - a @ (P @ beyond_range)
        beyond_rows = beyond_rows - beyond_rows @ projection
    return beyond_range @ (P @ P.mT) + P.mT @ (beyond_rows - turn)


_pinv = Op("pinv", np.linalg.pinv, _pinv_rule)


def pinv(a: Array, **options: Any) -> Array:
    if options.get("hermitian"):
        raise NotImplementedError("hermitian=")
    return _pinv(a, **options)


def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, ...]:
    a, b = floats(a), floats(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"np.linalg.lstsq cannot solve {a.shape} for {b.shape}")
    a, (m, n), eps = cast(a, np.result_type(a, b)), a.shape, np.finfo(np.float64).eps
    rcond = eps * max(m, n) if rcond is None else eps if rcond < 0 else rcond
    x, s = _pinv(a, rcond=rcond) @ b, svd(a, compute_uv=False)
    rank = total(s > rcond * s[:1], dtype=np.int32)
    has_residuals = m > n and value_of(rank) == n
    if m > n:  # the shape of the residuals depends on the rank
        refuse((rank == n) != has_residuals, "np.linalg.lstsq was recorded at another rank")
    misfit = b - a @ x
    squares = np.atleast_1d(total(misfit * misfit, 0)) if has_residuals else np.zeros(0, x.dtype)
    return x, squares, rank, s


def root(x: Array, degree: float = 2) -> Array:
    """The root of a sum of powers. At 0 that is the tip of a cone, and takes the subgradient 0."""
    at_tip = x == 0
    away = ops.where(at_tip, 1, x)
    return ops.where(at_tip, 0, ops.sqrt(away) if degree == 2 else away ** (1 / degree))


def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x, axes = floats(x), axes_of(x, axis)
    if (ord, axis) != (None, None) and len(axes) not in (1, 2):
        raise ValueError(f"np.linalg.norm is of vectors or matrices, not over {len(axes)} axes")
    if ord is None or (ord, len(axes)) in [(2, 1), ("fro", 2), ("f", 2)]:
        return root_of_squares(total(x * x, axes, keepdims=keepdims))
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axes, keepdims, ord)
    if len(axes) == 1 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"np.linalg.norm has no ord={ord!r} over {len(axes)} axes")
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = svd(matrices, compute_uv=False)
    else:  # the sums of the columns or of the rows
        sizes = total(abs(matrices), -2 if abs(ord) == 1 else -1)
    power = 1 if ord == "nuc" else ord * math.inf
    return vector_norm(sizes, -1, False, power).reshape(reduced_shape(x, axes, keepdims))


def vector_norm(x: Array, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = floats(x)
    if ord == 2:
        return root_of_squares(total(x * x, axis, keepdims=keepdims))
    if ord in (0, 1):
        return total(abs(x) if ord else x != 0, axis, x.dtype, keepdims)
    if math.isinf(ord):
        if x.size == 0:  # NumPy's own versions differ on it
            raise NotImplementedError("an empty array")
        return (amax if ord > 0 else amin)(abs(x), axis, keepdims)
    powers = total(abs(x) ** float(ord), axis, keepdims=keepdims)
    return root(powers, float(ord)) if ord > 0 else powers ** (1 / float(ord))


# These act on the last two axes of one input, so `vmap` can hand them a whole batch.
ON_STACKS = (inv, det, _condition, _slogdet, _pinv, *FACTORIZATIONS)
FUNCTIONS: dict[Any, Function] = {
    np.linalg.solve: solve,
    np.linalg.inv: inv,
    np.linalg.matrix_power: matrix_power,
    np.linalg.det: det,
    np.linalg.slogdet: slogdet,
    np.linalg.pinv: pinv,
    np.linalg.lstsq: lstsq,
    np.linalg.cholesky: cholesky,
    np.linalg.eigh: eigh,
    np.linalg.eigvalsh: lambda a, UPLO="L": eigh(a, UPLO).eigenvalues,
    np.linalg.svd: svd,
    np.linalg.svdvals: lambda a: svd(a, compute_uv=False),
    np.linalg.qr: qr,
    np.linalg.norm: norm,
    np.linalg.vector_norm: vector_norm,
    np.linalg.matrix_norm: lambda x, keepdims=False, ord="fro": norm(x, ord, (-2, -1), keepdims),
}
