"""How uncertain a fit is. A variable that the data do not determine has an infinite variance."""

import numpy as np
from numpy import ndarray


def covariance(matrix: ndarray, cost: float | None, is_free: ndarray, eps: float) -> ndarray:
    """From J and the cost, s²(JᵀJ)⁻¹, where s² estimates a residual's variance. From H, H⁻¹."""
    if cost is None:
        H = np.nan_to_num(matrix[is_free][:, is_free], posinf=0, neginf=0)
        scale = np.sqrt(np.where(np.diag(H), abs(np.diag(H)), 1))
        curvatures, V = np.linalg.eigh(H / scale / scale[:, None])
        is_known, variance = curvatures > 100 * eps * abs(curvatures).max(initial=0), 1.0
    else:  # by an SVD, since JᵀJ would lose half of the digits
        J = matrix[:, is_free]
        scale = np.where(J.any(0), np.linalg.norm(J, axis=0), 1)
        _, S, Vt = np.linalg.svd(np.linalg.qr(J / scale, mode="r"))
        curvatures, V = np.pad(S, (0, len(Vt) - len(S))) ** 2, Vt.T
        is_known = curvatures > (100 * eps) ** 2 * curvatures.max(initial=0)
        spare_rows = len(J) - is_known.sum()
        variance, is_known = 2 * cost / max(spare_rows, 1), is_known & (spare_rows > 0)
    known = V[:, is_known] / scale[:, None]
    free = variance * known / curvatures[is_known] @ known.T
    is_lost = (abs(V[:, ~is_known]) > 1e-6).any(1)
    free[is_lost] = free[:, is_lost] = np.inf
    whole = np.zeros((len(is_free), len(is_free)))  # equal bounds fix a variable exactly
    whole[np.ix_(is_free, is_free)] = free
    return whole
