"""Solving Levenberg-Marquardt's equations, (JᵀJ + μD)p = −Jᵀr, for one J and many μ."""

import numpy as np
from numpy import ndarray

FEW_WEIGHTS = 50  # up to here an SVD is cheap, and the weights are likely to have different units
FIRST_DAMPING = 1e-3


class Damped:
    """With few weights, or little damping, from JᵀJ = VΛVᵀ. Otherwise by solving anew for each μ.

    `gram` is JᵀJ, if there are few weights. `scale` is √D. Any rows of J beyond r have residual 0.
    """

    def __init__(
        self, r: ndarray, J: ndarray, gram: ndarray | None, scale: ndarray, damping: float
    ) -> None:
        self.scale, self._r, self._J = scale, r, J
        self._is_factored, self._U = gram is not None or damping < 1e-12, None
        if not self._is_factored:
            J = self._J = J / scale
            self._gram = J @ J.T if len(J) < len(scale) else J.T @ J  # the smaller system will do
            self._diagonal = np.diag(self._gram) * (1 + 1e-14)  # μ is never lost in rounding
            return
        if gram is not None:  # in the units that make D the identity
            self._squares, self._V = np.linalg.eigh(gram / scale / scale[:, None])
        if gram is None or self._squares[0] < 1e-11 * self._squares[-1]:
            U, S, Vt = np.linalg.svd(J / scale, full_matrices=False)  # it loses half as many digits
            S[16 * np.finfo(float).eps * S[0] > S] = 0
            self._squares, self._V, self._U = S * S, Vt.T, U * S
        self._slopes = self._slopes_of(r)

    def _slopes_of(self, r: ndarray) -> ndarray:
        """Jᵀr along each eigenvector."""
        if self._U is None:
            return r @ self._J[: len(r)] / self.scale @ self._V
        return r @ self._U[: len(r)]

    def step(self, damping: float, r: ndarray | None = None) -> ndarray:
        """p, for the residuals of the point or for others."""
        if self._is_factored:
            slopes = self._slopes if r is None else self._slopes_of(r)
            return self._V @ (slopes / (-damping - self._squares)) / self.scale
        J, r = self._J, np.pad(self._r if r is None else r, (0, len(self._J) - len(self._r)))
        np.fill_diagonal(self._gram, self._diagonal + damping)
        if len(J) < len(self.scale):  # (JᵀJ + μI)⁻¹Jᵀ = Jᵀ(JJᵀ + μI)⁻¹
            return -np.linalg.solve(self._gram, r) @ J / self.scale
        return -np.linalg.solve(self._gram, r @ J) / self.scale

    def first_damping(self, reach: float) -> float:
        """The first step may be as long as x itself, whose length is `reach`."""
        return self._shortened(1e-12, reach) if self._is_factored and reach else FIRST_DAMPING

    def damping_for(self, damping: float, size: float, growth: float) -> float:
        """The damping that makes a step of this `size` longer by the factor `growth`."""
        if not self._is_factored or growth == 1:
            return float(damping / growth**1.6)
        return self._shortened(damping / 100 if growth > 1 else damping, growth * size)

    def _shortened(self, damping: float, size: float) -> float:
        """Raise μ until the step has this size: Newton's method on 1/‖p‖, nearly linear in μ."""
        slopes = self._slopes / size
        for _ in range(20):
            p = slopes / (self._squares + damping)
            if not 1.2 < (square := float(p @ p)) < np.inf:
                break
            damping += (square**0.5 - 1) * square / float(p @ (p / (self._squares + damping)))
        return damping
