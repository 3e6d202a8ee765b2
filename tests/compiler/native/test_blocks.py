"""Programs that run a block of rows at a time."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import NativeProgram, blocks

from .support import FLOATS, native, recorded


def network(weights, x):
    return np.tanh(x @ weights[0] + weights[1]) @ weights[2]


def normalised(h):
    return (h - h.mean(0)) / np.sqrt(h.var(0) + 1)


LOSSES = {
    "cross-entropy": lambda w, x, y: mg.nn.cross_entropy(network(w, x), y),
    "weighted": lambda w, x, y: mg.nn.cross_entropy(network(w, x), y, np.array([1.0, 2, 3])),
    "root of a mean": lambda w, x, y: np.sqrt(np.mean((network(w, x)[:, 0] - y) ** 2)),
    "batch norm": lambda w, x, y: np.mean(np.sin(normalised(x @ w[0] + w[1]) @ w[2])),
    "pairs of rows": lambda w, x, y: np.mean(np.tanh(network(w, x) @ network(w, x).T)),
    "worst row": lambda w, x, y: np.max(network(w, x) ** 2),
    "an op left to NumPy": lambda w, x, y: np.mean(np.arctan(network(w, x)) ** 2),
    "embedding": lambda w, x, y: np.mean(np.sin(w[0][y] * (x @ w[0] + w[1]) @ w[2])),
    "sequences": lambda w, x, y: np.mean(network(w, np.stack([x, -2 * x], 1).reshape(-1, 6)) ** 2),
}


def example(rows):
    rng = np.random.default_rng(0)
    weights = [rng.normal(size=shape) / 2 for shape in [(6, 21), (21,), (21, 3)]]
    return weights, rng.normal(size=(rows, 6)), rng.integers(3, size=rows)


@pytest.mark.parametrize("shares", [1, 2, 7])
@pytest.mark.parametrize("name", LOSSES)
def test_values_and_gradients_are_the_eager_ones(name, shares, cut_finely):
    cut_finely(shares, rows=5)
    f, arguments = mg.value_and_grad(LOSSES[name]), example(47)
    (value, gradients), (eager_value, eager) = native(f)(*arguments), f(*arguments)
    for got, expected in zip([value, *gradients], [eager_value, *eager], strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-10, atol=1e-13)


ACROSS_ROWS = {
    "differences": lambda h, v: np.diff(h, axis=0) * v[1:, None],
    "running sums": lambda h, v: np.cumsum(h, 0) * v[:, None],
    "reversed": lambda h, v: h * h[::-1] * v[:, None],
    "the first row": lambda h, v: h * h[0] + h[-1, 0],
    "two lengths": lambda h, v: h * np.exp(h[::3]).mean(0),
    "a Gram matrix": lambda h, v: h @ (h.T @ h) / 50,
    "softmax down the columns": lambda h, v: mg.softmax(h, axis=0) * v[:, None],
    "reshaped the other way": lambda h, v: h.reshape(h.shape[::-1]) * v,
    "pairs of neighbours": lambda h, v: h.reshape(-1, 2, h.shape[1]).prod(1),
    "stacked": lambda h, v: np.concatenate([h, 2 * h]) * np.tile(v, 2)[:, None],
    "rows against columns": lambda h, v: h[:, :6].sum(1)[:6] * h.sum(0)[:6],
}


@pytest.mark.parametrize("width", [7, 22])
@pytest.mark.parametrize("name", ACROSS_ROWS)
def test_second_derivatives_where_rows_meet(name, width, cut_finely):
    def loss(w, x, v):
        return np.mean(np.cos(ACROSS_ROWS[name](np.tanh(x @ w), v)))

    cut_finely(3, rows=3)  # so the last block has one row
    f = mg.value_and_grad(lambda w, x, v: np.sum(mg.grad(loss)(w, x, v) ** 2))
    rng = np.random.default_rng(0)
    arguments = [rng.normal(size=shape) / 2 for shape in [(width, width), (22, width), 22]]
    for got, expected in zip(native(f)(*arguments), f(*arguments)):
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-13)


def test_a_batch_picked_from_a_large_table_runs_in_blocks():
    weights, x, y = example(200_000)
    gradient = mg.grad(lambda w, x, y, rows: LOSSES["cross-entropy"](w, x[rows], y[rows]))
    program = NativeProgram(recorded(gradient, weights, x, y, np.arange(2000)))
    assert any(call.kernel is blocks.sweep_kernel for call in program.table.positions)


@pytest.mark.parametrize("name", ["cross-entropy", "weighted", "sequences"])
def test_memory_does_not_grow_with_the_batch(name, use_machine):
    use_machine(cores=2)
    programs = (recorded(mg.grad(LOSSES[name]), *example(rows)) for rows in (20_000, 100_000))
    small, large = (NativeProgram(program).arena_size for program in programs)
    assert large < 1.5 * small and large < 2**21


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("rows", "batch_size"), [(203, 64), (3001, None), (40, 5)])
def test_the_number_of_threads_changes_no_bit(rows, batch_size, dtype, use_machine):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(rows, 150)), rng.integers(7, size=rows)

    def weights(count):
        use_machine(cores=count)
        model = mg.nn.MLP([150, 171, 93, 7], "tanh", seed=0, dtype=dtype)
        mg.fit(model, X, y, epochs=4, batch_size=batch_size, seed=0, warn=False)
        return np.concatenate([p.data.ravel() for p in model.parameters()]).tobytes()

    assert weights(1) == weights(2) == weights(3)


@pytest.mark.parametrize("row", [0, 2500, 4999])
def test_a_bad_label_in_any_block_changes_no_weight(row, use_machine):
    use_machine(cores=2)
    model, (_, X, y) = mg.nn.MLP([6, 20, 3], seed=0), example(5000)
    adam = mg.optim.Adam(model.parameters())
    step = native(lambda X, y: adam.step(lambda: mg.nn.cross_entropy(model(X), y)))
    step(X, y), step(X, y), step(X, y)
    before, y[row] = [p.data.copy() for p in model.parameters()], 3
    with pytest.raises(ValueError, match="labels must be"):
        step(X, y)
    assert all(np.array_equal(p.data, old) for p, old in zip(model.parameters(), before))
