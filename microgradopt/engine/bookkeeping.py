"""Two things that Python could do alone. They are ops so that a recording repeats them."""

import numpy as np

from .ops import Array, Op


def _forbid(condition: Array, error: type[Exception], message: str) -> Array:
    if np.count_nonzero(condition):
        raise error(message)
    return np.False_


forbid = Op("forbid", _forbid)  # raises `error(message)` if the condition holds anywhere
# A Python number takes on the dtype of whatever it meets; a 0-d array would make float32 float64.
number = Op("number", lambda x: np.asarray(x).item())
