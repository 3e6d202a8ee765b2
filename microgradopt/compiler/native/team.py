"""The threads that help with a program's largest parts.

Waking a thread through Python takes longer than most tasks do, so while there is work the helpers
wait in machine code, watching a board. The caller posts tasks there, and every thread, the caller
too, claims them one at a time. So a helper that is late or absent costs nothing but its help.
"""

import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from .calls import Call, sequence
from .cores import works_alone
from .ir import I32, I64, Function, Value
from .machine import Machine
from .views import ALIGNMENT, aligned_bytes

# The board's words. OPEN has a bit for each unclaimed task, and PENDING counts the unfinished.
OPEN, PENDING, ERROR, TASKS, FRAME, TASKS_EACH = range(6)

FOREVER = 2**62
ZERO = ctypes.c_int64(0)
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
PATIENCE = 150_000  # looks at an empty board, some tenths of a millisecond, before a helper sleeps
SHIFT_CYCLES = 2e7  # after about this much work, a helper checks that it had a core to itself
FAIR_SHARE = 0.75  # of the time; if it ran for less, others want the core
SHORTEST_REST, LONGEST_REST = 0.002, 0.25  # seconds
LAP, LAPS_A_TRIAL = 0.001, 32  # the seconds timed at once; how often the slower way is tried


def parallel(tasks: list[Call], cores: int) -> Call:
    """One call that makes all of these, which do not depend on one another, on any free cores."""
    call = sequence(tasks)
    if cores > 1 and len(tasks) > 1:
        call.kernel, call.numbers = parallel_kernel, [len(tasks), max(1, len(tasks) // cores)]
    return call


def parallel_kernel(function: Function) -> None:
    count, each = function.words(2)
    # With no helpers the board's address is 0, and one that none watches will do.
    own_board = function.stack_memory(count.like(ALIGNMENT))
    board = (function.board == 0).select(own_board, function.board)
    board.word(PENDING).store(count)
    board.word(ERROR).store(count.like(0))
    board.word(TASKS).store(function.arguments)
    board.word(FRAME).store(function.frame)
    board.word(TASKS_EACH).store(each)
    board.word(OPEN).update_shared("xchg", (count.like(1) << count) - 2)
    _do_task(function, board, count.like(0))  # the first is the caller's
    for looks in function.range(count.like(FOREVER)):
        _look(function, board, looks)
        is_done = board.word(PENDING).load_shared() == 0
        function.return_if(is_done, board.word(ERROR).load_shared())


def help_kernel(function: Function) -> None:
    """Does so many tasks and returns 1, or returns 0 when none comes. Its argument is that many."""
    quota = function.arguments
    counts = [quota.like(0), quota.like(0)]
    for looks in function.range(quota.like(FOREVER), carried=counts):
        idle, done = counts
        was_open = _look(function, function.board, looks)
        function.return_if((idle == PATIENCE) | (done == quota), (done == quota).to(I64))
        counts[:] = (~was_open).select(idle + 1, 0), done + was_open.to(I64)


def _look(function: Function, board: Value, looks: Value) -> Value:
    """Claim and do a task, if one is open. True if one was.

    Each thread prefers the same tasks every time, so that their data is still in its cache.
    """
    unclaimed = board.word(OPEN).load_shared()
    with function.only_if(unclaimed != 0):
        first = (function.thread * board.word(TASKS_EACH).load_shared()).at_most(63)
        preferred = unclaimed >> first << first
        choice = (preferred != 0).select(preferred, unclaimed)
        bit = choice & -choice  # the lowest
        with function.only_if(board.word(OPEN).update_shared("and", ~bit) & bit != 0):
            _do_task(function, board, (bit - 1).intrinsic("ctpop"))
    with function.only_if(looks & 4095 == 4095):
        function.call_named(YIELD, [], I32)  # the thread that we wait for may need this very core
    return unclaimed != 0


def _do_task(function: Function, board: Value, task: Value) -> None:
    error = function.call(board.word(TASKS).load().word(task).load(), board.word(FRAME).load())
    with function.only_if(error != 0):
        board.word(ERROR).update_shared("max", error)  # the same, whichever task ends first
    board.word(PENDING).update_shared("sub", 1)


class Team:
    """The helper threads of a process. They serve one caller at a time: whoever holds `hired`."""

    def __init__(self, machine: Machine) -> None:
        self.hired = threading.Lock()
        self._memory = aligned_bytes(ALIGNMENT)
        self.board = ctypes.c_int64(self._memory.ctypes.data)
        self._help = machine.callable(help_kernel)
        self._wanted: list[threading.Event] = []
        self._helpers = self._quota = 0

    def wake(self, helpers: int, quota: int) -> None:
        self._helpers, self._quota = helpers, quota
        while len(self._wanted) < helpers:
            self._wanted.append(threading.Event())
            with suppress(RuntimeError):  # no more threads are allowed, and none is needed
                threading.Thread(target=self._serve, args=[len(self._wanted)], daemon=True).start()
        for wanted in self._wanted[:helpers]:
            if not wanted.is_set():
                wanted.set()

    def _serve(self, thread: int) -> None:
        wanted, rest = self._wanted[thread - 1], 0.0
        while wanted.wait():
            began, used = time.perf_counter(), time.thread_time()
            if not self._help(self._quota, 0, self.board, thread):
                wanted.clear()
                if self.hired.locked() and thread <= self._helpers:
                    wanted.set()
            elif time.thread_time() - used > FAIR_SHARE * (time.perf_counter() - began):
                rest /= 2
            else:  # the cores are busy: stand down, and for longer each time
                time.sleep(rest)
                rest = min(max(2 * rest, SHORTEST_REST), LONGEST_REST)


@cache
def team_of(machine: Machine, process: int) -> Team:
    """Threads do not survive a fork, so each process has a team of its own."""
    return Team(machine)


class Pace:
    """Runs a program with helpers or alone, whichever proves quicker when timed now and then.

    Between cores that share no cache, passing the weights can cost more than a small step takes.
    """

    def __init__(self, machine: Machine, calls: Iterable[Call], cycles: float) -> None:
        tasks = [len(call.inner) for call in calls if call.kernel is parallel_kernel]
        self.machine, self.helpers = machine, min(max(tasks, default=1), machine.cores) - 1
        self.wants_help = self.helpers > 0
        self._quota = 1 + int(SHIFT_CYCLES * sum(tasks) / max(cycles, 1))
        self._seconds_a_run = {True: math.inf, False: math.inf}
        self._seconds, self._runs, self._laps = 0.0, 0, 0

    def run(self, kernel: Callable[..., int], runs: int) -> int:
        """Call `kernel(board, thread)`, which makes so many runs of the program."""
        began = time.perf_counter()
        if self.wants_help:
            team = team_of(self.machine, os.getpid())
            if works_alone.get() or team.hired.locked():
                return kernel(ZERO, ZERO)
            with team.hired:
                team.wake(self.helpers, self._quota)
                error = kernel(team.board, ZERO)
        else:
            error = kernel(ZERO, ZERO)
        self._seconds += time.perf_counter() - began
        self._runs += runs
        if self._seconds > LAP and self.helpers:
            self._end_lap()
        return error

    def _end_lap(self) -> None:
        pace, mode = self._seconds_a_run, self.wants_help
        pace[mode] = min(self._seconds / max(self._runs, 1), 1.2 * pace[mode])  # it may be a hiccup
        self._seconds, self._runs, self._laps = 0.0, 0, self._laps + 1
        is_in_doubt = pace[True] < LAP / 4 or not mode  # a long step is sure to gain by help
        is_trial = is_in_doubt and self._laps % LAPS_A_TRIAL == 3
        self.wants_help = (pace[True] <= pace[False]) != is_trial
