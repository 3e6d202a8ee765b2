"""Backpropagation: the chain rule, applied to a graph from its youngest node to its oldest.

A node's gradient g is ∂L/∂node, for a loss L. The loss's own is 1. From a node's g, the rules of
its op give a share to each input, and an input's g is the sum of the shares that it receives:

>>> import numpy
>>> from microgradopt import Tensor
>>> x = Tensor(3.0, requires_grad=True)
>>> loss = x * x + x
>>> gradients = dict(backprop(ancestors([loss]), {loss: numpy.float64(1)}))
>>> float(gradients[x])
7.0
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any, TypeVar

from . import ops
from .mistakes import check_gradient_fits
from .ops import Array, Op


class Node:
    """A value, and how it was made. These fields are the whole graph. Every Tensor is a Node."""

    __slots__ = ("inputs", "op", "requires_grad", "saved", "serial", "settings", "value")

    value: Array
    requires_grad: bool  # does it want a gradient, or can it pass one to a node that does?
    op: Op | None  # None for a leaf: a parameter, an input or a constant
    inputs: tuple[Array, ...]  # what the op was given: nodes, arrays and numbers
    saved: list[Array]  # the values that those inputs had when the op ran
    settings: dict[str, Any]  # the op's keyword arguments, such as an axis
    serial: int  # the order of creation: a node is always younger than its inputs


N = TypeVar("N", bound=Node)


def ancestors(outputs: Sequence[N], since: int = 0) -> list[N]:
    """The nodes that carry a gradient back from `outputs`, oldest first.

    To save time, an input whose serial is below `since` is listed, but the search ends there.
    """
    found: set[Any] = {y for y in outputs if y.requires_grad}
    unvisited = list(found)
    while unvisited:  # a loop and not recursion, so that a graph may be any depth
        for x in unvisited.pop().inputs:
            if isinstance(x, Node) and x.requires_grad and x not in found:
                found.add(x)
                if x.serial >= since:
                    unvisited.append(x)
    return sorted(found, key=attrgetter("serial"))


def on_arrays(node: Any, position: int, g: Array) -> Array:
    """The share of g for the node's input at this position, as plain numbers."""
    rule = node.op.rules[position]
    if node.settings:
        return rule(g, node.value, *node.saved, **node.settings)
    return rule(g, node.value, *node.saved)


def on_tensors(node: Any, position: int, g: Array) -> Array:
    """The same rule, given the Tensors. Its share has a graph, so it has derivatives in turn."""
    return node.op.rules[position](g, node, *node.inputs, **node.settings)


def backprop(
    nodes: list[N],
    seeds: dict[N, Array],
    apply_rule: Callable[[N, int, Array], Array] = on_arrays,
    on_edge: Callable[[N, int, Array, Array, Array], None] | None = None,
) -> Iterator[tuple[N, Array]]:
    """Yield each of `nodes`, youngest first, with its gradient. `seeds` are those of the outputs.

    Whatever used a node is younger than it, so by its turn all of its shares have arrived.
    `on_edge` is told of every share, which is how a picture follows along.
    """
    sums: dict[Any, Array] = dict.fromkeys(nodes) | seeds  # None, until a first share arrives
    for node in reversed(nodes):
        g = sums.pop(node)
        yield node, g
        for position, x in enumerate(node.inputs):
            if isinstance(x, Node) and x in sums:  # x is one of `nodes`
                share = fitted = apply_rule(node, position, g)
                if share.shape != x.value.shape or share.dtype is not x.value.dtype:
                    fitted = unbroadcast(share, x.value, node.op)
                so_far = sums[x]  # if x was used more than once, its shares add up
                sums[x] = fitted if so_far is None else so_far + fitted
                if on_edge:
                    on_edge(node, position, g, share, sums[x])


def unbroadcast(g: Array, x: Array, op: Op | None) -> Array:
    """Give g the shape and dtype of x. An element that NumPy copied gets its copies' gradients."""
    if g.ndim > x.ndim:  # broadcasting put new axes in front
        g = ops.total(g, axis=tuple(range(g.ndim - x.ndim)), keepdims=False)
    if g.shape != x.shape and g.ndim == x.ndim:  # and it stretched the axes of length 1
        g = ops.total(g, axis=tuple(k for k, n in enumerate(x.shape) if n == 1), keepdims=True)
    if g.shape == x.shape and g.dtype == x.dtype:
        return g
    check_gradient_fits(g, x, op)  # an error if a user's own rule gave some other shape
    return ops.astype(g, dtype=x.dtype)
