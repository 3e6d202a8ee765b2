"""Sharing a large call with a second thread.

Waking a thread through Python takes longer than most calls, so while there is work the helper
waits in machine code, watching a mailbox. The caller posts half of a call there and does the other
half. If by then the helper has not taken its half, the caller takes that back: so a busy
machine costs little. Halves write different rows, so the result is the same whoever computes them.
"""

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .ir import Function, Value

EMPTY, TAKEN, DONE = 0, 1, 2  # anything else in the mailbox is the address of a call
PATIENCE = 2_000_000  # looks at an empty mailbox, about a millisecond, before the helper sleeps


@dataclass(frozen=True)
class ShareKernel:
    """Arguments: the mailbox, and then two calls as `RepeatKernel` reads them."""

    def write(self, function: Function) -> None:
        mailbox, first = function.word(), function.arguments + 8
        second = first + (first + 8).load()
        is_posted = mailbox.swap_if(EMPTY, second)  # not if another thread is using the helper
        function.call(first)
        is_ours = ~is_posted | mailbox.swap_if(second, EMPTY)
        with function.only_if(is_ours):
            function.call(second)
        function.return_if(is_ours, mailbox.like(0))

        def wait(_: Value) -> None:
            with function.only_if(mailbox.load_shared() == DONE):
                function.return_if(mailbox.swap_if(DONE, EMPTY), mailbox.like(0))

        function.loop(mailbox.like(1), 0, wait)


@dataclass(frozen=True)
class HelpKernel:
    """The helper's loop. It is given the mailbox itself."""

    def write(self, function: Function) -> None:
        mailbox = function.arguments

        def look(_: Value, idle: Value) -> list[Value]:
            job = mailbox.load_shared()
            with function.only_if(job > DONE), function.only_if(mailbox.swap_if(job, TAKEN)):
                function.call(job)
                mailbox.swap_if(TAKEN, DONE)
            function.return_if(idle > PATIENCE, idle.like(0))
            return [(job == EMPTY).select(idle + 1, 0)]

        function.loop(mailbox.like(1), 0, look, [mailbox.like(0)])


SHARE, HELP = ShareKernel(), HelpKernel()


class Helper:
    """The second thread. It is started when first woken, in each process."""

    def __init__(self, help_kernel: Callable[[int], int]) -> None:
        self._help_kernel = help_kernel
        self._memory = np.zeros(32, np.int64)  # a cache line to itself, somewhere in the middle
        self.mailbox: int = self._memory[16:].ctypes.data
        self._reset()
        if hasattr(os, "register_at_fork"):  # a child has no thread, and may inherit a held lock
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._memory[:] = EMPTY
        self._wanted = threading.Event()
        self._first_wake = threading.Lock()

    def wake(self) -> None:
        if self._first_wake.acquire(blocking=False):
            threading.Thread(target=self._serve, daemon=True).start()
        self._wanted.set()

    def _serve(self) -> None:
        while self._wanted.wait():
            self._wanted.clear()
            self._help_kernel(self.mailbox)
