"""The compiler: `jit` records a function, simplifies the recording, and hands it to a back end.

In reading order:

    jit       picks the recording for a call's arguments
    variant   one recording; `aliases` refuses one that shared memory would make wrong
    guards    when a recording is out of date; `reach` and `names` find what to watch
    simplify  drops dead and repeated work
    backends  runs it as `source` for NumPy, or as `native` code
    loop      many calls of a step, for `fit`; `staged` is for Hessian-vector products
"""

from .jit import Jitted, jit

__all__ = ["Jitted", "jit"]
