"""The compiler: `jit` records a function, simplifies the recording, and hands it to a back end.

In reading order, after `engine/tracing/recording.py`:

    jit         picks the recording for a call's `arguments`
    variant     one recording, and running it; `shortcuts` only make that quicker
    simplify    drops dead and repeated work
    backends    runs a program as `source` for NumPy, or as `native` code
    stand_ins   how a recording follows writes to arrays and Tensors
    guards      when a recording is out of date; `reach` and `names` find what to watch
    record      records the user's code, `swapping` stand-ins in, and checks it against eager
    reuse       the library's own code needs no check: a `sketch` of it is shared
    staged      two-stage programs, for Hessian-vector products
"""

from .jit import Jitted, jit

__all__ = ["Jitted", "jit"]
