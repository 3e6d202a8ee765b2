"""The helper threads: when they start, and when they are left out."""

import os
from types import SimpleNamespace

import pytest

from microgradopt.compiler.native import calls, cores, machine, team

from .support import in_a_new_process


@pytest.mark.skipif(cores.usable_cores() < 2, reason="needs two cores")
def test_helpers_start_only_if_allowed():
    code = """
from microgradopt.compiler.native.cores import one_core
f, x = mg.jit(lambda x: np.tanh(x).sum()), np.ones(10**6)
with one_core():
    f(x)
print(threading.active_count())
f(x)
print(threading.active_count())
"""
    assert in_a_new_process(code, OMP_NUM_THREADS="2").split() == ["1", "2"]
    assert in_a_new_process(code, OMP_NUM_THREADS="1").split() == ["1", "1"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks")
def test_forking_while_another_thread_calls_and_compiles():
    in_a_new_process("""
f, x = mg.jit(lambda x: np.tanh(x).sum()), np.ones(10**6)
expected = f(x)
def keep_busy():
    for k in range(10**6):
        f(x), mg.jit(lambda x: sum(np.sin(x + j) for j in range(1 + k % 9)))(np.ones(1 + k % 31))
threading.Thread(target=keep_busy, daemon=True).start()
for _ in range(6):
    time.sleep(0.02)
    if not os.fork():
        signal.alarm(100)
        os._exit(int(f(x) != expected or mg.jit(lambda x: np.log(x) * x)(1.0) != 0))
    assert os.wait()[1] == 0
""")


def helped_laps(seconds_a_run, monkeypatch):
    """Whether each of 200 laps gets helpers, by a clock that moves as `seconds_a_run` says."""
    clock, helped = SimpleNamespace(now=0.0), []
    monkeypatch.setattr(team, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(team.Team, "wake", lambda self, helpers, quota: None)

    def kernel(board, thread):
        helped.append(bool(board))
        clock.now += 100 * seconds_a_run(len(helped), bool(board))

    task = calls.sequence([])
    pace = team.Pace(machine.Machine("256", 2), [team.parallel([task, task], 2)], cycles=10**5)
    for _ in range(200):
        pace.run(kernel, runs=100)
    return helped


@pytest.mark.parametrize("with_help", [0.5, 2])
def test_the_quicker_way_is_kept_and_the_other_still_tried(with_help, monkeypatch):
    helped = helped_laps(lambda _, has_help: team.LAP / 25 * with_help**has_help, monkeypatch)
    assert 0 < helped[10:].count(with_help > 1) < 10


def test_helpers_are_taken_back_after_a_busy_spell(monkeypatch):
    def seconds(lap, has_help):
        return team.LAP * (0.3 if not has_help else 0.9 if 10 < lap < 50 else 0.2)

    assert helped_laps(seconds, monkeypatch)[100:].count(True) > 90
