"""The native back end against NumPy: accuracy, dtypes, layouts and awkward sizes."""

import itertools
import operator
import os
import threading

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import calls, machine, plan

FLOATS = [np.float64, np.float32]


def native(f):
    return mg.jit(f, backend="native")


def whole_range(dtype):
    """Random bit patterns, which cover every exponent; the usual ranges densely; and the edges."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(100_000 * info.dtype.itemsize), dtype)
    dense = [rng.uniform(-limit, limit, 40_000) for limit in (1e-3, 1, 3, 25, 110, 760, 1e6)]
    edges = [0, np.inf, np.nan, 1, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    near_one = 1 + np.arange(-50, 50) * info.eps
    multiples_of_pi = np.arange(1, 5000) * np.pi / 2
    rest = np.concatenate([*dense, edges, np.negative(edges), near_one, multiples_of_pi])
    return np.concatenate([patterns, rest.astype(dtype)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("f", [np.exp, np.log, np.tanh, np.expm1, np.log1p, np.sin, np.cos])
def test_within_4_ulp_over_the_whole_range(f, dtype):
    x = whole_range(dtype)
    with np.errstate(all="ignore"):
        exact = f(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        got = native(f)(x)
        finite = np.isfinite(rounded)
        errors = abs(got[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert np.nanmax(errors) <= 4
    assert np.isfinite(got[finite]).all()


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinity_behave_as_in_numpy(dtype):
    special = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -2.0, 0.5], dtype)
    a, b = (x.ravel() for x in np.meshgrid(special, special))
    binary = [np.maximum, np.minimum, np.add, np.multiply, np.divide, np.power, np.less_equal]

    def f(a, b):
        unary = [np.sign(a), np.sqrt(a), np.floor(a), a**-1, a**0, np.isfinite(a), mg.relu(a)]
        rows = a.reshape(8, 8) * b.reshape(8, 8)
        reduced = [np.max(rows, 0), np.min(rows, 1), np.sum(rows, 1), rows @ rows]
        return [g(a, b) for g in binary] + [a == b, a != b, mg.sigmoid(a) > 0.5] + unary + reduced

    with np.errstate(all="ignore"):
        for got, expected in zip(native(f)(a, b), f(a, b), strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-6, strict=True)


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
        [(0, 3), (3, 2)],
        [(2, 0), (0, 2)],
    ],
)
def test_batched_large_and_empty_products(shapes):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape).astype(float) for shape in shapes)
    np.testing.assert_array_equal(native(lambda a, b: (a + 1) @ b - 1)(a, b), (a + 1) @ b - 1)


@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 19, 1), (17, 2, 33)])
def test_reductions_over_every_set_of_axes(shape):
    x = np.random.default_rng(0).integers(-99, 99, shape)
    axes = [axis for n in range(4) for axis in itertools.combinations(range(3), n)]

    def f(x):
        return [g(y, axis) for y in (x, (x / 2).T) for g in (np.sum, np.max) for axis in axes]

    for got, expected in zip(native(f)(x), f(x)):
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("others", [(), (slice(1, None),), (slice(None), slice(None, None, -2))])
@pytest.mark.parametrize("rows", [np.array(2), np.array([3, -1, 0, 3]), np.array([[1, 1], [0, 2]])])
def test_picking_rows_and_its_gradient(rows, others):
    f = mg.value_and_grad(lambda x, rows: np.sum(x[rows, *others] ** 2))
    x = np.arange(60.0).reshape(4, 3, 5)
    for got, expected in zip(native(f)(x, rows), f(x, rows)):
        np.testing.assert_array_equal(got, expected)


def test_a_long_float32_sum_does_not_drift():
    x = np.full(4_000_000, 0.1, np.float32)
    assert native(np.sum)(x) == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint8, np.int64, np.uint64, np.float16, ">f8"])
def test_other_dtypes(dtype):
    x = np.arange(37).astype(dtype)
    binary = [operator.add, operator.mul, operator.lt, operator.eq, np.maximum, np.logical_and]

    def f(x, y):
        mixed = [g(x, other) for g in binary for other in (x[::-1], y, 3, 2.5)]
        return [*mixed, x < 1000, x > -1, x / 3, x.sum(), np.max(x), x.astype(np.int32), abs(x)]

    y = np.arange(37) - 9
    for got, expected in zip(native(f)(x, y), f(x, y), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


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


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_shared_calls_in_a_forked_process(monkeypatch):
    monkeypatch.setattr(machine.this_machine(), "cores", 2)
    compiled, x = native(lambda x: 2 * x + 1), np.arange(2e6)
    compiled(x)
    child = os.fork()
    if child == 0:
        try:
            os._exit(not np.array_equal(compiled(x), 2 * x + 1) or threading.active_count() != 2)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_large_arguments_are_read_in_place_or_copied():
    shape = (400, 400)
    w = mg.Tensor(np.zeros(shape))

    def step(x):
        w.assign(x.T + 1)
        return x[::-1] * 2

    compiled, x = native(step), np.arange(160_000.0).reshape(shape)
    frozen = x + 5
    frozen.flags.writeable = False
    for argument in [x, x + 1, x.T, frozen, w.data, x, np.broadcast_to(x[0], shape)]:
        before = argument.copy()
        np.testing.assert_array_equal(compiled(argument), before[::-1] * 2)
        np.testing.assert_array_equal(w.data, before.T + 1)
        x += 1


def test_a_second_thread_changes_no_bit(monkeypatch):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(203, 150)), rng.integers(7, size=203)

    def weights(cores):
        monkeypatch.setattr(machine.this_machine(), "cores", cores)
        model = mg.nn.MLP([150, 171, 93, 7], "tanh", seed=0)
        mg.fit(model, X, y, epochs=20, batch_size=None)
        return np.concatenate([p.data.ravel() for p in model.parameters()])

    np.testing.assert_array_equal(weights(1), weights(2))


def test_every_kind_of_call_can_be_shared(monkeypatch):
    monkeypatch.setattr(machine.this_machine(), "cores", 2)
    monkeypatch.setattr(calls, "SHARE_FROM_CYCLES", 0)
    x = np.random.default_rng(0).integers(-9, 9, (5, 37, 19)).astype(float)

    def f(x):
        return x * 2 + 1, x + x[0], (x * x).sum(2), x.max(1), x @ x.mT, x[0].T @ x[1], x[:, ::2] - 1

    compiled = native(f)
    for _ in range(20):
        for got, expected in zip(compiled(x), f(x)):
            np.testing.assert_array_equal(got, expected)


def test_fit_is_the_same_when_its_data_and_row_numbers_are_borrowed(monkeypatch):
    X, y = mg.datasets.moons(70)

    def losses(smallest):
        monkeypatch.setattr(plan, "BORROW_FROM", smallest)
        return mg.fit(mg.nn.MLP([2, 5, 2], seed=0), X, y, epochs=3, seed=0).loss

    np.testing.assert_array_equal(losses(1), losses(2**20))


def test_a_long_program():
    def chain(x):
        for k in range(700):
            x = np.tanh(x * 1.01 + k % 3)
        return x.sum()

    x = np.linspace(-1, 1, 21)
    for backend in ("numpy", "native"):
        np.testing.assert_allclose(mg.jit(chain, backend=backend)(x), chain(x), rtol=1e-13)


def test_a_second_fit_compiles_nothing():
    X, y = mg.datasets.moons()
    mg.fit(mg.nn.MLP([2, 16, 2], seed=0), X, y, epochs=2)
    compiled = len(machine.this_machine().addresses)
    mg.fit(mg.nn.MLP([2, 16, 2], seed=1), X, y, epochs=3, lr=0.002)
    assert len(machine.this_machine().addresses) == compiled > 0
