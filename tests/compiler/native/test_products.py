"""Matrix products of every size and layout, with what is folded into them."""

import itertools

import numpy as np
import pytest

import microgradopt as mg

from .support import FLOATS, WIDTHS, native, whole_numbers


@pytest.mark.parametrize("dtype", FLOATS)
def test_products_of_awkward_sizes_and_layouts(dtype):
    rng = np.random.default_rng(0)

    def f(a, b, at, bt):
        return a @ b, at.T @ b, a @ bt.T, at.T @ bt.T, a @ b[:, 0], a[0] @ b, a[::-1] @ b[:, ::2]

    product = native(f)
    for m, k, n in itertools.product([1, 3, 9, 37], [1, 5, 32], [1, 2, 7, 16, 33, 70]):
        a, b = (rng.integers(-9, 9, shape).astype(dtype) for shape in [(m, k), (k, n)])
        arguments = a, b, a.T.copy(), b.T.copy()
        for got, expected in zip(product(*arguments), f(*arguments)):
            np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 4, 5), (5, 6)],
        [(2, 1, 4, 5), (3, 5, 9)],
        [(2, 3, 4, 1), (2, 3, 1, 17)],
        [(5,), (3, 5, 2)],
        [(400, 300), (300, 200)],
        [(40, 700), (700, 256)],
        [(0, 3), (3, 2)],
        [(2, 0), (0, 2)],
    ],
)
def test_batched_large_and_empty_products(shapes):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(float) for shape in shapes)
    np.testing.assert_array_equal(native(lambda a, b: (a + 1) @ b - 1)(a, b), (a + 1) @ b - 1)


@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_product_added_to_its_own_target_counts_each_column_once(dtype, bits, use_machine):
    use_machine(bits)
    for height, depth, width in itertools.product([1, 7], [3, 1100], [4, 9, 17, 19, 33, 65, 131]):
        a, b = whole_numbers(height, depth, dtype=dtype), whole_numbers(depth, width, dtype=dtype)
        total = mg.Tensor(np.ones((height, width), dtype))
        native(lambda a, b, total=total: total.assign(np.maximum(total.data + a @ b, 0)))(a, b)
        np.testing.assert_array_equal(total.data, np.maximum(1 + a @ b, 0), strict=True)


def test_a_product_may_replace_its_own_factor():
    w = mg.Tensor(whole_numbers(19, 19))
    expected = w.data @ w.data
    native(lambda: w.assign(w.data @ w.data))()
    np.testing.assert_array_equal(w.data, expected)


@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(301, 17), (3, 2049), (12, 2100), (2, 38, 2065), (301, 2051)])
def test_a_vector_and_a_matrix_with_long_rows(shape, dtype, bits, use_machine):
    def f(matrix, left, right):
        return left @ matrix, matrix @ right, matrix.mT @ left, right @ matrix.mT, matrix.sum(-2)

    use_machine(bits)
    arguments = [whole_numbers(*s, dtype=dtype) for s in (shape, shape[-2:-1], shape[-1:])]
    for got, expected in zip(native(f)(*arguments), f(*arguments)):
        np.testing.assert_array_equal(got, expected, strict=True)
