"""Several arrays as one flat vector, and back: how solvers, plots and optimizers see weights."""

from collections.abc import Sequence

import numpy as np

from .ops import Array
from .tensor import Tensor


def flatten(arrays: Sequence[Array]) -> Array:
    """The elements of all the arrays, or Tensors, end to end."""
    return np.concatenate(arrays, axis=None)


def unflatten(vector: Array, like: Sequence[Array]) -> list[Array]:
    """The vector, cut into pieces with the shapes of `like`. An array's pieces are views of it."""
    pieces, start = [], 0
    for x in like:
        stop = start + x.size
        pieces.append(vector[start:stop].reshape(x.shape))
        start = stop
    return pieces


def read_flat(parameters: Sequence[Tensor]) -> np.ndarray:
    """The parameters' values, as one new float64 vector."""
    return np.concatenate([p.data for p in parameters], axis=None, dtype=np.float64)


def write_flat(parameters: Sequence[Tensor], vector: np.ndarray) -> None:
    """Set the parameters from one vector. Each keeps its shape and dtype."""
    for parameter, piece in zip(parameters, unflatten(vector, parameters)):
        parameter.assign(piece)
