"""Solving Levenberg-Marquardt's equations, (JᵀJ + μD)p = −Jᵀr, for one J and many μ."""

import numpy as np
from numpy import ndarray

FEW_WEIGHTS = 50  # up to here an SVD is cheap, and the weights are likely to have different units
FIRST_DAMPING = 1e-3


class Damped:
    """With few weights, or little damping, from JᵀJ = VΛVᵀ. Otherwise by solving anew for each μ.

    `scale` is √D. If J has more rows than r, their residuals are 0.
    """

    def __init__(self, J: ndarray, scale: ndarray, damping: float) -> None:
        self.scale, self._J = scale, J
        self._is_wide = len(J) < len(scale)
        self._squares: ndarray | None = None  # Λ, in the units that make D the identity
        self._U: ndarray | None = None
        if len(scale) > FEW_WEIGHTS and damping > 1e-12:
            J = self._J = J / scale
            self._gram = J @ J.T if self._is_wide else J.T @ J  # the smaller system will do
            self._diagonal = np.diag(self._gram) * (1 + 1e-14)  # μ is never lost in rounding
            return
        if len(scale) <= FEW_WEIGHTS:
            self._squares, self._V = np.linalg.eigh(J.T @ J / scale / scale[:, None])
        if self._squares is None or self._squares[0] < 1e-11 * self._squares[-1]:
            U, S, Vt = np.linalg.svd(J / scale, full_matrices=False)  # it loses half as many digits
            S[16 * np.finfo(float).eps * S[0] > S] = 0
            self._squares, self._V, self._U = S * S, Vt.T, U * S

    def step(self, r: ndarray, damping: float) -> ndarray:
        if self._squares is not None:
            return self._V @ (self._slopes(r) / (-damping - self._squares)) / self.scale
        J, r = self._J, np.pad(r, (0, len(self._J) - len(r)))
        np.fill_diagonal(self._gram, self._diagonal + damping)
        if self._is_wide:  # (JᵀJ + μI)⁻¹Jᵀ = Jᵀ(JJᵀ + μI)⁻¹
            return -np.linalg.solve(self._gram, r) @ J / self.scale
        return -np.linalg.solve(self._gram, r @ J) / self.scale

    def _slopes(self, r: ndarray) -> ndarray:
        """Jᵀr along each eigenvector."""
        if self._U is None:
            return r @ self._J[: len(r)] / self.scale @ self._V
        return r @ self._U[: len(r)]

    def first_damping(self, r: ndarray, reach: float) -> float:
        """The first step may be as long as x itself, whose length is `reach`."""
        if self._squares is None or not reach:
            return FIRST_DAMPING
        return self.damping_for(r, 1e-12, reach, 1.0001)

    def damping_for(self, r: ndarray, damping: float, size: float, growth: float) -> float:
        """The damping that makes a step of this `size` longer by the factor `growth`."""
        if self._squares is None or growth == 1:
            return damping / growth**1.6
        wanted, squares = growth * size, self._squares.tolist()
        slopes, damping = (
            (self._slopes(r) / wanted).tolist(),
            damping / 100 if growth > 1 else damping,
        )
        for _ in range(20):  # Newton's method on 1/size, which is nearly linear in μ (Moré 1978)
            parts = [(g / (s + damping)) * (g / (s + damping)) for g, s in zip(slopes, squares)]
            if not 1.2 < (square := sum(parts)) < np.inf:
                break
            slope = sum([part / (s + damping) for part, s in zip(parts, squares)])
            damping += (square**0.5 - 1) * square / slope
        return damping
