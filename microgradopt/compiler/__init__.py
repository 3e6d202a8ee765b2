"""The compiler: `jit` records a function, simplifies the recording, and hands it to a back end."""

from .jit import Jitted, jit

__all__ = ["Jitted", "jit"]
