"""A fork does not leave the child waiting for a thread that it lacks."""

import os
import subprocess
import sys

import pytest

FORK_WHILE_RECORDING = """
import os, signal, threading, numpy as np, microgradopt as mg
inside, finish, A = threading.Event(), threading.Event(), np.ones(2)

def slow(x):
    inside.set(), finish.wait()
    return x * A

threading.Thread(target=mg.jit(slow, backend="numpy"), args=(1.0,), daemon=True).start()
inside.wait()
if not os.fork():
    signal.alarm(50)
    os._exit(int(mg.jit(lambda x: 2 * x, backend="numpy")(1.0) != 2))
os._exit(os.wait()[1] != 0)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_a_fork_while_another_thread_records():
    subprocess.run([sys.executable, "-c", FORK_WHILE_RECORDING], check=True)
