"""Fused loops: reductions, dtypes, and conversions at each width of vector."""

import itertools
import operator

import numpy as np
import pytest

from microgradopt.compiler.native import NativeExecutable, NativeProgram, stages

from .support import WIDTHS, in_a_new_process, native, recorded


@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 19, 1), (17, 2, 33)])
def test_reductions_over_every_set_of_axes(shape):
    x = np.random.default_rng(0).integers(-99, 99, shape)
    axes = [axis for n in range(4) for axis in itertools.combinations(range(3), n)]

    def f(x):
        return [g(y, axis) for y in (x, (x / 2).T) for g in (np.sum, np.max) for axis in axes]

    for got, expected in zip(native(f)(x), f(x)):
        np.testing.assert_array_equal(got, expected, strict=True)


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


@pytest.mark.parametrize("is_in_blocks", [False, True])
@pytest.mark.parametrize(
    "shape", [(10**6,), (300_000, 3), (3, 300_000), (50_000, 20), (300, 9, 400)]
)
def test_long_float32_sums_do_not_drift(shape, is_in_blocks, monkeypatch):
    if not is_in_blocks:
        monkeypatch.setattr(stages, "_blocks", lambda steps, batch: None)
    x = np.full(shape, 0.1, np.float32)

    def sums(x):
        return [y.sum(axis) for y in (x, x.T, 3 * x, x[::2]) for axis in (None, 0, -1)]

    compiled = NativeExecutable(NativeProgram(recorded(sums, np.ones_like(x))))
    for got, exact in zip(compiled([x], []), sums(x.astype(float))):
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, exact, rtol=3e-7)


@pytest.mark.parametrize("bits", WIDTHS)
def test_every_conversion_at_each_width(bits):
    code = """
from microgradopt.compiler.native import program
program.LONG_CALL = int(os.environ["LONG_CALL"])
dtypes = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
convert = mg.jit(lambda x: [x.astype(dtype) for dtype in dtypes], backend="native")
for x in (np.arange(n).astype(dtype) for dtype in dtypes for n in (5, 19)):
    assert all(np.array_equal(y, x.astype(y.dtype)) for y in convert(x))
"""
    for long_call in ["1", "1000"]:  # tuned and not; a fault in LLVM ends the process
        in_a_new_process(code, MICROGRADOPT_VECTOR_BITS=bits, LONG_CALL=long_call)
