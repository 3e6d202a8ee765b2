"""Many small Tensors treated as one vector, for a formula that takes each element alone.

A NumPy call costs as much as some thousands of multiplications, so on a small net it pays to join
the parameters end to end and apply an update rule once. The rule's state is kept joined: each
parameter's own state is a view into it.
"""

from .flat import flatten, unflatten
from .ops import Array
from .tensor import Tensor, thread, wrap

LARGEST_PACKED = 8192  # elements; for a larger parameter, the copying costs more than it saves


class Pack:
    """The small parameters. Like one Tensor, it has `data`, and can be assigned to."""

    def __init__(self, state_of: dict[Tensor, tuple[Tensor, ...]], names: tuple[str, ...]) -> None:
        """Joins the state of the small parameters that have the first one's dtype."""
        dtype = next(iter(state_of)).dtype
        small = [p for p in state_of if p.size <= LARGEST_PACKED and p.dtype == dtype]
        self.parameters = tuple(small) if len(small) > 1 else ()
        self._layout = tuple((p.shape, dtype) for p in self.parameters)
        self.state: tuple[Tensor, ...] = ()
        for name, pieces in zip(names, zip(*(state_of[p] for p in self.parameters))):
            joined = wrap(flatten([piece.value for piece in pieces]))
            joined.name = name
            self.state += (joined,)
            for piece, view in zip(pieces, unflatten(joined.value, pieces)):
                piece.value = view

    def take_from(self, gradients: dict[Tensor, Array]) -> Array | None:
        """Remove its parameters' gradients, and return them joined. None if packing will not do.

        It will not if a parameter has no gradient this time, or has been given another kind of
        array; nor where the formula's ops become one loop anyway.
        """
        layout = [(p.value.shape, p.value.dtype) for p in self.parameters if p in gradients]
        if thread.interpreter.fuses or not layout or tuple(layout) != self._layout:
            return None
        return flatten([gradients.pop(p) for p in self.parameters])

    @property
    def data(self) -> Array:
        return flatten(list(map(thread.interpreter.get_data, self.parameters)))

    def assign(self, vector: Array) -> None:
        assign = thread.interpreter.assign
        for p, piece in zip(self.parameters, unflatten(vector, [p.value for p in self.parameters])):
            assign(p, piece)
