"""Self-scaled Broyden: a quasi-Newton method that picks its own blend of DFP and BFGS."""

import math

from numpy import ndarray

from .quasi_newton import QuasiNewton, outer_products


class SSBroyden(QuasiNewton):
    """G ← [G − Gy(Gy)ᵀ/yᵀGy + φ(yᵀGy)wwᵀ]/τ + ssᵀ/yᵀs (Urbán, Stefanou and Pons 2025).

    Self-scaled Broyden chooses φ and τ anew at each step. With both at 1 it would be BFGS.
    """

    def learn(self, s: ndarray, y: ndarray, g: ndarray, step: float) -> None:
        # It needs Bs, where B = G⁻¹. As s = −αGg, that is −αg, and nothing has to be inverted.
        self._Bs = -step * g if self.state else None
        super().learn(s, y, g, step)

    def update(self, G: ndarray, s: ndarray, y: ndarray, Gy: ndarray) -> None:
        Bs = s / G[0, 0] if self._Bs is None else self._Bs  # the first G is a multiple of I
        ys, yGy = y @ s, y @ Gy
        w = s / ys - Gy / yGy
        phi, tau = self._phi_and_tau(b=s @ Bs / ys, h=yGy / ys)
        G /= tau
        G += outer_products((-1 / yGy / tau, Gy), (phi * yGy / tau, w), (1 / ys, s))

    def _phi_and_tau(self, b: float, h: float) -> tuple[float, float]:
        """b and h are both 1 if G had the curvature along s right. If G was too small, b > 1."""
        a = b * h - 1  # at least 0, but for rounding; 0 if Gy already points along s
        if self.size == 1 or not 1e-12 < a < 1e12:
            return 1.0, 1.0
        # θ = 0 is BFGS and θ = 1 is DFP. Take (1 − b)/b, within limits that keep G well behaved.
        rho = min(1, h * (1 - math.sqrt(a / (1 + a))))
        theta = max((rho - 1) / a, min(1 / rho, (1 - b) / b))
        sigma = 1 + a * theta  # det B, as a multiple of what BFGS would make it
        if not sigma > 0:
            return 1.0, 1.0
        p = sigma ** (-1 / (self.size - 1))  # this τ would undo that, over the other directions
        tau = min(1, 1 / b) * min(p, 1 / theta) if theta > 0 else min(min(1, 1 / b) * p, sigma)
        return (1 - theta) / sigma, tau
