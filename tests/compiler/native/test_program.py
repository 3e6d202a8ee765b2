"""Tuning the kernels of a program that runs often."""

import numpy as np
import pytest

import microgradopt as mg
from microgradopt.compiler.native import NativeExecutable, NativeProgram, machine, program
from microgradopt.compiler.native.matmul import MatmulKernel

from .support import FLOATS, WIDTHS, recorded


@pytest.mark.parametrize("bits", WIDTHS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_tuning_changes_no_bit(dtype, bits, monkeypatch):
    def f(x, w):
        h, a = np.tanh(x @ w), x[0, 0]
        scalars = [np.exp(a) * a + 1, np.log(a), np.sin(a), np.tanh(a), a**a]
        return [mg.softmax(h), np.log1p(x * x + x) / np.cos(x), (h * h).sum(0), h.sum(), *scalars]

    fresh = machine.Machine(bits, 1)
    monkeypatch.setattr(machine, "this_machine", lambda: fresh)
    monkeypatch.setattr(program, "LONG_CALL", 10**9)
    monkeypatch.setattr(program, "TUNE_AFTER", 1.5 * 10**9)
    rng = np.random.default_rng(0)
    arguments = [rng.random(shape, dtype) for shape in [(9, 19), (19, 11)]]
    run = NativeExecutable(NativeProgram(recorded(f, *arguments)))
    quick, addresses = run(arguments, []), dict(fresh.addresses)
    tuned = run(arguments, [])
    assert fresh.addresses != addresses
    assert [y.tobytes() for y in quick] == [y.tobytes() for y in tuned]


def test_each_piece_of_a_long_call_is_tuned_from_the_start(monkeypatch):
    compiled = recorded(lambda x: x @ x, np.ones((300, 300)))
    fresh = machine.Machine("512", 2)
    monkeypatch.setattr(machine, "this_machine", lambda: fresh)
    calls = NativeProgram(compiled).table.positions
    products = [call.kernel for call in calls if isinstance(call.kernel, MatmulKernel)]
    assert len(products) > 1 and fresh._tuned.issuperset(products)
