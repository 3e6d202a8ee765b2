"""Running programs over and over with no Python in between: whole epochs in one native call."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .calls import error_of
from .executable import NativeExecutable
from .ir import Function
from .views import FIRST_ARRAY

# About a millisecond. Only between native calls does Python hear of Ctrl-C, or judge the pace.
CYCLES_A_CALL = 4_000_000


def repeat_kernel(function: Function) -> None:
    """Makes the next runs of a round, starting again at its end.

    A run is a call, its frame, and its bytes of each stream. The kernel's own frame holds the
    streams' cursors, and it hands them on.
    """
    done, count, length, runs, streams = function.words(5)
    for k in function.range(count):
        run = runs.word((done + k) % length * (2 + streams))
        call, frame = run.load(), run.word(1).load()
        for stream in function.range(streams):
            cursor = function.frame.word(stream)
            frame.word(FIRST_ARRAY + stream).store(cursor.load())
            cursor.store(cursor.load() + run.word(2 + stream).load())
        error = function.call(call, frame)
        function.return_if(error != 0, error)


class Repeater:
    """A round runs each program so many times in a row.

    Each run reads its first arguments from the streams, and writes its one result to another.
    """

    def __init__(
        self, executables: Sequence[NativeExecutable], times: Sequence[int], streams: int
    ) -> None:
        self._executables, self._times = executables, times
        self._frames = [x.frame.copy() for x in executables]
        runs = []
        for x, frame in zip(executables, self._frames):
            (result,) = x.program.results
            self._streamed = [result, *x.program.arguments[:streams]]  # the frame's first arrays
            sizes = [view.buffer.size for view in self._streamed]
            runs.append([x.program.table.address(*x.program.stretches), frame.ctypes.data, *sizes])
        self._round = np.repeat(runs, times, axis=0)

    def __call__(self, streams: Sequence[np.ndarray], rounds: int) -> np.ndarray:
        dtypes, length = [x.dtype for x in self._streamed], len(self._round)
        results = np.empty(rounds * length, dtypes[0])
        arrays = [results, *map(np.ascontiguousarray, streams, dtypes[1:])]
        if np.any([x.nbytes for x in arrays] < rounds * self._round[:, 2:].sum(0)):
            raise ValueError(f"the streams are too short for {rounds} rounds")
        for x, frame, times in zip(self._executables, self._frames, self._times):
            frame[:] = x.frame
            x.program.count_runs(rounds * times)

        program = max((x.program for x in self._executables), key=lambda program: program.cycles)
        cursors = np.array([x.ctypes.data for x in arrays])
        words = np.array([0, 0, length, self._round.ctypes.data, len(arrays)])
        repeat = program.machine.callable(repeat_kernel)
        run = partial(repeat, words.ctypes.data, cursors.ctypes.data)
        most = max(1, int(CYCLES_A_CALL / program.cycles))
        for done in range(0, len(results), most):
            count = min(most, len(results) - done)
            words[:2] = done, count
            if error := program.pace.run(run, count):
                raise error_of(error)
        return results
