"""Running a closure with its parameters at x, and leaving no trace of it."""

import gc
from collections.abc import Callable
from typing import Any, NamedTuple

from ..engine.boundary import SteadyData
from ..engine.flat import unflatten
from ..engine.modes import mode, next_serial
from ..engine.ops import Array
from ..engine.pullback import nodes_between
from ..engine.tensor import Tensor, as_tensor
from ..engine.tracing.recording import active_recording
from ..engine.trees import leaves
from ..optim.closures import OUTSIDE

DIFFERENTIATING = {"grad_enabled": True, "differentiating": True, "check_nan": False}
LONG, WIDE = 300, 5000  # nodes, and elements of the output

# What to make of an output and the parameters: the loss and its gradient, say, or a Jacobian.
Finish = Callable[[Any, list[Tensor]], Any]


class Function(NamedTuple):
    """The output is then(closure(*arguments())). A wrapper would put the closure a frame deeper."""

    closure: Callable[..., Any]
    parameters: list[Tensor]
    arguments: Callable[[], tuple[Any, ...]] = lambda: ()
    then: Callable[[Any], Any] = lambda output: output
    must_follow: bool = True  # is it an error if the output would not follow the parameters?


class Evaluator:
    """`evaluate(finish, x)` is finish(the output at x, the parameters)."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.count = 0  # forward passes, whatever they were for
        self.is_random = False  # has the closure drawn random numbers, as dropout does?
        self.is_heavy = True  # is its graph so long or wide that a Hessian costs many gradients?
        self._x = self._output = None  # the latest: its graph serves again for the same x
        self._steady: SteadyData | None = None  # known after the first evaluation

    def eagerly(self, finish: Finish, x: Array) -> Any:
        """Lend the parameters the values x. Afterwards they, and any random stream, are reset."""
        closure, parameters, arguments, then, must_follow = self.function
        # A recording must see the change. Otherwise swapping the arrays saves two copies.
        place = "data" if active_recording() else "value"
        before = [getattr(p, place) for p in parameters]
        switches, earlier, was_collecting = vars(mode), vars(mode).copy(), gc.isenabled()
        draws: dict[Tensor, Array] = {}
        try:
            if was_collecting:  # a graph has no cycles, and searching one adds half to the time
                gc.disable()
            switches.update(DIFFERENTIATING, draws=draws, steady=self._steady)
            for parameter, piece in zip(parameters, split(x, before)):
                setattr(parameter, place, piece)
            if x is not self._x:
                self._x, self._output, self.count = None, None, self.count + 1
                if self._steady:
                    self._output = then(closure(*arguments()))
                else:
                    steady, serial = SteadyData(), next_serial()
                    with steady.evaluation():
                        self._output = then(closure(*arguments()))
                    if must_follow:
                        nodes = _checked_graph(self._output, parameters, serial)
                        self.is_heavy = len(nodes) > LONG or nodes[-1].size > WIDE
                    self._steady = steady
                self._x, self.is_random = x, self.is_random or bool(draws)
            return finish(self._output, parameters)
        finally:
            try:  # Ctrl-C can strike after any call, so each switch is the first of a `finally`
                switches.update(earlier)
            finally:
                if was_collecting:  # all threads share this one, so only its finder may touch it
                    gc.enable()
                for parameter, old in zip(parameters, before):
                    setattr(parameter, place, old)
                for stream, start in draws.items():
                    stream.assign(start)

    # `linear` is for a `finish` that returns a function of v, such as v ↦ Hv.
    __call__ = linear = eagerly


def _checked_graph(output: Any, parameters: list[Tensor], serial: int) -> list[Tensor]:
    """The output must follow the parameters, by a graph that is all younger than this serial."""
    if any(block is None for block in leaves(output)):
        raise TypeError("the function returned None: it must return the value to minimise")
    nodes = nodes_between(list(map(as_tensor, leaves(output))), parameters)
    if not nodes:
        raise ValueError(
            "the loss does not depend on the variables: compute it from them with "
            "NumPy's functions, not through .data or .item()"
        )
    if next((node.serial for node in nodes if node.op), serial) < serial:  # they are oldest first
        raise ValueError(OUTSIDE)
    return nodes


def split(x: Array, like: list[Array]) -> list[Array]:
    """A flat vector as one array for each of `like`, in its shape and dtype."""
    if like[0].shape == x.shape and like[0].dtype == x.dtype and len(like) == 1:  # the usual case
        return [x[:]]
    pieces = zip(unflatten(x, like), like)
    return [a if a.dtype == b.dtype else a.astype(b.dtype) for a, b in pieces]
