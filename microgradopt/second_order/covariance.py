"""How uncertain a fit is. A variable that the data do not determine has an infinite variance."""

import numpy as np
from numpy import ndarray


def from_jacobian(J: ndarray, cost: float, eps: float) -> ndarray:
    """s²(JᵀJ)⁻¹, where s² = ‖r‖²/(rows − rank) estimates the variance of a residual."""
    scale = np.linalg.norm(J, axis=0)
    scale[scale == 0] = 1
    _, S, Vt = np.linalg.svd(np.linalg.qr(J / scale, mode="r"))  # JᵀJ would lose half the digits
    S = np.pad(S, (0, len(Vt) - len(S)))
    is_known = 100 * eps * S[0] < S
    spare = len(J) - is_known.sum()
    return (
        _inverse(S**2, Vt.T, scale, is_known) * (2 * cost / spare)
        if spare
        else np.full(Vt.shape, np.inf)
    )


def from_hessian(H: ndarray, eps: float) -> ndarray:
    """H⁻¹, for a negative log-likelihood."""
    H = np.nan_to_num(H, posinf=0, neginf=0)
    scale = np.sqrt(abs(np.diag(H)))
    scale[scale == 0] = 1
    curvatures, V = np.linalg.eigh(H / scale / scale[:, None])
    return _inverse(curvatures, V, scale, curvatures > 100 * eps * abs(curvatures).max())


def _inverse(curvatures: ndarray, V: ndarray, scale: ndarray, is_known: ndarray) -> ndarray:
    known = V[:, is_known] / scale[:, None]
    covariance = known / curvatures[is_known] @ known.T
    is_lost = (abs(V[:, ~is_known]) > 1e-6).any(1)
    covariance[is_lost] = covariance[:, is_lost] = np.inf
    return covariance
