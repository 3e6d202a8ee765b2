"""Setting named Tensors from arrays: the saved state of a model or an optimizer."""

from collections.abc import Mapping

import numpy as np

from .boundary import plain
from .ops import Array
from .tensor import Tensor


def load_tensors(tensors: Mapping[str, Tensor], state: Mapping[str, Array]) -> None:
    """Set each Tensor to the array of its name. Everything is checked before anything is set."""
    missing, unknown = tensors.keys() - state.keys(), state.keys() - tensors.keys()
    if missing or unknown:
        raise ValueError(
            f"this state is of another model: it lacks {sorted(missing) or 'nothing'}, "
            f"and has {sorted(unknown) or 'nothing'} besides"
        )
    arrays = {name: plain(state[name]) for name in tensors}
    for name, x in tensors.items():
        array = arrays[name]
        if array.shape != x.shape:
            raise ValueError(f"{name} has shape {x.shape} here, but {array.shape} in the state")
        if not np.can_cast(array.dtype, x.dtype, "same_kind"):
            raise ValueError(f"{name} holds {x.dtype} here, but {array.dtype} in the state")
    for name, x in tensors.items():
        x.assign(arrays[name])
