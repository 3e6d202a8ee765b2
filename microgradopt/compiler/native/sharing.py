"""Sharing calls among threads, where the work is not in blocks of rows: in the update, say.

Neighbouring calls that do not depend on one another are shared together, so that the threads meet
once for them all. No sum is ever cut, so the result is the same for any number of threads.
"""

from .calls import Call, KernelCall, NumPyCall, Operands, sequence
from .team import parallel_kernel
from .views import BOARD, View

SMALLEST_PIECE = 1_000  # cycles
LONGEST_RUN = 64  # calls


def parallel(tasks: list[KernelCall], cores: int) -> KernelCall:
    """One call that makes all of these, on as many cores as are free."""
    if cores == 1 or len(tasks) == 1:
        return sequence(tasks)
    operands: Operands = [View.of_slot(BOARD), max(1, len(tasks) // cores), len(tasks)]
    return KernelCall(parallel_kernel, [*operands, *tasks], sum(task.cycles for task in tasks))


def share(calls: list[Call], cores: int, smallest_task: float) -> list[Call]:
    """The same work, with each run of independent calls that is long enough made in parallel."""
    done: list[Call] = []
    run: list[KernelCall] = []
    for call in calls:
        if isinstance(call, NumPyCall):
            done += [*_shared(run, cores, smallest_task), call]
            run = []
        elif len(run) < LONGEST_RUN and all(_are_independent(call, other) for other in run):
            run.append(call)
        else:
            done += _shared(run, cores, smallest_task)
            run = [call]
    return done + _shared(run, cores, smallest_task)


def _are_independent(a: KernelCall, b: KernelCall) -> bool:
    # A check must be over before any state is written, so checks run only beside checks.
    are_alike = a.can_fail == b.can_fail
    return are_alike and a.buffers.isdisjoint(b.writes) and b.buffers.isdisjoint(a.writes)


def _shared(run: list[KernelCall], cores: int, smallest_task: float) -> list[KernelCall]:
    count = min(cores, int(sum(call.cycles for call in run) / smallest_task))
    if count < 2:
        return run
    tasks: list[list[KernelCall]] = [[] for _ in range(count)]
    for call in sorted(run, key=lambda call: -call.cycles):
        pieces = call.pieces(min(count, int(call.cycles / SMALLEST_PIECE)))
        idlest = sorted(range(count), key=lambda k: sum(piece.cycles for piece in tasks[k]))
        for k, piece in zip(sorted(idlest[: len(pieces)]), pieces):
            tasks[k].append(piece)
    return [parallel([sequence(task) for task in tasks if task], cores)]
