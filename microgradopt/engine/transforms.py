"""Derivatives of functions: `grad` and its kin. Nearly all are backprop, once or twice.

Arguments may be lists, tuples or dicts of arrays. Results are arrays, but Tensors inside another
transform, or when they depend on an outside Tensor that requires grad: so transforms nest, and a
network's derivative by its input can still be differentiated by its weights.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from . import ops
from .backprop import ancestors
from .boundary import is_tracked
from .flat import flatten
from .forward import can_push, push_forward
from .modes import keeps_switches, mode, next_serial, using
from .nans import has_nan
from .ops import Array
from .pullback import nodes_between, pull_back, seed_for
from .tensor import Tensor, as_tensor
from .tracing.recording import active_recording, as_result
from .tracing.vmap import vmap
from .trees import leaves, leaves_like, rebuild

Function = Callable[..., Any]
JACOBIAN_ELEMENTS = 2**22  # how many numbers one pass for a Jacobian may hold at once


class Argument(Tensor):
    """A leaf that a transform made for its function, and not a parameter of the user's."""

    __slots__ = ()


def gradients(y: Tensor, xs: Sequence[Tensor], gradient: Array = None) -> list[Tensor]:
    """∂y/∂x for each x, as Tensors with a graph: they can be differentiated or drawn in turn.

    >>> x = Tensor(2.0, requires_grad=True)
    >>> (slope,) = gradients(x**3, [x])
    >>> (curvature,) = gradients(slope, [x])
    >>> slope.item(), curvature.item()
    (12.0, 12.0)
    """
    xs = [] if isinstance(xs, Tensor) else list(xs)
    if not xs or not all(isinstance(x, Tensor) and x.requires_grad for x in xs):
        raise TypeError("gradients(y, xs) takes a list of Tensors made with requires_grad=True")
    y = as_tensor(y)
    return list(map(as_tensor, _pulled({y: seed_for(y, gradient)}, xs, symbolic=True)))


def _pulled(seeds: Any, sources: list[Tensor], symbolic: bool, nodes: Any = None) -> list[Array]:
    """The gradient at each source. It is 0 at one that the seeds do not reach."""
    found = pull_back(seeds, sources, symbolic, nodes)
    return [found[x] if x in found else np.zeros(x.shape, x.dtype) for x in sources]


class Pass:
    """One forward pass of f at x, from which any number of backward passes can start."""

    @keeps_switches
    def __init__(self, f: Function, x: Any) -> None:
        self.x, start = x, next_serial()
        self.inputs = [_fresh_input(leaf) for leaf in leaves(x)]
        with using(grad_enabled=True, differentiating=True):
            self.y = f(rebuild(x, self.inputs))
        if any(leaf is None for leaf in leaves(self.y)):
            raise TypeError("the function returned None: it must return the value to differentiate")
        self.outputs = [as_tensor(leaf) for leaf in leaves(self.y)]
        self.nodes, own = ancestors(self.outputs, since=start), set(self.inputs)
        # If the graph goes on beyond our inputs, someone may differentiate the results again.
        ends = [node for node in self.nodes if node.op is None or node.serial < start]
        self.keeps_graph = mode.grad_enabled and not own.issuperset(ends)
        if not own.issuperset(ends):
            made = [node for node in self.nodes if node.serial > start and node not in own]
            _require_unread(leaves(x), [*self.outputs, *(x for node in made for x in node.inputs)])
            self.nodes = nodes_between(self.outputs, self.inputs)

    def value(self) -> Any:
        return rebuild(self.y, [as_result(y, self.keeps_graph) for y in self.outputs])

    @keeps_switches
    def pull(self, vectors: list[Array]) -> list[Array]:
        """Σ vectorᵀ·∂y/∂x over the outputs y, for each input x."""
        seeds: dict[Tensor, Array] = {}
        for y, vector in zip(self.outputs, vectors):
            seed = seed_for(y, vector)
            seeds[y] = seeds[y] + seed if y in seeds else seed
        keeps_graph = self.keeps_graph or any(map(is_tracked, vectors))
        with using(grad_enabled=keeps_graph):
            found = _pulled(seeds, self.inputs, self.keeps_graph, self.nodes)
        return [as_result(g, keeps_graph) for g in found]


def _require_unread(given: list[Array], read: list[Array]) -> None:
    parameters = {id(x) for x in given if type(x) is Tensor and x.op is None and x.requires_grad}
    if not parameters.isdisjoint(map(id, read)):
        raise ValueError(
            "the function reads a Tensor directly that is also its argument, and that use would "
            "be left out of the derivative: for a model's own parameters, call "
            "mg.gradients(loss, parameters); to hold the direct use fixed, pass t.copy()"
        )


def _fresh_input(x: Array) -> Tensor:
    """A node of its own for each input, so that nested derivatives by one Tensor do not mix."""
    if isinstance(x, Tensor) and x.requires_grad:
        return as_tensor(ops.identity(x)) if mode.grad_enabled else _fresh_input(x.detach())
    return Argument(x, requires_grad=True)


def _pass_at(f: Function, argnums: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Pass:
    """The forward pass of f as a function of the chosen arguments alone."""
    several = not isinstance(argnums, int)
    positions = list(argnums) if several else [argnums]
    if not all(-len(args) <= k < len(args) for k in positions):
        raise TypeError(f"argnums={argnums}, but the call has {len(args)} positional arguments")

    def of_chosen(chosen: Any) -> Any:
        everything = list(args)
        for k, x in zip(positions, chosen if several else [chosen]):
            everything[k] = x
        return f(*everything, **kwargs)

    return Pass(of_chosen, tuple(args[k] for k in positions) if several else args[argnums])


def value_and_grad(f: Function, argnums: Any = 0) -> Function:
    """A function that returns f's value and its gradient, from one forward pass."""

    def value_and_gradient(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        run = _pass_at(f, argnums, args, kwargs)
        if len(run.outputs) != 1:
            raise ValueError(f"a gradient is of one number, but f returned {len(run.outputs)}")
        return run.value(), rebuild(run.x, run.pull([None]))

    return value_and_gradient


def grad(f: Function, argnums: Any = 0) -> Function:
    """A function that returns ∇f, by the argument (or tuple of arguments) at `argnums`.

    >>> float(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **kwargs: both(*args, **kwargs)[1]


def vjp(f: Function, x: Any) -> tuple[Any, Function]:
    """f(x), and the function v ↦ vᵀJ, where J is the Jacobian of f at x: reverse mode."""
    run = Pass(f, x)
    return run.value(), lambda v: rebuild(x, run.pull(leaves_like(run.y, v)))


def jvp(f: Function, x: Any, v: Any) -> tuple[Any, Any]:
    """f(x), and Jv, the derivative of f at x along v: forward mode, by two backward passes."""
    run = Pass(f, x)
    # Jᵀu is linear in u, so its own backward pass gives Jv. Only its graph is used, not its values.
    with using(check_nan=False):
        transposed = Pass(run.pull, [np.ones_like(y) for y in run.outputs])
    return run.value(), rebuild(run.y, transposed.pull(leaves_like(x, v)))


def hvp(f: Function, x: Any, v: Any) -> Any:
    """Hv, where H is the Hessian of f at x. H is symmetric, so this is vᵀ times ∇f's Jacobian."""
    return vjp(grad(f), x)[1](v)


def jacobian(f: Function, argnums: Any = 0) -> Function:
    """A function that returns ∂f/∂x, of shape f(x).shape + x.shape.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    @keeps_switches
    def jacobian_at(*args: Any, **kwargs: Any) -> Any:
        run = _pass_at(f, argnums, args, kwargs)
        with using(grad_enabled=True):
            y = as_tensor(flatten(run.outputs))
        J = as_result(jacobian_of(y, run.inputs, run.keeps_graph), run.keeps_graph)

        def blocks(y: Tensor, rows: Array) -> Any:
            parts = zip(run.inputs, _cut(rows.T, run.inputs))
            return rebuild(
                run.x, [b.T.reshape(y.shape + x.shape).astype(x.dtype) for x, b in parts]
            )

        return rebuild(run.y, map(blocks, run.outputs, _cut(J, run.outputs)))

    return jacobian_at


def _cut(rows: Array, owners: list[Tensor]) -> list[Array]:
    """The rows, shared out: each Tensor gets as many as it has elements."""
    ends = accumulate([x.size for x in owners], initial=0)
    return [rows[start:stop] for start, stop in pairwise(ends)]


def pull(y: Tensor, v: Array, sources: list[Tensor], symbolic: bool = False) -> Array:
    """vᵀ·∂y/∂sources, flat; with no v, the gradient. If `symbolic`, it has a graph of its own."""
    with using(grad_enabled=symbolic, check_nan=False):
        parts = _pulled({y: seed_for(y, v)}, sources, symbolic)
        return parts[0] if len(parts) == 1 and parts[0].ndim == 1 else flatten(parts)


def transposed_graph(y: Tensor, sources: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Jᵀu, and u. That is linear in u, so its own Jacobian is Jᵀ, and pulling v back gives Jv."""
    u = Argument(np.ones(y.shape, y.dtype), requires_grad=True)
    return as_tensor(pull(y, u, sources, symbolic=True)), [u]


def jacobian_of(y: Tensor, sources: list[Tensor], symbolic: bool = False) -> Array:
    """∂y/∂sources as one matrix, from y's graph: by columns if there are few, or else by rows."""
    nodes, width = nodes_between([y], sources), sum([x.size for x in sources])
    if not (nodes and y.size and width):
        return np.zeros((y.size, width), y.dtype)

    is_recorded = active_recording() is not None
    sizes = [node.value.size for node in nodes]
    is_small = width * max(sizes) <= JACOBIAN_ELEMENTS
    needs_backprop = symbolic or (is_recorded and mode.check_nan)
    if y.size >= width and is_small and not needs_backprop and can_push(nodes):
        units = zip(sources, _cut(np.eye(width), sources))
        tangents = {x: rows.T.reshape(width, *x.shape) for x, rows in units}
        with using(grad_enabled=False):
            J = push_forward(nodes, tangents, is_recorded, sum(sizes) > 2**17).reshape(width, -1).T
        if not (mode.check_nan and (has_nan(J) or has_nan(y))):  # backprop can say where it arose
            return J
    if y.size > 4 * width:
        return jacobian_of(*transposed_graph(y, sources), symbolic).T

    def row(unit: Array) -> Array:
        with using(grad_enabled=symbolic):
            return flatten(_pulled({y: unit.reshape(y.shape)}, sources, symbolic, nodes))

    if y.size <= 4:  # too few to repay vmap's recording
        return np.stack([row(unit) for unit in np.eye(y.size, dtype=y.dtype)])
    batch = max(1, JACOBIAN_ELEMENTS // (width + sum(sizes)))
    starts = range(0, y.size, batch)
    batches = (np.eye(min(batch, y.size - k), y.size, k, dtype=y.dtype) for k in starts)
    return np.concatenate([vmap(row)(some) for some in batches])


def hessian(f: Function, argnums: Any = 0) -> Function:
    """A function that returns the second derivatives of f, of shape x.shape + x.shape."""
    return jacobian(grad(f, argnums), argnums)
