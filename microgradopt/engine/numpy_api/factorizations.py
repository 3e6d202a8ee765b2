"""Cholesky, eigh, SVD and QR. NumPy factors the matrix; the rules are from matrix calculus.

Each works on a stack of matrices. An op has one output, so several factors travel as one row.
"""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op, Shape
from .arguments import Function, floats
from .singular import last_derivative, refuse

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")


def sides(a: Array) -> Shape:
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected a matrix or a stack of them, not shape {a.shape}")
    if a.size == 0:
        raise NotImplementedError("an empty array")
    return tuple(a.shape[-2:])


def packed_op(function: Function, rule: Function) -> Op:
    """An op for a function with several results. `rule` gets them and their gradients as lists."""

    def forward(a: Array, shapes: list[Shape], **settings: Any) -> Array:
        parts = zip(function(a, **settings), shapes)
        return np.concatenate([np.reshape(x, (*a.shape[:-2], math.prod(s))) for x, s in parts], -1)

    def packed_rule(g: Array, out: Array, a: Array, shapes: list[Shape], **settings: Any) -> Array:
        return rule(unpack(g, shapes), unpack(out, shapes), a, **settings)

    return Op(function.__name__, forward, packed_rule)


def unpack(row: Array, shapes: list[Shape]) -> list[Array]:
    parts, start = [], 0
    for shape in shapes:
        parts.append(row[..., start : start + math.prod(shape)].reshape(row.shape[:-1] + shape))
        start += math.prod(shape)
    return parts


def factors(op: Op, a: Array, shapes: list[Shape], **settings: Any) -> list[Array]:
    return unpack(op(floats(a), shapes=shapes, **settings), shapes)


def _eye(a: Array) -> Array:
    return np.eye(a.shape[-1], dtype=a.dtype)


def _lower(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    return a * (np.tri(a.shape[-1], dtype=a.dtype) - _eye(a) / 2)


def is_negligible(x: Array, beside: Array) -> Array:
    """Could x be 0 but for rounding? `beside` has the sizes that it was computed from."""
    largest = np.max(abs(ops.detach(beside)), -1, keepdims=True)
    return abs(ops.detach(x)) <= float(np.finfo(x.dtype).eps) ** 0.8 * largest


def _gaps(w: Array) -> tuple[Array, Array]:
    """The matrix of 1/(wⱼ − wᵢ), with 0 for equal values; and which values are repeated."""
    gaps = w[..., None, :] - w[..., None]
    equal = is_negligible(gaps, w[..., None, :])
    return 1 / ops.where(equal, np.inf, gaps), np.sum(equal, -1) > 1


def _only_where_unique(gradient: Array, repeated: Array, used: Array, what: str) -> Array:
    """The vectors of a repeated value are arbitrary, and jump at the least change."""
    cure = "use np.linalg.solve, cholesky or slogdet, or move the matrix slightly"
    refuse(repeated & used, f"{what}, its vectors have no derivative: {cure}")
    anywhere = np.any(repeated, -1)[..., None, None]
    return last_derivative(gradient, anywhere, f"{what}, it has no second derivative: {cure}")


def _cholesky_rule(g: Array, L: Array, a: Array) -> Array:
    inverse = np.linalg.inv(L)
    symmetric = inverse.mT @ _lower(L.mT @ g) @ inverse
    return _lower(symmetric + symmetric.mT)  # NumPy reads one triangle, so it gets all the gradient


def _eigh_rule(g: list[Array], out: list[Array], a: Array, UPLO: str) -> Array:
    (g_w, g_V), (w, V) = g, out
    F, repeated = _gaps(w)
    symmetric = V @ (g_w[..., None] * _eye(V) + F * (V.mT @ g_V)) @ V.mT
    lower = _lower(symmetric + symmetric.mT)
    what = "where np.linalg.eigh finds a repeated eigenvalue"
    return _only_where_unique(lower if UPLO == "L" else lower.mT, repeated, g_V.any(-2), what)


def _svd_rule(g: list[Array], out: list[Array], a: Array, full_matrices: bool) -> Array:
    (g_U, g_s, g_Vh), (U, s, Vh), k = g, out, min(sides(a))
    extra = "the last columns of np.linalg.svd's U or V are arbitrary: pass full_matrices=False"
    refuse(g_U[..., k:].any() | g_Vh[..., k:, :].any(), extra)
    U, g_U, V, g_V = U[..., :k], g_U[..., :k], Vh.mT[..., :k], g_Vh.mT[..., :k]
    (F, repeated), is_zero = _gaps(s), is_negligible(s, s)
    nonzero = ops.where(is_zero, np.inf, s)[..., None, :]
    sums = ops.where(
        is_zero[..., None] & is_zero[..., None, :], np.inf, s[..., None] + s[..., None, :]
    )
    J, K = U.mT @ g_U, V.mT @ g_V
    turn_U, turn_V = (J - J.mT) / 2, (K - K.mT) / 2
    core = g_s[..., None] * _eye(J) + (turn_U + turn_V) * F + (turn_U - turn_V) / sums
    # The longer side's vectors can also turn out of the space that they span.
    if U.shape[-2] > k:
        gradient = (U @ core + (g_U - U @ J) / nonzero) @ V.mT
    else:
        gradient = U @ (V @ core.mT + (g_V - V @ K) / nonzero).mT
    what = "where np.linalg.svd finds a singular value that is repeated or 0"
    return _only_where_unique(gradient, repeated | is_zero, g_U.any(-2) | g_V.any(-2), what)


def _qr_rule(g: list[Array], out: list[Array], a: Array) -> Array:
    (g_Q, g_R), (Q, R) = g, out
    pivots, columns = np.diagonal(R, 0, -2, -1), abs(ops.detach(R.mT))
    cure = "np.linalg.qr has no derivative where the columns are dependent: drop the needless ones"
    refuse(is_negligible(pivots[..., None], columns), cure)
    lower = _lower(R @ g_R.mT - g_Q.mT @ Q)
    return (g_Q + Q @ (lower + lower.mT)) @ np.linalg.inv(R).mT


_cholesky = Op("cholesky", np.linalg.cholesky, _cholesky_rule)
_eigh = packed_op(np.linalg.eigh, _eigh_rule)
_svd = packed_op(np.linalg.svd, _svd_rule)
_qr = packed_op(np.linalg.qr, _qr_rule)
FACTORIZATIONS = (_cholesky, _eigh, _svd, _qr)


def cholesky(a: Array, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def eigh(a: Array, UPLO: str = "L") -> Any:
    n = sides(a)[0]
    return EighResult(*factors(_eigh, a, [(n,), (n, n)], UPLO=UPLO.upper()))


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    (m, n), k, full = sides(a), min(sides(a)), full_matrices and compute_uv
    shapes = [(m, m), (k,), (n, n)] if full else [(m, k), (k,), (k, n)]
    result = SVDResult(*factors(_svd, a, shapes, full_matrices=full))
    return result if compute_uv else result.S


def qr(a: Array, mode: str = "reduced") -> Any:
    (m, n), k = sides(a), min(sides(a))
    if mode not in ("reduced", "r") and (mode != "complete" or m > n):
        raise NotImplementedError(f"mode={mode!r}")
    Q, R = factors(_qr, a[..., :k], [(m, k), (k, k)])
    if n > m:  # the first m columns settle Q
        R = np.concatenate([R, Q.mT @ a[..., k:]], -1)
    return R if mode == "r" else QRResult(Q, R)
