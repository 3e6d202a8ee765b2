"""The native back end: a program becomes a table of calls to a few small machine-code kernels.

Kernels take their sizes, strides and addresses at run time. So one kernel serves every layer and
every batch size, and it is compiled only once in a process. `program` shows the whole way there;
docs/native.md says which file does each step.
"""

from .executable import NativeExecutable
from .program import NativeProgram
from .repeater import Repeater

__all__ = ["NativeExecutable", "NativeProgram", "Repeater"]
