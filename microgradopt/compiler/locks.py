"""A lock that survives a fork."""

import os
import threading


class ProcessLock:
    """A re-entrant lock of which each process has its own.

    A forked child has none of its parent's other threads, so nothing there would release a plain
    lock that one of them held.
    """

    def __init__(self) -> None:
        self._locks: dict[int, threading.RLock] = {}

    def __enter__(self) -> None:
        process = os.getpid()
        (self._locks.get(process) or self._locks.setdefault(process, threading.RLock())).acquire()

    def __exit__(self, *exception: object) -> None:
        if lock := self._locks.get(os.getpid()):  # there is none if the block itself forked
            lock.release()
