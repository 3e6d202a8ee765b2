"""The native back end: a program becomes a table of calls to a few small machine-code kernels.

Kernels take their sizes, strides and addresses at run time. So one kernel serves every layer and
every batch size, and it is compiled only once in a process. In reading order:

    fusion      which instructions share a loop, and which are left to NumPy
    views       where an array lies in memory
    plan        from groups of instructions to calls
    calls       the call for a fused loop or a copy; `layout` orders its axes
    products    the calls for a matrix product
    memory      room for the temporaries
    executable  the table itself, and running it; `repeater` runs it many times over
    sharing     a second thread for the largest calls
    ir          writing LLVM's language; then `formulas`, `loops`, `matmul` and `control` write
                the kernels, and `machine` compiles them
"""

from .executable import NativeExecutable, NativeProgram
from .repeater import Repeater

__all__ = ["NativeExecutable", "NativeProgram", "Repeater"]
