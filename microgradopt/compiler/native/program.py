"""From a recorded program to a table of calls, and running those with or without helpers."""

import ctypes
import math
import os
import time
from collections.abc import Callable
from functools import partial
from itertools import groupby

import numpy as np

from ...engine.tracing.program import Program
from . import machine
from .axes import find_batch
from .blocks import plan_stages
from .calls import Call, Calls, KernelCall, sequence
from .control import sequence_kernel
from .cores import this_thread
from .plan import Plan
from .rewrites import copy_of, reuse_exponentials
from .stages import split
from .table import Table, allocate
from .team import Pace, parallel_kernel, team_of
from .views import BOARD, FIRST_ARRAY, View

LONG_CALL = 1_000  # cycles; such a call has a tuned kernel from the start
TUNE_AFTER = 5e7  # cycles spent in short calls, guessed to be a twentieth of all; then they do too


class NativeProgram:
    """All that is costly to make: the calls and their kernels. Threads may share it."""

    def __init__(self, program: Program) -> None:
        self.machine = machine.this_machine()
        # The results, the arguments and the state each lie where a slot of the frame points.
        results = [copy_of(y) for y in program.results]
        updates = [copy_of(y) for y in program.updates.values()]
        arrays = [copy.output for copy in results] + program.arguments + program.state
        views = {
            x: View.new(x.dtype, x.shape).in_slot(k) for k, x in enumerate(arrays, FIRST_ARRAY)
        }
        self.slots = FIRST_ARRAY + len(arrays)
        self.arguments = [views[x] for x in program.arguments]
        self.state = [views[x] for x in program.state]
        self.results = [views.pop(copy.output) for copy in results]
        places = self.results + [views[x] for x in program.updates]
        targets = {copy.output: place for copy, place in zip(results + updates, places)}

        instructions = reuse_exponentials(program.instructions) + results + updates
        batch = find_batch(instructions, [copy.output for copy in updates])
        plan = Plan(Calls(self.machine.vector_bytes), views, targets)
        calls = plan_stages(plan, split(instructions, batch), batch, self.machine.cores)
        self.arena_size = allocate(calls)

        # Python is needed only between one stretch of kernel calls and the next.
        self.stretches: list[Call] = []
        for is_kernel, group in groupby(calls, lambda call: isinstance(call, KernelCall)):
            members = list(group)
            self.stretches += [sequence(members)] if is_kernel else members
        native = [call for call in self.stretches if isinstance(call, KernelCall)]
        self.table = Table(native, self.machine)
        self.table.compile(tuned_from=LONG_CALL)
        self.cycles = sum(call.cycles for call in native)
        self._runs_to_tuning = TUNE_AFTER / (LONG_CALL + self.cycles / 20)
        is_all_native = len(native) == len(self.stretches) == 1
        self.address = self.table.addresses[native[0]] if is_all_native else 0

        tasks = [len(x.operands) - 3 for x in self.table.addresses if x.kernel is parallel_kernel]
        self._helpers = min(max(tasks, default=1), self.machine.cores) - 1
        self._cycles_a_task = self.cycles / max(sum(tasks), 1)
        self._pace = Pace()

    def runner(self, call: KernelCall, frame: np.ndarray) -> Callable[[], int]:
        """A function that runs this stretch, and returns an error's number or 0."""
        words = [self.table.addresses[call] + 8, frame.ctypes.data, 0]
        run = partial(self.machine.callable(sequence_kernel), *map(ctypes.c_int64, words))
        return partial(self.with_helpers, run, frame, 1) if self._helpers else run

    def count_runs(self, runs: int) -> None:
        self._runs_to_tuning -= runs
        if self._runs_to_tuning < 0:
            self._runs_to_tuning = math.inf
            self.table.compile(tuned_from=0)

    def with_helpers(self, run: Callable[[], int], frame: np.ndarray, times: int) -> int:
        """Call `run`, which is so many runs of the program, with any helpers that are free."""
        team = team_of(self.machine, os.getpid()) if self._helpers else None
        if not team or this_thread.works_alone or team.hired.locked():
            frame[BOARD] = 0
            return run()
        with team.hired:
            began, wants_help = time.perf_counter(), self._pace.wants_help
            team.wake(self._helpers * wants_help, self._cycles_a_task)
            frame[BOARD] = team.board * wants_help
            error = run()
            self._pace.add(time.perf_counter() - began, times)
        return error
