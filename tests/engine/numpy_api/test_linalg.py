"""Linear systems, determinants and norms, also where the matrix is singular."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import linalg

import microgradopt as mg

from .checks import any_shape, check, quick

OF_A_MATRIX = {
    "trace": np.trace,
    "diagonal": np.diagonal,
    "diag of a matrix": np.diag,
    "diag of a vector": lambda x, k: np.diag(x[0], k),
    "tril": np.tril,
    "triu": np.triu,
    "matrix_transpose": lambda x, k: np.matrix_transpose(x),
    **{
        f"norm {order}": lambda x, k, order=order: np.linalg.norm(x, order, keepdims=k > 0)
        for order in (None, "fro", 1, -1, np.inf, -np.inf)
    },
}


@pytest.mark.parametrize("name", OF_A_MATRIX)
@quick(4)
@given(any_shape(2, 2), st.integers(-2, 2))
def test_of_a_matrix(name, shape, offset):
    check(lambda x: OF_A_MATRIX[name](x, offset), shape)


def dominant(a):
    return a + 3 * np.eye(a.shape[-1], dtype=a.dtype)


@pytest.mark.parametrize("batch", [(), (2,)])
@quick(4)
@given(st.integers(1, 3), st.sampled_from([None, (), (2,), (3, 1)]))
def test_solve_and_inv(batch, n, right):
    b = (n,) if right is None else (*right, n, 2)
    check(lambda a, b: np.linalg.solve(dominant(a), b), (*batch, n, n), b)
    check(lambda a: np.linalg.inv(dominant(a)), (*batch, n, n))


def of_rank(rank, rows, columns):
    rng = np.random.default_rng(0)
    return [rng.normal(size=(rows, rank)), rng.normal(size=(rank, columns))]


@pytest.mark.parametrize("rank", [0, 2, 3])
def test_the_determinant_of_a_singular_matrix(rank):
    singular = np.matmul(*of_rank(rank, 4, 4))
    assert mg.gradcheck(linalg.det, np.stack([singular, dominant(singular)]), order=3, step=1e-4)


@pytest.mark.parametrize("n", [2, 6])
def test_a_recorded_determinant_meets_a_singular_matrix(n):
    gradient = mg.jit(mg.grad(linalg.det), backend="numpy")
    for diagonal in (np.ones(n), 2 * np.ones(n), np.arange(float(n))):
        others = [np.prod(np.delete(diagonal, k)) for k in range(n)]
        np.testing.assert_allclose(gradient(np.diag(diagonal)), np.diag(others))


@pytest.mark.parametrize("shape", [(5, 3), (3, 5), (4, 4)])
def test_pinv_and_lstsq_at_a_low_rank_that_stays(shape):
    b = np.arange(shape[0], dtype=float)
    assert mg.gradcheck(lambda p: linalg.pinv(p[0] @ p[1], 1e-10), of_rank(2, *shape))
    assert mg.gradcheck(lambda p: linalg.lstsq(p[0] @ p[1], b, 1e-10)[0], of_rank(2, *shape))
    _, residuals, rank, _ = linalg.lstsq(mg.Tensor(np.matmul(*of_rank(2, *shape))), b)
    assert (rank, residuals.shape) == (2, (0,))


def test_pinv_refuses_a_cutoff_that_drops_part_of_the_matrix():
    with pytest.raises(FloatingPointError, match="rcond"):
        mg.grad(lambda a: linalg.pinv(a, 0.1).sum())(np.diag([1, 0.05]))


def test_the_gradient_of_lstsq_loses_no_more_digits_than_its_value():
    U, V = (linalg.qr(x).Q for x in of_rank(3, 8, 3))
    a = U * [1, 1e-4, 1e-9] @ V
    b = a.sum(1)  # so x is all ones, and nothing is left over
    exact = -np.outer(linalg.pinv(a).sum(0), np.ones(3))
    found = mg.grad(lambda a: linalg.lstsq(a, b)[0].sum())(a)
    np.testing.assert_allclose(found, exact, atol=1e-5 * abs(exact).max())
