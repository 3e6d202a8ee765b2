"""Cutting calls among threads, outside blocks of rows."""

import numpy as np

from microgradopt.compiler.native import NativeProgram, stages, team

from .support import native, whole_numbers


def test_every_kind_of_call_can_be_shared(cut_finely, monkeypatch):
    cut_finely(1)
    monkeypatch.setattr(stages, "_blocks", lambda steps, batch: None)
    x = whole_numbers(5, 37, 70)

    def f(x):
        loops = x * 2 + 1, x + x[0], (x * x).sum(2), x.max(1), x[:, ::2] - 1
        return *loops, x @ x.mT, x[0].T @ x[1], x[2].sum(0)

    compiled = native(f)
    for _ in range(20):
        for got, expected in zip(compiled(x), f(x)):
            np.testing.assert_array_equal(got, expected)
    calls = NativeProgram(compiled.program).table.positions
    assert any(call.kernel is team.parallel_kernel for call in calls)
