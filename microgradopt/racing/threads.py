"""Runs in machine code, which lets go of the GIL, go side by side. That changes no result."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

from ..compiler.native.cores import one_core, usable_cores
from .run import Run


def side_by_side(jobs: Sequence[Callable[[], Run]], cancelled: Event) -> list[Run]:
    """Each job's run. After Ctrl-C or an error, the event tells the others to give up."""
    cores = usable_cores() if len(jobs) > 1 else 1
    if not 1 < cores <= 2 * len(jobs):  # a few large fits do better with all the cores each
        return [job() for job in jobs]
    with ThreadPoolExecutor(cores) as pool:
        try:
            return list(pool.map(_timed, jobs))
        except BaseException:
            cancelled.set()
            raise


def _timed(job: Callable[[], Run]) -> Run:
    """A run is not charged for the share of its time in which it waited for the others."""
    wall, working = time.perf_counter(), time.thread_time()
    with one_core():
        run = job()
    share = (time.thread_time() - working) / (time.perf_counter() - wall)
    share = min(share, 1) or 1  # a coarse clock may not have moved
    return replace(run, spent=run.spent * [[1], [1], [share]])
