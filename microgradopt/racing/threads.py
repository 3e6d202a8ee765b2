"""Running a race's jobs side by side. Nothing here changes a result."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from ..compiler.native.cores import one_core, usable_cores
from .run import Run

Job = Callable[[threading.Event], Run]  # it is to give up once the event is set


def side_by_side(jobs: Sequence[Job], is_native: Sequence[bool]) -> Iterator[Run]:
    """Each job's run, in order. Only machine code lets go of the GIL, so only it gains by threads.

    The other jobs, which include all that call a user's code, run in this thread, one at a time.
    """
    cores, cancelled = usable_cores() if sum(is_native) > 1 else 1, threading.Event()
    if not 1 < cores <= 2 * sum(is_native):  # a few large fits do better with all the cores each
        yield from (job(cancelled) for job in jobs)
        return
    alone = {k: job(cancelled) for k, job in enumerate(jobs) if not is_native[k]}
    with ThreadPoolExecutor(cores) as pool:
        try:
            shared = pool.map(lambda job: _timed(job, cancelled), compress(jobs, is_native))
            yield from (next(shared) if is_native[k] else alone.pop(k) for k in range(len(jobs)))
        finally:  # after Ctrl-C or an error, too
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def _timed(job: Job, cancelled: threading.Event) -> Run:
    """A run is not charged for the share of its time in which it waited for the others."""
    wall, working = time.perf_counter(), time.thread_time()
    with one_core():
        run = job(cancelled)
    share = (time.thread_time() - working) / (time.perf_counter() - wall)
    run.progress["time"] *= min(share, 1) or 1  # a coarse clock may not have moved
    return run
