"""Many small parameters updated as one vector.

A NumPy call costs as much as some thousands of multiplications, so on a small net it pays to join
the parameters end to end and apply the rule once. The state is kept joined: each parameter's own
state is a view into it.
"""

from itertools import accumulate, pairwise

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap

LARGEST_PACKED = 8192  # elements; for a larger parameter, the copying costs more than it saves


class Pack:
    def __init__(self, state_of: dict[Tensor, list[Tensor]], state_names: tuple[str, ...]) -> None:
        """Joins the state of the small parameters that have the first one's dtype."""
        dtype = next(iter(state_of)).dtype
        small = [p for p in state_of if p.size <= LARGEST_PACKED and p.dtype == dtype]
        self.parameters = small if len(small) > 1 else []
        self._layout = [(p.shape, dtype) for p in self.parameters]
        self._slices = [
            slice(*ends) for ends in pairwise(accumulate((p.size for p in small), initial=0))
        ]
        self.state = []
        for name, pieces in zip(state_names, zip(*(state_of[p] for p in self.parameters))):
            joined = wrap(join([piece.value for piece in pieces]))
            joined.name = name
            self.state.append(joined)
            for piece, view in zip(pieces, self.split(joined.value)):
                piece.value = view

    def suits(self, gradients: dict[Tensor, Array]) -> bool:
        """Not if a parameter has no gradient this time, or has been given another kind of array."""
        layout = [(p.value.shape, p.value.dtype) for p in self.parameters if p in gradients]
        return bool(layout) and layout == self._layout

    def split(self, vector: Array) -> list[Array]:
        return [vector[part].reshape(shape) for part, (shape, _) in zip(self._slices, self._layout)]


def join(arrays: list[Array]) -> Array:
    return np.concatenate(arrays, axis=None)
