"""Derivatives of a graph by one flat vector of all its parameters: products, and whole matrices."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engine.flat import flatten, unflatten
from ..engine.forward import can_push, push_forward
from ..engine.modes import using
from ..engine.ops import Array
from ..engine.pullback import nodes_between, pull_back, seed_for
from ..engine.tensor import Tensor, as_tensor
from ..engine.tracing.recording import active_recording
from ..engine.transforms import jacobian_of

LinearMap = Callable[[Array], Array]
MOST_TANGENTS = 2**22  # how many numbers forward mode may hold for one node


def pull(y: Tensor, v: Array, sources: list[Tensor], symbolic: bool = False) -> Array:
    """vᵀ·∂y/∂sources; with no v, the gradient. If `symbolic`, it has a graph of its own."""
    with using(grad_enabled=symbolic, check_nan=False):
        found = pull_back({y: seed_for(y, v)}, sources, symbolic)
        parts = [found[x] if x in found else np.zeros_like(x) for x in sources]
        return parts[0] if len(parts) == 1 and parts[0].ndim == 1 else flatten(parts)


def gradient_graph(loss: Tensor, sources: list[Tensor]) -> Tensor:
    """The gradient as a Tensor, whose Jacobian is the Hessian."""
    return as_tensor(pull(loss, None, sources, symbolic=True))


def transposed_graph(y: Tensor, sources: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Jᵀu, and u. That is linear in u, so its own Jacobian is Jᵀ, and pulling v back gives Jv."""
    u = Tensor(np.ones(y.shape, y.dtype), requires_grad=True)
    return as_tensor(pull(y, u, sources, symbolic=True)), [u]


class Product(NamedTuple):
    """v ↦ vᵀ·∂y/∂sources. It keeps y's graph, so it still works when the parameters have moved."""

    y: Tensor
    sources: list[Tensor]

    def __call__(self, v: Array) -> Array:
        return pull(self.y, v.reshape(self.y.shape), self.sources)


def jacobian(y: Tensor, sources: list[Tensor]) -> Array:
    """∂y/∂sources: by rows if there are few of those, or else by columns."""
    columns = sum([x.size for x in sources])
    if y.size >= columns:
        nodes = nodes_between([y], sources)
        widest = max([node.value.size for node in nodes], default=0)
        if nodes and columns * widest <= MOST_TANGENTS and can_push(nodes):
            units, ends = np.eye(columns), unflatten(np.arange(columns), sources)
            tangents = {x: units[:, places] for x, places in zip(sources, ends)}
            with using(grad_enabled=False):
                pushed = push_forward(nodes, tangents, active_recording() is not None)
                return pushed.reshape(columns, -1).T
    with using(check_nan=False):
        if y.size <= 2 * columns:
            return jacobian_of(y, sources)
        return jacobian_of(*transposed_graph(y, sources)).T
