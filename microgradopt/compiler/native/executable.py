"""A program in machine code, and the memory to run it in."""

import os
import threading
import time
from itertools import accumulate, count, groupby

import numpy as np

from ...engine.tracing.program import Program
from . import machine
from .axes import find_batch
from .blocks import plan_stages
from .calls import Call, Calls, Errors, KernelCall, sequence
from .control import ENTRY
from .cores import this_thread
from .plan import Plan
from .rewrites import copy_of, reuse_exponentials
from .stages import split
from .table import Table, allocate
from .team import PARALLEL, Pace, team_of
from .views import ARENA, FIRST_ARRAY, View, aligned, aligned_bytes

LARGE = 2**16  # bytes; a smaller argument or result is quicker to copy than to point a slot at


class NativeProgram:
    """All that is costly to make: the calls and their kernels. Threads may share it."""

    def __init__(self, program: Program) -> None:
        self.machine = machine.this_machine()
        slots = count(FIRST_ARRAY)
        self.arguments, self.results, self.state = (
            [View.new(x.dtype, x.shape).in_slot(next(slots)) for x in variables]
            for variables in (program.arguments, program.results, program.state)
        )
        self.slots = next(slots)
        self.updated = [k for k, x in enumerate(program.state) if x in program.updates]
        self.errors: Errors = {}
        calls = self._plan(program)
        self.arena_size = allocate(calls)

        # Python is needed only between one stretch of kernel calls and the next.
        self.stretches: list[Call] = []
        for is_kernel, group in groupby(calls, lambda call: isinstance(call, KernelCall)):
            members = list(group)
            self.stretches += [sequence(members)] if is_kernel else members
        native = [call for call in self.stretches if isinstance(call, KernelCall)]
        self.is_all_native = len(native) == len(self.stretches) == 1
        self.cycles = sum(call.cycles for call in native)
        self.table = Table(native, self.machine)
        self.address = self.table.address(native[0]) if self.is_all_native else 0
        tasks = [len(call.operands) - 3 for call in self.table.calls() if call.kernel == PARALLEL]
        self._helpers = min(max(tasks, default=1), self.machine.cores) - 1
        self._cycles_a_task = self.cycles / max(sum(tasks), 1)
        self._pace = Pace()
        self._call = self.machine.callable(ENTRY)

    def executable(self) -> "NativeExecutable":
        return NativeExecutable(self)

    def run(self, call: int, frame: int, times: int = 1) -> None:
        """Make the call at this address, which runs the program so many times."""
        team = team_of(self.machine) if self._helpers and not this_thread.works_alone else None
        if team is None or team.hired.locked():
            error = self._call(call, frame, 0)
        else:
            with team.hired:
                began, wants_help = time.perf_counter(), self._pace.wants_help
                team.wake(self._helpers * wants_help, self._cycles_a_task)
                error = self._call(call, frame, team.board * wants_help)
                self._pace.add(time.perf_counter() - began, times)
        if error:
            kind, message = list(self.errors)[error - 1]
            raise kind(message)

    def _plan(self, program: Program) -> list[Call]:
        views = dict(zip(program.arguments + program.state, self.arguments + self.state))
        copies = [copy_of(y) for y in [*program.results, *program.updates.values()]]
        places = self.results + [views[x] for x in program.updates]
        targets = {copy.output: place for copy, place in zip(copies, places)}
        instructions = reuse_exponentials(program.instructions) + copies
        batch = find_batch(instructions, [copy.output for copy in copies[len(self.results) :]])
        plan = Plan(Calls(self.machine.vector_bytes, self.errors), views, targets)
        return plan_stages(plan, split(instructions, batch), batch, self.machine.cores)


class NativeExecutable:
    """A program's frame and its own memory. It makes one call at a time."""

    def __init__(self, program: NativeProgram) -> None:
        self.program, self.is_all_native = program, program.is_all_native
        self.frame = np.zeros(program.slots, np.int64)
        self._frame_address: int = self.frame.ctypes.data
        self._arrays: dict[int, np.ndarray] = {}  # what each slot points at
        self._locks: dict[int, threading.RLock] = {}  # by process: a fork may inherit a held lock
        self._state: list[np.ndarray] | None = None
        self._updated: list[tuple[int, int]] = []  # the ranges of addresses that a call writes

        small = [x for x in program.arguments + program.results if x.buffer.size < LARGE]
        sizes = [aligned(x.buffer.size) for x in small]
        starts = list(accumulate([0, program.arena_size, *sizes]))
        memory = self._arrays[ARENA] = aligned_bytes(starts[-1])
        for x, start in zip(small, starts[1:]):
            self._arrays[x.buffer.slot] = np.ndarray(x.shape, x.dtype, memory, start)
        self.frame[list(self._arrays)] = np.add(memory.ctypes.data, starts[:-1])
        self._argument_places = [self._arrays.get(x.buffer.slot) for x in program.arguments]
        self._large = [x for x in program.arguments + program.results if x.buffer.size >= LARGE]
        self._results = [y.buffer.slot for y in program.results]

    def __call__(self, arguments: list[np.ndarray], state: list[np.ndarray]) -> list[np.ndarray]:
        process = os.getpid()
        with self._locks.get(process) or self._locks.setdefault(process, threading.RLock()):
            self.load(arguments, state)
            if not self._large:
                self._run()
                return [self._arrays[slot].copy() for slot in self._results]
            for y in self.program.results:
                if y.buffer.size >= LARGE:
                    self._point(y, np.empty(y.shape, y.dtype))
            self._run()
            large = {x.buffer.slot: self._arrays.pop(x.buffer.slot) for x in self._large}
            return [large[k] if k in large else self._arrays[k].copy() for k in self._results]

    def load(self, arguments: list[np.ndarray], state: list[np.ndarray], first: int = 0) -> None:
        """Make ready to run with this state, and these arguments from the `first` on."""
        if state is not self._state:
            addresses = list(map(self._point, self.program.state, state))
            self._updated = [
                (addresses[k], addresses[k] + state[k].nbytes) for k in self.program.updated
            ]
            self._state = state
        for position, argument in enumerate(arguments, first):
            place = self._argument_places[position]
            if place is None:
                self._read_in_place(self.program.arguments[position], argument)
            else:  # copied in, an argument may have any strides, or alias anything
                place[...] = argument

    def _read_in_place(self, x: View, argument: np.ndarray) -> None:
        """Unless it is not laid out as the kernels expect, or they will write to its memory."""
        array = np.asarray(argument, x.dtype, "C").reshape(x.shape)
        start = self._point(x, array)
        is_updated = any(low < start + array.nbytes and start < high for low, high in self._updated)
        if is_updated or not array.flags.aligned:
            self._point(x, array.copy())

    def _point(self, x: View, array: np.ndarray) -> int:
        address: int = array.ctypes.data
        self._arrays[x.buffer.slot], self.frame[x.buffer.slot] = array, address
        return address

    def _run(self) -> None:
        for call in self.program.stretches:
            if isinstance(call, KernelCall):
                self.program.run(self.program.table.address(call), self._frame_address)
            else:
                with np.errstate(all="ignore"):
                    call.function(*map(self._array, call.operands))

    def _array(self, x: View) -> np.ndarray:
        memory = self._arrays.get(x.buffer.slot, x.buffer.constant)
        start = x.offset + (x.buffer.start or 0) * (x.buffer.slot == ARENA)
        return np.ndarray(x.shape, x.dtype, memory, start, x.strides)
