"""Factorizations where values repeat or vanish: the derivative is right, or an error."""

import numpy as np
import pytest
from numpy import linalg

import microgradopt as mg

TURN = linalg.qr(np.random.default_rng(0).normal(size=(3, 3))).Q
REPEATED = TURN @ np.diag([2.0, 2, 5]) @ TURN.T  # equal but for rounding
LOW_RANK = np.outer([1.0, 2, 3, 4], [1, -1, 2])


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.sum(np.log(linalg.eigvalsh(a))), REPEATED),
        (lambda a: np.sum((linalg.eigvalsh(a) - 2) ** 2), REPEATED),
        (lambda a: linalg.eigh(a).eigenvectors[:, -1] ** 2, REPEATED),
        (lambda a: linalg.norm(a, "nuc", (1, 2)), np.stack([REPEATED, TURN])),
        (lambda a: linalg.svd(a).U[:, 0] ** 2, LOW_RANK),
        (lambda a: linalg.norm(a, 2), LOW_RANK),
    ],
)
def test_what_is_smooth_has_a_gradient_but_its_hessian_is_refused(f, a):
    assert mg.gradcheck(f, a, order=1)
    with pytest.raises(FloatingPointError, match="second derivative"):
        mg.hessian(lambda a: np.sum(f(a)))(a)


def matrix_root(a):
    w, V = linalg.eigh(a)
    return V * np.sqrt(w) @ V.T


@pytest.mark.parametrize("transform", [lambda f: f, mg.jit])
@pytest.mark.parametrize(
    ("f", "a", "cause"),
    [
        (matrix_root, REPEATED, "repeated eigenvalue"),
        (lambda a: linalg.svd(a, False).U, LOW_RANK, "repeated or 0"),
        (lambda a: linalg.qr(a).R, LOW_RANK, "dependent"),
    ],
)
def test_vectors_that_are_not_unique_are_refused(f, a, cause, transform):
    gradient = transform(mg.grad(lambda a: np.sum(np.sin(f(a)))))
    gradient(a + np.eye(*a.shape) * [0.1, 0.2, 0.3])
    with pytest.raises(FloatingPointError, match=cause):
        gradient(a)


def test_the_spare_columns_of_a_full_svd_are_refused():
    a = np.random.default_rng(0).normal(size=(4, 2))
    assert mg.gradcheck(lambda a: linalg.svd(a).U[:, :2], a)
    with pytest.raises(FloatingPointError, match="full_matrices=False"):
        mg.grad(lambda a: linalg.svd(a).U.sum())(a)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.cholesky(a, upper=True),
        lambda a: linalg.eigh(a, "U"),
        lambda a: linalg.svd(a),
        lambda a: linalg.qr(a),
    ],
)
def test_third_derivatives(f):
    noise = np.random.default_rng(1).normal(size=(3, 3))
    assert mg.gradcheck(f, np.diag([3.0, 5, 8]) + 0.3 * noise, order=3)
