"""Linear regression: by the closed form, or by any method that minimises the squared error."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from ..second_order.objective import length
from .data import checked
from .minimize import least_squares
from .result import Result

WIDE = np.longdouble  # 11 more bits than float64 on x86, and more on some other processors
REFINEMENTS = 3
SAME_FIT = 1e-6  # the distance between two sets of fitted values, as a share of y's spread


@dataclass
class LinearFit:
    """y ≈ X @ coef + intercept."""

    coef: ndarray
    intercept: Any
    success: bool = True
    status: str = "converged"
    runs: list[Result] = field(default_factory=list, repr=False)  # one for each column of y

    def predict(self, X: ArrayLike) -> ndarray:
        X = _as_columns(X)
        if X.shape[1] != len(self.coef):
            raise ValueError(f"the fit is for rows of {len(self.coef)} numbers, not {X.shape[1]}")
        return X @ self.coef + self.intercept


def linear_regression(
    X: ArrayLike, y: ArrayLike, method: str = "lstsq", intercept: bool = True, **settings: Any
) -> LinearFit:
    """The least-squares fit of y, a vector or a matrix of columns, to the columns of X.

    method: "lstsq" for the closed form, or a method of `minimize`, which is given the `settings`.
    Of equally good fits, as with a repeated column, it is the smallest in standardised units.

    >>> line = linear_regression([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
    >>> line.coef.round(6), round(line.intercept, 6)
    (array([2.]), 1.0)
    """
    X, y = _as_columns(X), _numbers("y", y)
    if y.ndim > 2 or len(X) != len(y):
        raise ValueError(f"X has {len(X)} rows, so y needs as many, but its shape is {y.shape}")
    is_closed_form, Y = str(method).lower() == "lstsq", y.reshape(len(y), -1)
    if is_closed_form and settings:
        raise TypeError(f"the closed form takes no settings, but got {', '.join(settings)}")
    if unknown := settings.keys() & {"args", "bounds", "loss", "f_scale"}:
        raise TypeError(f"for {', '.join(unknown)}, use mg.least_squares(lambda w: X @ w - y, ...)")

    runs: list[Result] = []
    (Z, x_centre, x_scale), (T, y_centre, y_scale) = (_standardised(A, intercept) for A in (X, Y))
    cutoff, status = np.finfo(float).eps * max(Z.shape), "converged"
    if not is_closed_form:
        # With [Z T] = QR, ‖Zw − t‖ is the same on R's few rows, so every step is as well.
        R = np.linalg.qr(np.hstack([Z, T]), mode="r")
        Z, T = np.hsplit(R, [Z.shape[1]])
    weights, _, rank, S = np.linalg.lstsq(Z, T, cutoff)
    if not is_closed_form:
        start = np.zeros(Z.shape[1])
        runs = [
            least_squares(lambda w, t: Z @ w - t, start, method, args=(t,), **settings) for t in T.T
        ]
        exact, weights = weights, np.column_stack([run.x for run in runs])
        # The loss's curvature is ZᵀZ, whose rounding can hide nearly dependent columns from a run.
        if np.linalg.norm(Z @ (weights - exact), axis=0).max() > SAME_FIT:
            status = "stalled"
        status = next((run.status for run in runs if not run.success), status)
    elif rank and S[0] / S[rank - 1] > (100 if Z.size < 10**6 else 10**4):
        # Wide floats are slow, so a large table gets them only if it may lose half of its digits.
        Z, x_centre, x_scale = _standardised(X.astype(WIDE), intercept)
        T, y_centre, y_scale = _standardised(Y.astype(WIDE), intercept)
        weights = _refined(Z, T, int(rank))

    coef = weights / x_scale[:, None] * y_scale
    offset = (y_centre - x_centre @ coef).astype(np.float64)
    return LinearFit(
        coef.astype(np.float64).reshape(-1, *y.shape[1:]),
        offset if y.ndim == 2 else float(offset[0]),
        status == "converged",
        status,
        runs,
    )


@np.errstate(over="ignore")
def _standardised(A: ndarray, centred: bool) -> tuple[ndarray, ndarray, ndarray]:
    """Columns of length 1, so that their units do not matter; and their centres and scales."""
    # Measured from its first entry, a constant column is exactly 0, with no rounding to be fitted.
    centre = A[0] if centred else np.zeros_like(A[0])
    Z = A - centre
    if centred:
        Z -= (mean := Z.mean(0))
        centre = centre + mean
    lengths = np.sqrt(np.einsum("ij,ij->j", Z, Z))
    for j in np.flatnonzero((lengths < 1e-140) | (lengths > 1e140)):  # squares out of range
        lengths[j] = length(Z[:, j].astype(np.float64)) or 1
    Z /= lengths
    return Z, centre, lengths


def _refined(Z: ndarray, T: ndarray, rank: int) -> ndarray:
    """w = VS⁻¹UᵀT, from the SVD of Z. Then its error is solved for, from wider residuals."""
    U, S, Vt = np.linalg.svd(Z.astype(np.float64), full_matrices=False)
    inverse = Vt[:rank].T / S[:rank]
    weights = (inverse @ (U[:, :rank].T @ T.astype(np.float64))).astype(WIDE)
    for _ in range(REFINEMENTS):
        weights += inverse @ (inverse.T @ (Z.T @ (T - Z @ weights)))
    return weights


def _numbers(name: str, data: ArrayLike) -> ndarray:
    return checked(name, data, np.dtype(np.float64)).astype(np.float64, copy=False)


def _as_columns(X: ArrayLike) -> ndarray:
    X = _numbers("X", X)
    if X.ndim > 2:
        raise ValueError(f"X has one row for each sample, so 1 or 2 axes, not shape {X.shape}")
    return X.reshape(len(X), -1)
