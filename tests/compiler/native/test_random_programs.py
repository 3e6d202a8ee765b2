"""Seeded random programs give the same results eagerly and on both back ends."""

import contextlib
import operator

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import machine

LENGTHS = [1, 2, 3, 4, 5, 8, 9, 16, 17, 33, 40]
UNARY = [
    np.tanh,
    np.sin,
    np.cos,
    np.abs,
    np.negative,
    np.arctan,
    mg.relu,
    mg.sigmoid,
    mg.softplus,
    mg.gelu,
    lambda x: np.exp(np.tanh(x)),
    lambda x: np.expm1(np.sin(x)),
    lambda x: np.log(1 + x * x),
    lambda x: np.sqrt(1 + x**2),
    lambda x: np.tanh(x) ** 3,
    lambda x: (1 + abs(x)) ** -1.3,
    lambda x: np.clip(x, -0.37, 0.61),
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x[:, ::2],
    lambda x: x[[0, -1, 0]],
    lambda x: x[:, [0, 0]],
    lambda x: x[[-1, 0, 0], ::-2],
    lambda x: x.reshape(x.shape[::-1]),
    lambda x: x.mean(0, keepdims=True),
    lambda x: x.mean(1, keepdims=True),
    lambda x: x - x.mean(),
    lambda x: x.max(1, keepdims=True),
    lambda x: x.min(0)[None],
    lambda x: np.cumsum(x, 1) / x.shape[1],
    lambda x: mg.softmax(x, 0),
    lambda x: mg.log_softmax(x, 1),
    lambda x: np.concatenate([x, 2 * x[:1]]),
    lambda x: np.stack([x, x * x], 1).mean((1, 2))[:, None],
    lambda x: (np.stack([x, -x]) @ np.stack([x.T, x.T])).max(0) / x.shape[1],
    lambda x: (x @ x[0])[:, None] / x.shape[1],
    lambda x: (x[:, :, None] * x[:, None, :]).mean(0),
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.logaddexp,
    lambda a, b: a / (1 + b * b),
    lambda a, b: np.maximum(a, b + 0.123),
    lambda a, b: np.where(a > b + 0.123, a, 0.5 * b),
]


def random_program(seed, dtype):
    """A function of three matrices, and such matrices."""
    rng = np.random.default_rng(seed)
    n, m, k = rng.choice(LENGTHS, 3)
    inputs = [rng.normal(size=shape).astype(dtype) for shape in [(n, m), (m, k), (1, m)]]
    choices = rng.integers(10**6, size=(14, 4))

    def f(inputs):
        values = list(inputs)
        for kind, which, i, j in choices:
            a, b = values[-1 - i % 3], values[j % len(values)]
            if kind % 3 == 0 and a.shape[1] == b.shape[0]:
                values.append(a @ b / a.shape[1])
            elif kind % 3 and all(p == q or 1 in (p, q) for p, q in zip(a.shape, b.shape)):
                values.append(BINARY[which % len(BINARY)](a, b))
            else:
                values.append(UNARY[which % len(UNARY)](a))
        return sum(np.mean(np.tanh(value)) for value in values[3:])

    return f, inputs


def check_program(seed, backends):
    dtype, tolerance = [(np.float64, 1e-11), (np.float32, 2e-5)][seed % 2]
    f, inputs = random_program(seed, dtype)
    value, gradients = mg.value_and_grad(f)(inputs)
    for backend in backends:
        compiled_value, compiled = mg.jit(mg.value_and_grad(f), backend=backend)(inputs)
        for got, expected in zip([compiled_value, *compiled], [value, *gradients], strict=True):
            assert got.dtype == expected.dtype == dtype
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("seed", range(40))
def test_random_program(seed):
    check_program(seed, ["numpy", "native"])


@pytest.mark.parametrize("seed", range(100, 130))
def test_random_program_in_blocks_at_each_width(seed, cut_finely):
    cut_finely([1, 2, 5, 32][seed % 4], 1 + seed % 5, ["128", "256", "512"][seed % 3])
    check_program(seed, ["native"])


def some_axes(rng, x):
    return tuple(k for k in range(x.ndim) if rng.random() < 0.5)


def some_key(rng, x):
    parts = [slice(None), slice(None, None, -1), slice(1, None), slice(None, None, 2), -1, [0, -1]]
    return tuple(parts[k] for k in rng.integers(len(parts), size=rng.integers(x.ndim + 1)))


# On small whole numbers these are exact, so every back end must agree to the bit.
EXACT = [
    *(
        lambda rng, a, b, f=f: f(a, b)
        for f in [operator.add, operator.add, operator.sub, operator.mul, np.less, np.matmul]
    ),
    lambda rng, a, b: np.where(np.greater(a, 0), a, b),
    lambda rng, a, b: np.stack([a, b], -1),
    lambda rng, a, b: a[some_key(rng, a)],
    lambda rng, a, b: a.transpose(rng.permutation(a.ndim).tolist()),
    lambda rng, a, b: a.reshape(a.shape[::-1]),
    lambda rng, a, b: a.sum(some_axes(rng, a)),
    lambda rng, a, b: a.max(some_axes(rng, a), keepdims=True),
    lambda rng, a, b: a.mT @ a,
    lambda rng, a, b: abs(a) % 5,
    lambda rng, a, b: a.astype(np.float32),
    lambda rng, a, b: mg.grad(lambda x: np.sum(x[some_key(rng, x)] ** 2))(a),
]


def random_step(seed):
    """Arguments, state, and a function of them all that returns results and the next state."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 1, 2, 3, 5, 9, 19] + [0] * (seed % 7 == 0), seed % 5).tolist())
    dtypes = [np.float64, np.float64, np.float32, np.int64, np.uint8, bool][: 3 + seed % 2 * 3]
    shapes = [shape, shape[1:], shape, shape]
    x, y, *state = (np.array(rng.integers(-3, 4, s)).astype(rng.choice(dtypes)) for s in shapes)
    arguments, steps = [x, y, 2.0, 3], []

    def take(step, values):
        which, i, j = step
        return EXACT[which](np.random.default_rng(step), values[i], values[j])

    values = arguments + state
    for _ in range(24):
        step = rng.integers([len(EXACT), len(values), len(values)]).tolist()
        with contextlib.suppress(AttributeError, IndexError, OverflowError, TypeError, ValueError):
            value = take(step, values)  # unless NumPy refuses these shapes or dtypes
            if np.size(value) < 20_000 and np.all(np.abs(np.asarray(value, float)) < 100):
                steps.append(step)
                values.append(value)
    kinds = [(np.shape(value), np.result_type(value)) for value in values]
    latest = [max(k for k, kind in enumerate(kinds) if kind == (s.shape, s.dtype)) for s in state]

    def f(*inputs):
        values = list(inputs)
        for step in steps:
            values.append(take(step, values))
        return [*values[-3:], values[latest[0]]], [values[k] for k in latest]

    return arguments, state, f


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("seed", range(100))
def test_random_step_with_state_and_mixed_dtypes(seed, backend, cut_finely):
    if seed % 3:
        cut_finely([1, 2, 5, 32][seed % 4], 1 + seed % 3)
    arguments, state, f = random_step(seed)
    tensors = [mg.Tensor(array) for array in state]

    def step(*arguments):
        results, new_state = f(*arguments, *(x.data for x in tensors))
        results, new_state = ([np.copy(y) for y in ys] for ys in (results, new_state))  # not views
        for x, new in zip(tensors, new_state):
            x.assign(new)
        return results

    results, new_state = f(*arguments, *state)
    compiled = mg.jit(step, backend=backend)(*arguments) + [x.data for x in tensors]
    for got, expected in zip(compiled, results + new_state, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


def test_kernels_name_no_vendor():
    check_program(0, ["native"])
    kernels = machine.this_machine().addresses
    text = machine.module_text({kernel: f"k{n}" for n, kernel in enumerate(kernels)})
    assert "fmuladd" in text
    assert not any(word in text for word in ["llvm.x86", "llvm.aarch64", " fast ", "nnan", "ninf"])
