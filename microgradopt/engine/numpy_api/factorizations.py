"""Cholesky, eigh, SVD and QR. NumPy factors the matrix; the rules are from matrix calculus.

Each works on a stack of matrices. An op has one output, so several factors travel as one row.
"""

import math
from collections import namedtuple
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Op, Shape
from .arguments import Function, require
from .singular import last_derivative, refuse

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")


def _packed(function: Function, rule: Function) -> Op:
    """An op for a function with several results. `rule` gets their gradients, and then them."""

    def forward(a: Array, shapes: list[Shape], **settings: Any) -> Array:
        parts = zip(function(a, **settings), shapes)
        return np.concatenate([x.reshape(*a.shape[:-2], math.prod(s)) for x, s in parts], -1)

    def packed_rule(g: Array, out: Array, a: Array, shapes: list[Shape], **settings: Any) -> Array:
        return rule(*_unpacked(g, shapes), *_unpacked(out, shapes), **settings)

    return Op(function.__name__, forward, packed_rule)


def _unpacked(row: Array, shapes: list[Shape]) -> list[Array]:
    parts, end = [], 0
    for shape in shapes:
        start, end = end, end + math.prod(shape)
        parts.append(row[..., start:end].reshape(row.shape[:-1] + shape))
    return parts


def _factors(op: Op, a: Array, shapes: list[Shape], **settings: Any) -> list[Array]:
    return _unpacked(op(a, shapes=shapes, **settings), shapes)


def _sides(a: Array) -> tuple[int, int, int]:
    require(a.ndim >= 2 and a.size, "an empty array")
    return a.shape[-2], a.shape[-1], min(a.shape[-2:])


def _lower(a: Array) -> Array:
    """The lower triangle, with half of the diagonal."""
    weights = np.tri(a.shape[-1], dtype=a.dtype)
    np.fill_diagonal(weights, 0.5)
    return a * weights


def _is_negligible(x: Array, beside: Array) -> Array:
    """Could x be 0 but for rounding? `beside` has the sizes that it was computed from."""
    largest = abs(ops.detach(beside)).max(-1, keepdims=True)
    return abs(ops.detach(x)) <= float(np.finfo(x.dtype).eps) ** 0.8 * largest


def _gaps(w: Array) -> tuple[Array, Array]:
    """The matrix of 1/(wⱼ − wᵢ), with 0 for equal values; and which values are repeated."""
    gaps = w[..., None, :] - w[..., None]
    equal = _is_negligible(gaps, w[..., None, :])
    return 1 / ops.where(equal, np.inf, gaps), equal.sum(-1) > 1


def _only_where_unique(gradient: Array, repeated: Array, used: Array, what: str) -> Array:
    """The vectors of a repeated value are arbitrary, and jump at the least change."""
    cure = "use np.linalg.solve, cholesky or slogdet, or move the matrix slightly"
    refuse(repeated & used, f"{what}, its vectors have no derivative: {cure}")
    anywhere = repeated.any(-1)[..., None, None]
    return last_derivative(gradient, anywhere, f"{what}, it has no second derivative: {cure}")


def _cholesky_rule(g: Array, L: Array, a: Array) -> Array:
    inverse = np.linalg.inv(L)
    symmetric = inverse.mT @ _lower(L.mT @ g) @ inverse
    return _lower(symmetric + symmetric.mT)  # NumPy reads one triangle, so it gets all the gradient


def _eigh_rule(g_w: Array, g_V: Array, w: Array, V: Array, UPLO: str) -> Array:
    F, repeated = _gaps(w)
    symmetric = (V * g_w[..., None, :] + V @ (F * (V.mT @ g_V))) @ V.mT
    lower = _lower(symmetric + symmetric.mT)
    what = "where np.linalg.eigh finds a repeated eigenvalue"
    return _only_where_unique(lower if UPLO == "L" else lower.mT, repeated, g_V.any(-2), what)


def _svd_rule(
    g_U: Array, g_s: Array, g_Vh: Array, U: Array, s: Array, Vh: Array, **_: Any
) -> Array:
    k = s.shape[-1]
    if Vh.shape[-1] > k:  # a wide matrix is the transpose of a tall one
        return _svd_rule(g_Vh.mT, g_s, g_U.mT, Vh.mT, s, U.mT).mT
    if U.shape[-1] > k:
        spare = "the last columns of np.linalg.svd's U or V are arbitrary: pass full_matrices=False"
        refuse(g_U[..., k:] != 0, spare)
        U, g_U = U[..., :k], g_U[..., :k]
    (F, repeated), is_zero = _gaps(s), _is_negligible(s, s)
    nonzero = ops.where(is_zero, np.inf, s)[..., None, :]
    sums = ops.where(is_zero[..., None], nonzero, s[..., None] + s[..., None, :])
    J, K = U.mT @ g_U, Vh @ g_Vh.mT
    turn_U, turn_V = (J - J.mT) / 2, (K - K.mT) / 2
    within = U * g_s[..., None, :] + U @ ((turn_U + turn_V) * F + (turn_U - turn_V) / sums)
    beyond = (g_U - U @ J) / nonzero  # U's columns can also turn out of the space that they span
    what = "where np.linalg.svd finds a singular value that is repeated or 0"
    used = g_U.any(-2) | g_Vh.any(-1)
    return _only_where_unique((within + beyond) @ Vh, repeated | is_zero, used, what)


def _qr_rule(g_Q: Array, g_R: Array, Q: Array, R: Array) -> Array:
    cure = "np.linalg.qr has no derivative where the columns are dependent: drop the needless ones"
    refuse(_is_negligible(R.diagonal(0, -2, -1)[..., None], R.mT), cure)
    lower = _lower(R @ g_R.mT - g_Q.mT @ Q)
    return (g_Q + Q @ (lower + lower.mT)) @ np.linalg.inv(R).mT


_cholesky = Op("cholesky", np.linalg.cholesky, _cholesky_rule)
_eigh = _packed(np.linalg.eigh, _eigh_rule)
_svd = _packed(np.linalg.svd, _svd_rule)
_qr = _packed(np.linalg.qr, _qr_rule)
FACTORIZATIONS = (_cholesky, _eigh, _svd, _qr)


def cholesky(a: Array, upper: bool = False) -> Array:
    return _cholesky(a.mT).mT if upper else _cholesky(a)


def eigh(a: Array, UPLO: str = "L") -> Any:
    n = _sides(a)[0]
    return EighResult(*_factors(_eigh, a, [(n,), (n, n)], UPLO=UPLO.upper()))


def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    (m, n, k), is_full = _sides(a), full_matrices and compute_uv
    shapes = [(m, m), (k,), (n, n)] if is_full else [(m, k), (k,), (k, n)]
    result = SVDResult(*_factors(_svd, a, shapes, full_matrices=is_full))
    return result if compute_uv else result.S


def qr(a: Array, mode: str = "reduced") -> Any:
    m, n, k = _sides(a)
    require(mode in ("reduced", "r") or (mode == "complete" and m <= n), f"mode={mode!r}")
    Q, R = _factors(_qr, a[..., :k] if n > m else a, [(m, k), (k, k)])
    if n > m:  # the first m columns settle Q
        R = np.concatenate([R, Q.mT @ a[..., k:]], -1)
    return R if mode == "r" else QRResult(Q, R)
