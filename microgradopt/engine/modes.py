"""The switches that change what an operation does. Each thread has its own."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .recording import Recording


class Mode(threading.local):
    def __init__(self) -> None:
        self.grad_enabled = True  # do results remember how they were made?
        self.differentiating = False  # is `grad`, or one of its kin, running a function?
        self.check_nan = True  # is a NaN loss or gradient an error?
        self.recording: Recording | None = None  # where `jit` or `vmap` is writing ops down
        self.draws: dict[Any, Any] | None = None  # where random streams stood, to rewind them


mode = Mode()


@contextmanager
def using(**switches: Any) -> Iterator[None]:
    """Set some switches for the length of a `with` block."""
    current = vars(mode)
    before = {name: current[name] for name in switches}
    current.update(switches)
    try:
        yield
    finally:
        current.update(before)


def no_grad() -> AbstractContextManager[None]:
    """Within `with no_grad():` no graph is built, so results are constants."""
    return using(grad_enabled=False)


def allow_nan() -> AbstractContextManager[None]:
    """Within `with allow_nan():` a NaN loss or gradient is returned, where it would be an error."""
    return using(check_nan=False)
