"""Sharing calls among threads, where the work is not in blocks of rows: in the update, say.

Neighbouring calls that do not depend on one another are shared together, so that the threads meet
once for them all. No sum is ever cut, so the result is the same for any number of threads.
"""

from dataclasses import replace
from itertools import pairwise

from .calls import Call, sequence
from .team import parallel, parallel_kernel

SMALLEST_PIECE = 300  # cycles
LONGEST_RUN = 64  # calls


def share(calls: list[Call], cores: int, smallest_task: float) -> list[Call]:
    """The same work, with each run of independent calls that is long enough made in parallel."""
    runs: list[list[Call]] = []
    for call in calls:
        if runs and len(runs[-1]) < LONGEST_RUN and all(_can_overlap(call, x) for x in runs[-1]):
            runs[-1].append(call)
        else:
            runs.append([call])

    done: list[Call] = []
    for run in runs:
        # What the threads have just written is best read by the same threads, in the same pieces.
        is_spread = bool(done) and done[-1].kernel is parallel_kernel
        smallest = SMALLEST_PIECE if is_spread else smallest_task
        count = min(cores, int(sum(call.cycles for call in run) / smallest))
        done += [_shared(run, count, cores)] if count > 1 else run
    return done


def _can_overlap(a: Call, b: Call) -> bool:
    written = {x.buffer for x in a.writes + b.writes}
    common = {x.buffer for x in a.reads + a.writes} & {x.buffer for x in b.reads + b.writes}
    # A check must be over before any state is written, so checks run only beside checks.
    return a.is_native and b.is_native and a.can_fail == b.can_fail and not common & written


def _shared(run: list[Call], count: int, cores: int) -> Call:
    tasks: list[list[Call]] = [[] for _ in range(count)]
    for call in sorted(run, key=lambda call: -call.cycles):
        pieces = _pieces(call, min(count, int(call.cycles / SMALLEST_PIECE)))
        idlest = sorted(range(count), key=lambda k: sum(piece.cycles for piece in tasks[k]))
        for k, piece in zip(sorted(idlest[: len(pieces)]), pieces):
            tasks[k].append(piece)
    return parallel([sequence(task) for task in tasks if task], cores)


def _pieces(call: Call, most: int) -> list[Call]:
    """Calls of about equal length that together do this one's work."""
    if not call.grains:
        return [call]
    loop = max(range(len(call.grains)), key=lambda k: call.numbers[k])
    grain = call.grains[loop]
    grains = call.numbers[loop] // grain
    count = max(1, min(most, grains))
    starts = [k * grains // count * grain for k in range(count)]
    return [
        replace(
            call,
            numbers=[stop - start if k == loop else n for k, n in enumerate(call.numbers)],
            reads=[x.moved(loop, start) for x in call.reads],
            writes=[x.moved(loop, start) for x in call.writes],
            cycles=call.cycles / count,
        )
        for start, stop in pairwise([*starts, call.numbers[loop]])
    ]
