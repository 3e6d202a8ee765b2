"""Backpropagation: the chain rule, applied to a graph from its youngest node to its oldest."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from operator import attrgetter

import numpy as np

from . import ops
from .modes import mode, using
from .nans import are_equal, check_for_nan
from .ops import Array
from .tensor import Tensor, as_tensor, value_of

_serial = attrgetter("serial")


def ancestors(outputs: Sequence[Tensor], since: int = 0) -> list[Tensor]:
    """The nodes that carry a gradient back from `outputs`, oldest first.

    The search does not look behind a node whose serial is below `since`.
    """
    found = {y for y in outputs if y.requires_grad}
    unvisited = list(found)
    while unvisited:  # a loop and not recursion, so that a graph may be any depth
        for x in unvisited.pop().inputs:
            if isinstance(x, Tensor) and x.requires_grad and x not in found:
                found.add(x)
                if x.serial >= since:
                    unvisited.append(x)
    return sorted(found, key=_serial)


def nodes_between(
    outputs: Sequence[Tensor], sources: Sequence[Tensor] | None = None
) -> list[Tensor]:
    """The ancestors of `outputs` or, given `sources`, only those on a path to one of them."""
    if sources is None:
        return ancestors(outputs)
    nodes = ancestors(outputs, since=min(map(_serial, sources), default=0))
    on_path = set(sources)
    for node in nodes:
        for x in node.inputs:
            if isinstance(x, Tensor) and x in on_path:
                on_path.add(node)
                break
    return [node for node in nodes if node in on_path]


def backprop(
    nodes: list[Tensor], seeds: dict[Tensor, Array], symbolic: bool = False
) -> Iterator[tuple[Tensor, Array]]:
    """Yield each of `nodes`, youngest first, with its gradient. `seeds` start the chain.

    Whatever used a node is younger than it, so by its turn its gradient is complete.
    The rules are given arrays or, if `symbolic`, the Tensors themselves: then the gradients
    have a graph of their own.
    """
    pending: dict[Tensor, Array] = dict.fromkeys(nodes) | seeds
    for node in reversed(nodes):
        g = pending.pop(node)
        if symbolic and mode.recording:
            mode.recording.label_gradient(node, g)
        yield node, g
        if node.op is None:
            continue
        args = (g, node, *_unchanged_inputs(node)) if symbolic else (g, node.value, *node.saved)
        for rule, x in zip_longest(node.op.rules, node.inputs):
            if isinstance(x, Tensor) and x in pending:
                if rule is None:
                    raise TypeError(f"`{node.op.name}` needs a rule for each input that has a grad")
                share = rule(*args, **node.settings) if node.settings else rule(*args)
                if share.shape != x.value.shape or share.dtype != x.value.dtype:
                    share = _unbroadcast(share, x, node.op)
                so_far = pending[x]
                pending[x] = share if so_far is None else so_far + share


def _unbroadcast(g: Array, x: Tensor, op: ops.Op) -> Array:
    """Give g the shape and dtype of x. An element that was copied gets its copies' gradients."""
    shape = x.value.shape
    added = g.ndim - len(shape)
    if added > 0:
        g = ops.total(g, axis=tuple(range(added)), keepdims=False)
    if g.shape != shape and added >= 0:
        stretched = tuple(axis for axis, length in enumerate(shape) if length == 1)
        g = ops.total(g, axis=stretched, keepdims=True)
    if g.shape != shape:
        raise ValueError(
            f"the rule of `{op.name}` gave a gradient of shape {g.shape} "
            f"for an input of shape {shape}"
        )
    if g.dtype == x.value.dtype:
        return g
    if g.dtype.kind == "c" or x.dtype.kind != "f":
        raise TypeError(
            f"only real floats have derivatives, but `{op.name}` has a {g.dtype} gradient "
            f"for an input of dtype {x.dtype}"
        )
    return ops.astype(g, dtype=x.dtype)


def _unchanged_inputs(node: Tensor) -> Iterator[Array]:
    """A node's inputs for a symbolic rule, which reads a leaf as it is now, not as it was saved."""
    for x, saved in zip(node.inputs, node.saved):
        now = value_of(x)
        if now is saved or are_equal(now, saved):
            yield x if type(x) is np.ndarray or isinstance(x, Tensor) else saved
        elif isinstance(x, Tensor) and (x.requires_grad or mode.recording):
            raise RuntimeError(
                f"{x.name or 'a Tensor'} was changed after the forward pass: "
                "take the gradient first, or run the forward pass again"
            )
        else:
            yield saved


def seed_for(y: Tensor, gradient: Array = None) -> Array:
    """The gradient that starts the chain at y. For a loss it is ∂y/∂y = 1."""
    if gradient is None:
        if y.size != 1:
            raise ValueError(
                f"a gradient is of one number, but the result has shape {y.shape}: "
                "reduce it with sum or mean, or use mg.jacobian"
            )
        return np.ones(y.shape, y.dtype) if y.shape else y.dtype.type(1)
    if np.shape(gradient) != y.shape:
        raise ValueError(f"expected a vector of shape {y.shape}, got {np.shape(gradient)}")
    return ops.astype(gradient, dtype=y.dtype)


def pull_back(
    seeds: dict[Tensor, Array], sources: Sequence[Tensor] | None, symbolic: bool
) -> dict[Tensor, Array]:
    """The gradient at each source that the seeds reach; with no sources given, at every node."""
    nodes = nodes_between(list(seeds), sources)
    with np.errstate(all="ignore"):  # what NumPy would warn of is either harmless or found below
        if sources is None:
            found = dict(backprop(nodes, seeds, symbolic))
            final = {x: found[x] for x in nodes if x.op is None}
        else:  # the other gradients are dropped as soon as they are used
            wanted = set(sources)
            found = final = {x: g for x, g in backprop(nodes, seeds, symbolic) if x in wanted}
        if mode.check_nan:
            check_for_nan(list(seeds), final, lambda: dict(backprop(nodes, seeds)))
    return found


def backward(y: Tensor, gradient: Array = None) -> None:
    """Add ∂y/∂x to `x.grad`, for every x that y depends on."""
    if not y.requires_grad:
        raise ValueError(
            "backward() has nothing to do: this result was made under no_grad or jit, "
            "or from no Tensor with requires_grad=True"
        )
    with using(grad_enabled=False):
        recording = mode.recording is not None
        for x, g in pull_back({y: seed_for(y, gradient)}, None, symbolic=recording).items():
            if recording:
                x.grad = g if x.grad is None else x.grad + g
                continue
            g = g if x._grad is None else x._grad + g
            # One array can be the gradient of several nodes. A leaf's is its own, to change freely.
            x._grad = g if x.op else np.array(g)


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
    found = pull_back({y: seed_for(y, gradient)}, xs, symbolic=True)
    return [as_tensor(found[x] if x in found else np.zeros(x.shape, x.dtype)) for x in xs]
