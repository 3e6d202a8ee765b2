"""Picking rows, and overwriting state only when its old values are needed no more."""

import numpy as np
import pytest

import microgradopt as mg

from .support import native


@pytest.mark.parametrize("others", [(), (slice(1, None),), (slice(None), slice(None, None, -2))])
@pytest.mark.parametrize("rows", [np.array(2), np.array([3, -1, 0, 3]), np.array([[1, 1], [0, 2]])])
def test_picking_rows_and_its_gradient(rows, others):
    f = mg.value_and_grad(lambda x, rows: np.sum(x[rows, *others] ** 2))
    x = np.arange(60.0).reshape(4, 3, 5)
    for got, expected in zip(native(f)(x, rows), f(x, rows)):
        np.testing.assert_array_equal(got, expected)


def test_state_that_reads_other_state():
    a, b = mg.Tensor(np.arange(36.0).reshape(6, 6)), mg.Tensor(np.ones((6, 6)))
    c = mg.Tensor(np.arange(19.0))

    def step():
        old = a.data
        a.data, b.data = b.data.T + 1, old.T * 2
        c.data = c.data[::-1] + c.data[0]
        return old

    start = [x.data.copy() for x in (a, b, c)]
    expected = [step().copy() for _ in range(3)], [x.data.copy() for x in (a, b, c)]
    for backend in ("numpy", "native"):
        a.data, b.data, c.data = start
        compiled = mg.jit(step, backend=backend)
        np.testing.assert_array_equal([compiled() for _ in range(3)], expected[0])
        for x, final in zip((a, b, c), expected[1]):
            np.testing.assert_array_equal(x.data, final)


@pytest.mark.parametrize("shape", [(5,), (19,), (37,), (3, 21)])
def test_a_loop_that_overwrites_state_and_has_other_outputs(shape):
    w, latest = mg.Tensor(np.zeros(shape)), mg.Tensor(np.zeros(shape))

    def step(x):
        new = w.data + x
        w.data, latest.data = new, 2 * new
        return new

    compiled, x = native(step), np.ones(shape[-1])
    for k in range(1, 4):
        np.testing.assert_array_equal([compiled(x), w.data, latest.data / 2], k)


def test_a_long_program():
    def chain(x):
        for k in range(700):
            x = np.tanh(x * 1.01 + k % 3)
        return x.sum()

    x = np.linspace(-1, 1, 21)
    for backend in ("numpy", "native"):
        np.testing.assert_allclose(mg.jit(chain, backend=backend)(x), chain(x), rtol=1e-13)
