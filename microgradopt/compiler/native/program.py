"""From a recorded program to a table of calls."""

import ctypes
import math
from collections.abc import Callable
from functools import partial
from itertools import count, groupby
from typing import Any

import numpy as np

from ...engine.tracing.program import Instruction, Program
from . import machine
from .axes import Batch, find_batch
from .blocks import BlockedStage
from .calls import Call, Table, allocate, sequence, sequence_kernel
from .plan import Plan
from .rewrites import reuse_exponentials
from .sharing import share
from .stages import split
from .team import ZERO, Pace
from .views import FIRST_ARRAY, View

SMALLEST_TASK = 25_000  # cycles; below that, passing data between cores costs more than it saves
SMALLEST_TASK_AFTER_BLOCKS = 2_000  # when the data must pass between cores in any case
LONG_CALL = 1_000  # cycles; such a call has a tuned kernel from the start
TUNE_AFTER = 5e7  # cycles spent in short calls, guessed to be a twentieth of all; then they do too


class NativeProgram:
    """All that is costly to make: the calls and their kernels. Threads may share it."""

    def __init__(self, program: Program) -> None:
        self.machine = machine.this_machine()
        # The results, the arguments and the state each lie where a slot of the frame points.
        slots = count(FIRST_ARRAY)
        self.results, self.arguments, self.state = (
            [View.new(x.dtype, x.shape).in_slot(next(slots)) for x in arrays]
            for arrays in (program.results, program.arguments, program.state)
        )
        self.slots = next(slots)

        plan = Plan(self.machine.vector_bytes)
        plan.views.update(zip(program.arguments + program.state, self.arguments + self.state))
        results = list(map(plan.writing, program.results, self.results))
        updates = [plan.writing(new, plan.views[x]) for x, new in program.updates.items()]
        instructions = reuse_exponentials(program.instructions) + results + updates
        batch = find_batch(instructions, [step.output for step in updates])
        calls = _plan_stages(plan, instructions, batch, self.machine.cores)
        self.arena_size = allocate(calls)

        # Python is needed only between one stretch of kernel calls and the next.
        self.stretches: list[Call] = []
        for is_native, group in groupby(calls, lambda call: call.is_native):
            members = list(group)
            self.stretches += [sequence(members)] if is_native else members
        self.table = Table([call for call in self.stretches if call.is_native])
        self._compile(tuned_from=LONG_CALL)
        self.cycles = sum(call.cycles for call in self.stretches)
        self._runs_to_tuning = TUNE_AFTER / (LONG_CALL + self.cycles / 20)
        self.pace = Pace(self.machine, self.table.positions, self.cycles)

    def _compile(self, tuned_from: float) -> None:
        """Fill in the kernels, tuned for calls of so many cycles. The table may be running."""
        kernels: dict[Call, Any] = {call: call.kernel for call in self.table.positions}
        # A call that writes nothing itself spends its cycles in the calls that it makes.
        long = [kernels[x] for x in kernels if x.cycles * bool(x.writes) >= tuned_from]
        self.machine.compile(long, tuned=True)
        self.machine.compile(kernels.values(), tuned=False)
        addresses = [self.machine.addresses[kernel] for kernel in kernels.values()]
        self.table.words[list(self.table.positions.values())] = addresses

    def count_runs(self, runs: int) -> None:
        self._runs_to_tuning -= runs
        if self._runs_to_tuning < 0:
            self._runs_to_tuning = math.inf
            self._compile(tuned_from=0)

    def runner(self, call: Call, frame: np.ndarray) -> Callable[[], int]:
        """A function that runs this stretch, and returns an error's number or 0."""
        words = [self.table.address(call) + 8, frame.ctypes.data]
        run = partial(self.machine.callable(sequence_kernel), *map(ctypes.c_int64, words))
        return partial(self.pace.run, run, 1) if self.pace.helpers else partial(run, ZERO, ZERO)


def _plan_stages(plan: Plan, steps: list[Instruction], batch: Batch, cores: int) -> list[Call]:
    calls: list[Call] = []
    adding_up: list[Instruction] = []
    smallest_task = SMALLEST_TASK
    for stage in split(steps, batch):
        if stage.blocks:
            blocked = BlockedStage(plan, stage, batch, stage.blocks)
            calls.append(blocked.call(cores))
            adding_up, smallest_task = blocked.adding_up(), SMALLEST_TASK_AFTER_BLOCKS
        else:
            plan.translate(adding_up + stage.instructions, stage.kept)
            calls += share(plan.calls, cores, smallest_task)
            plan.calls.clear()
    return calls
