"""Many runs in one native call."""

import numpy as np
import pytest

from microgradopt.compiler.native import NativeExecutable, NativeProgram, Repeater, repeater

from .support import recorded


@pytest.mark.parametrize("cycles_a_call", [1, 500, 10**9])
@pytest.mark.parametrize("runs", [[(3, 4)], [(3, 4), (1, 2)]])
def test_each_run_reads_the_next_piece_of_each_stream(runs, cycles_a_call, monkeypatch):
    monkeypatch.setattr(repeater, "CYCLES_A_CALL", cycles_a_call)
    programs = [recorded(lambda x, c: x.sum() * c, np.ones(n), np.ones(())) for _, n in runs]
    repeat = Repeater(
        [NativeExecutable(NativeProgram(p)) for p in programs], [k for k, _ in runs], 2
    )
    sizes = [n for k, n in runs for _ in range(k)] * 5
    x, factors = np.arange(float(sum(sizes))), np.arange(float(len(sizes)))
    expected = [piece.sum() for piece in np.split(x, np.cumsum(sizes)[:-1])] * factors
    np.testing.assert_array_equal(repeat([x, factors], 5), expected)
    with pytest.raises(ValueError, match="too short"):
        repeat([x, factors], 6)
