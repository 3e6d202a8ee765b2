"""Smooth functions of a length have their true Hessian at the length's tip."""

import numpy as np
import pytest
from numpy import linalg

import microgradopt as mg

ZERO, EYE = np.zeros(2), np.eye(2)


def matern(v):
    r = np.sqrt(3) * linalg.norm(v) / 0.7
    return 1.3 * (1 + r) * np.exp(-r)


SMOOTH = [
    (lambda v: linalg.norm(3 * v) ** 2, 18 * EYE),
    (lambda v: np.cos(linalg.norm(v)), -EYE),
    (lambda v: linalg.norm(v) ** 3, 0 * EYE),
    (matern, -1.3 * 3 / 0.7**2 * EYE),
    (lambda v: (1 + linalg.norm(v - ZERO)) * np.exp(-linalg.norm(v - ZERO)), -EYE),
    (lambda v: linalg.norm(v) * linalg.norm(v), 2 * EYE),
    (lambda v: np.sum(abs(v) + np.log1p(np.exp(-2 * abs(v)))), EYE),  # ln 2cosh v
    (lambda v: np.sum(np.maximum(v, 0) + np.log1p(np.exp(-abs(v)))), EYE / 4),  # softplus
    (lambda v: np.square(np.hypot(*v)), 2 * EYE),
    (lambda v: np.std(v) ** 2, EYE - 0.5),
    (lambda v: np.sum([1, 2] * abs(v) ** 2), np.diag([2, 4])),
    (lambda v: np.sum(linalg.norm(np.stack([v, v + 1, 2 * v]), axis=1) ** 2), 12 * EYE),
]


@pytest.mark.parametrize(("f", "exact"), SMOOTH)
def test_the_hessian_at_the_tip(f, exact):
    np.testing.assert_allclose(mg.hessian(f)(ZERO), exact, atol=1e-12)
    np.testing.assert_allclose(mg.vmap(mg.hessian(f))(np.array([[1, 2], ZERO]))[1], exact, 0, 1e-12)
    compiled = mg.jit(mg.hessian(f), backend="numpy")
    compiled(np.array([1.0, 2.0]))
    np.testing.assert_allclose(compiled(ZERO), exact, atol=1e-12)


@pytest.mark.parametrize("f", [linalg.norm, np.std, lambda v: np.hypot(*v), lambda v: abs(v).sum()])
def test_the_cone_itself_is_flat_at_its_tip(f):
    assert not mg.grad(f)(ZERO).any() and not mg.hessian(f)(ZERO).any()


def test_distances_between_all_pairs_include_tips():
    def stress(points):
        distances = linalg.norm(points[:, None] - points, axis=-1)
        return np.sum((distances - 1 + np.eye(3)) ** 2)

    assert mg.gradcheck(stress, np.random.default_rng(0).normal(size=(3, 2)), order=3)


def test_a_long_simulation_from_rest_compiles():
    def speed(p):
        v = 0 * p[0]
        for _ in range(60):
            v = v + 0.02 * (p[0] - p[1] * v * abs(v))
        return v

    hessian, p = mg.hessian(speed), np.array([9, 0.5])
    np.testing.assert_allclose(mg.jit(hessian, backend="numpy")(p), hessian(p))


def test_what_the_limit_cannot_tell_is_refused():
    with pytest.raises(FloatingPointError, match="norm"):
        mg.hessian(lambda v: linalg.norm(v) * linalg.norm(2 * v))(ZERO)
    with pytest.raises(FloatingPointError, match="norm"):
        mg.grad(lambda c: mg.hessian(lambda v: np.cos(c * linalg.norm(v)))(ZERO)[0, 0])(2.0)
