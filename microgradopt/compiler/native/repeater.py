"""Running programs over and over with no Python in between: whole epochs in one native call."""

from collections.abc import Callable, Sequence

import numpy as np

from .calls import KernelCall, raise_error, sequence
from .control import SWEEP
from .executable import NativeExecutable
from .table import Table
from .views import BOARD, FIRST_ARRAY

# About a millisecond. Only between native calls does Python hear of Ctrl-C, or judge the pace.
CYCLES_A_CALL = 4_000_000


class Repeater:
    """A round runs each program so many times in a row.

    Each run reads its first arguments from the streams, and writes its one result to a last stream.
    The repeater's frame has a slot for each stream, and then the slots of all the programs.
    """

    def __init__(
        self, executables: Sequence[NativeExecutable], times: Sequence[int], streams: int
    ) -> None:
        self._executables, self._times = executables, np.array(times)
        self._programs = [executable.program for executable in executables]
        self._streamed = [[*p.arguments[:streams], p.results[0]] for p in self._programs]
        self._bytes = np.array([[x.buffer.size for x in views] for views in self._streamed])
        self._cursors = slice(FIRST_ARRAY, FIRST_ARRAY + streams + 1)
        self._frame = np.zeros(self._cursors.stop + sum(p.slots for p in self._programs), np.int64)
        self._tables: dict[tuple[tuple[int, ...], int], tuple[Table, Callable[[], int]]] = {}

    def __call__(self, streams: Sequence[np.ndarray], rounds: int) -> np.ndarray:
        dtypes = [x.dtype for x in self._streamed[0]]
        results = np.empty(rounds * self._times.sum(), dtypes[-1])
        arrays = [*map(np.ascontiguousarray, streams, dtypes), results]
        if np.any([x.nbytes for x in arrays] < rounds * self._times @ self._bytes):
            raise ValueError(f"the streams are too short for {rounds} rounds")
        self._frame[self._cursors] = [array.ctypes.data for array in arrays]
        self._frame[self._cursors.stop :] = np.concatenate([x.frame for x in self._executables])
        for program, times in zip(self._programs, self._times.tolist()):
            program.count_runs(rounds * times)
        cycles = np.array([program.cycles for program in self._programs])
        alone = np.eye(len(cycles), dtype=int)  # rounds of one run of one program
        if len(cycles) == 1:
            self._repeat(alone[0], rounds * self._times[0], cycles[0])
        elif self._times @ cycles <= CYCLES_A_CALL:
            self._repeat(self._times, rounds, self._times @ cycles)
        else:
            for k in [*range(len(cycles))] * rounds:
                self._repeat(alone[k], self._times[k], cycles[k])
        return results

    def _repeat(self, times: np.ndarray, rounds: int, cycles_a_round: float) -> None:
        most = max(1, int(CYCLES_A_CALL / cycles_a_round))
        program, runs, size = self._programs[times.argmax()], int(times.sum()), times @ self._bytes
        for start in range(0, rounds, most):
            key = _, count = tuple(times), min(most, rounds - start)
            if key not in self._tables:
                call = sequence([self._rounds(times, count)])
                table = Table([call], program.machine)
                table.compile(tuned_from=0)
                run = program.runner(table.addresses[call], self._frame, count * runs)
                self._tables[key] = table, run
            if error := self._tables[key][1]():
                raise_error(error)
            self._frame[self._cursors] += count * size

    def _rounds(self, times: np.ndarray, count: int) -> KernelCall:
        """A sweep over the rounds, in which each program sweeps along its part of the streams."""
        runs, first, offsets = [], self._cursors.stop, np.zeros_like(self._bytes[0])
        is_plain = times.sum() == 1  # then the outer sweep is not needed
        for program, n, streamed, sizes in zip(self._programs, times, self._streamed, self._bytes):
            slots = [(BOARD if k == BOARD else first + k, 0, 0) for k in range(program.slots)]
            for k, x in enumerate(streamed):
                slots[x.buffer.slot] = FIRST_ARRAY + k, offsets[k], sizes[k]
            if n:
                runs.append(_sweep(count if is_plain else n, program.address, slots))
            first, offsets = first + program.slots, offsets + n * sizes
        steps = dict(enumerate(offsets, FIRST_ARRAY))
        slots = [(k, 0, steps.get(k, 0)) for k in range(first)]
        return runs[0] if is_plain else _sweep(count, sequence(runs), slots)


def _sweep(times: int, call: int | KernelCall, slots: list[tuple[int, int, int]]) -> KernelCall:
    return KernelCall(SWEEP, [times, call, 0, len(slots), *(n for slot in slots for n in slot)])
