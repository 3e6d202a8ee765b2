from functools import cache

import pytest

from microgradopt.compiler import reuse
from microgradopt.compiler.native import executable, machine, program, sharing, stages

make_machine = cache(machine.Machine)


@pytest.fixture
def use_machine(monkeypatch):
    """`use_machine(bits, cores)`: from then on, compile as if for such a processor."""

    def use(bits="512", cores=2):
        monkeypatch.setattr(program, "LONG_CALL", 1)  # so that the tuned code is what is tested
        monkeypatch.setattr(machine, "this_machine", lambda: make_machine(bits, cores))
        monkeypatch.setattr(reuse, "_programs", {})

    return use


@pytest.fixture
def cut_finely(monkeypatch, use_machine):
    """`cut_finely(shares)`: even the smallest program gets blocks, threads and slots of its own."""

    def cut(shares, rows=2, bits="512"):
        def small_blocks(steps, batch):
            size = max(rows, batch.rows // 20)
            count = -(-batch.rows // size)
            return stages.Blocks(size, count, min(shares, count)) if count > 1 else None

        use_machine(bits, 3)
        monkeypatch.setattr(stages, "_blocks", small_blocks)
        monkeypatch.setattr(program, "SMALLEST_TASK", 1)
        monkeypatch.setattr(program, "SMALLEST_TASK_AFTER_BLOCKS", 1)
        monkeypatch.setattr(sharing, "SMALLEST_PIECE", 1)
        monkeypatch.setattr(executable, "LARGE", 8)

    return cut
