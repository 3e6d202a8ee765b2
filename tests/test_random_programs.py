"""Seeded random programs give the same results eagerly and on both back ends."""

import llvmlite.binding as llvm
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


@pytest.mark.parametrize(
    "dropped", [("avx512", "avx10", "evex"), ("avx", "fma", "f16c", "vaes", "vpclmul", "evex")]
)
def test_processors_with_narrower_vectors(dropped, monkeypatch):
    features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(dropped)})
    narrower = machine.Machine(llvm.get_host_cpu_name(), features.flatten())
    assert narrower.vector_bytes <= 32
    monkeypatch.setattr(machine, "this_machine", lambda: narrower)
    for seed in range(100, 106):
        check_program(seed, ["native"])


def test_kernels_name_no_vendor():
    check_program(0, ["native"])
    kernels = machine.this_machine().addresses
    text = machine.module_text({kernel: f"k{n}" for n, kernel in enumerate(kernels)})
    assert "fmuladd" in text
    assert not any(word in text for word in ["llvm.x86", "llvm.aarch64", " fast ", "nnan", "ninf"])
