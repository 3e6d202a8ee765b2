"""One machine in a process, which compiles each kernel once."""

import pytest

import microgradopt as mg
from microgradopt.compiler.native import machine

from .support import in_a_new_process


def test_a_second_fit_compiles_nothing():
    X, y = mg.datasets.moons()
    mg.fit(mg.nn.MLP([2, 16, 2], seed=0), X, y, epochs=2)
    compiled = len(machine.this_machine().addresses)
    mg.fit(mg.nn.MLP([2, 16, 2], seed=1), X, y, epochs=3, lr=0.002)
    assert len(machine.this_machine().addresses) == compiled > 0


def test_threads_that_start_together_get_one_machine():
    in_a_new_process("""
from microgradopt.compiler.native.machine import this_machine
gate, found = threading.Barrier(4), []
def start():
    gate.wait()
    found.append((this_machine(), mg.jit(lambda x: 2 * x)(3.0)))
threads = [threading.Thread(target=start) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert found == [(this_machine(), 6.0)] * 4
""")


def test_the_width_of_vectors_can_be_capped():
    code = "from microgradopt.compiler.native.machine import *; print(this_machine().vector_bytes)"
    assert int(in_a_new_process(code, MICROGRADOPT_VECTOR_BITS="128")) == 16
    assert machine.Machine("256", 1).vector_bytes <= 32
    with pytest.raises(ValueError, match="128, 256 or 512, not 'avx2'"):
        machine.Machine("avx2", 1)
