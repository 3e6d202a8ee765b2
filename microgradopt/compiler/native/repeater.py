"""Running programs over and over with no Python in between: whole epochs in one native call."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...engine.ops import Array
from .control import REPEAT, STREAM, call_words
from .executable import NativeExecutable

# Python hears of Ctrl-C only between native calls, so each is kept to some hundredths of a second.
CYCLES_A_CALL = 10**8


class Repeater:
    """A round runs each program so many times in a row.

    Each run takes its first arguments from the streams, and adds its one result to a last stream.
    """

    def __init__(
        self, programs: Sequence[NativeExecutable], times: Sequence[int], streams: int
    ) -> None:
        self._programs, self._times = programs, times
        self._machine = programs[0].machine
        self._cursors = np.zeros(streams + 1, np.int64)  # how far each stream has got
        self._tables: list[Array] = []  # kept alive for the machine code that reads them
        self._steps = [self._step(program) for program in programs]
        repeat = self._machine.addresses[REPEAT]
        parts = [call_words(repeat, n, *step) for n, step in zip(times, self._steps)]
        self._round = self._calls(parts)
        self._request = np.zeros(3, np.int64)
        self._request_address = self._request.ctypes.data

    def _keep(self, words: list[int]) -> int:
        self._tables.append(np.array(words, np.int64))
        return int(self._tables[-1].ctypes.data)

    def _calls(self, calls: list[list[int]]) -> tuple[int, int]:
        return len(calls), self._keep([word for call in calls for word in call])

    def _step(self, program: NativeExecutable) -> tuple[int, int]:
        def stream(k: int, place: Array, is_argument: bool) -> list[int]:
            moving = (self._cursors.ctypes.data + 8 * k, place.nbytes)
            fixed = (self._keep([place.ctypes.data]), 0)
            ends = fixed + moving if is_argument else moving + fixed
            return call_words(self._machine.addresses[STREAM], place.nbytes, *ends)

        last = len(self._cursors) - 1
        feeding = [stream(k, program.arguments[k], True) for k in range(last)]
        return self._calls([*feeding, program.as_call(), stream(last, program.results[0], False)])

    def __call__(self, streams: Sequence[Array], rounds: int) -> Array:
        results = np.empty(rounds * sum(self._times), self._programs[0].results[0].dtype)
        streams = [np.ascontiguousarray(stream) for stream in streams]
        self._cursors[:] = [stream.ctypes.data for stream in (*streams, results)]
        for request in self._requests(rounds):
            self._request[:] = request
            if any(program.is_shared for program in self._programs):
                self._machine.helper.wake()
            self._programs[0].raise_if(self._programs[0].run_table(self._request_address))
        return results

    def _requests(self, rounds: int) -> Iterator[tuple[int, int, int]]:
        cycles = sum(n * program.cycles for n, program in zip(self._times, self._programs))
        if cycles <= CYCLES_A_CALL:
            yield from ((count, *self._round) for count in _slices(rounds, cycles))
            return
        for _ in range(rounds):
            for n, program, step in zip(self._times, self._programs, self._steps):
                yield from ((count, *step) for count in _slices(n, program.cycles))


def _slices(total: int, cycles_each: float) -> Iterator[int]:
    most = max(1, int(CYCLES_A_CALL / cycles_each))
    return (min(most, total - start) for start in range(0, total, most))
