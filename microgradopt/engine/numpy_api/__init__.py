"""NumPy's functions for Tensors, written with the primitive ops so that they need no rules.

Importing this package tells NumPy's dispatch about them.
"""

from . import linalg, reductions, shapes, ufuncs

__all__ = ["linalg", "reductions", "shapes", "ufuncs"]
