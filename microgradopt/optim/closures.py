"""Calling the user's closure, and checking that its loss is of the weights as they are now."""

from collections.abc import Callable, Sequence

from ..engine.boundary import value_of
from ..engine.modes import next_serial, no_grad, using
from ..engine.nans import are_equal
from ..engine.ops import Array
from ..engine.pullback import nodes_between, pull_back, seed_for
from ..engine.tensor import Tensor

Closure = Callable[[], Array]

OUTSIDE = (
    "the loss comes from a forward pass that was made outside the closure, so it does not follow "
    "the weights: call the model inside, as in opt.step(lambda: loss(model(X), y))"
)


@no_grad()
def loss_and_gradients(
    closure: Closure, parameters: Sequence[Tensor]
) -> tuple[Tensor, dict[Tensor, Array]]:
    """The loss, as a constant, and the gradient of each parameter that it depends on."""
    if not callable(closure):
        raise TypeError("step takes a function, as in opt.step(lambda: loss(model(X), y))")
    start = next_serial()
    with using(grad_enabled=True, differentiating=True):
        loss = closure()
    if not isinstance(loss, Tensor):
        raise TypeError(f"the closure must return the loss as a Tensor, not {type(loss)}")
    nodes = nodes_between([loss], parameters)
    if not nodes:
        raise ValueError("the loss does not depend on any of this optimizer's parameters")
    # A pass made just before the step is still true, and gives the right gradient this once.
    if any(map(_is_stale, [node for node in nodes if node.op and node.serial < start])):
        raise ValueError(OUTSIDE)
    return loss.detach(), pull_back({loss: seed_for(loss)}, parameters, nodes=nodes)


def _is_stale(node: Tensor) -> bool:
    """Would its op give another result from its Tensors as they are now?"""
    now = [value_of(x) if isinstance(x, Tensor) else old for x, old in zip(node.inputs, node.saved)]
    return node.op is not None and not are_equal(node.op.forward(*now, **node.settings), node.value)
