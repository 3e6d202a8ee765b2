"""Forward mode: the chain rule, applied to a graph from its oldest node to its youngest.

A node's tangent says how it changes as the sources move in each of k directions, so its shape is
(k, *node.shape). One pass gives k columns of a Jacobian, where backprop gives one row.

It needs no rules of its own. An elementwise op's Jacobian is diagonal, so its backward rules serve
both ways; and a linear op is its own derivative, so it is run on the batch of k tangents.
"""

from collections.abc import Sequence

import numpy as np

from . import ops
from .backprop import on_arrays, on_tensors
from .batching import on_batch, pad_rows
from .ops import Array
from .tensor import Tensor

LINEAR = {
    ops.matmul, ops.concatenate, ops.reshape, ops.transpose, ops.broadcast_to, ops.total,
    ops.index, ops.scatter_add,
}  # fmt: skip


def can_push(nodes: Sequence[Tensor]) -> bool:
    """Is each op linear, or elementwise with a rule for every input?"""
    for node in nodes:
        op = node.op
        if op and not (len(node.inputs) <= len(op.rules) if op.elementwise else op in LINEAR):
            return False
    return True


@np.errstate(all="ignore")
def push_forward(
    nodes: Sequence[Tensor], tangents: dict[Tensor, Array], symbolic: bool, is_large: bool
) -> Array:
    """The tangent of the last of `nodes`, from the `tangents` of the leaves among them.

    As in backprop, the rules are given arrays or, if `symbolic`, the Tensors themselves.
    A tangent is k times the size of its node, so a graph that `is_large` drops each after use.
    """
    known = {id(x): tangent for x, tangent in tangents.items()}  # an input may be an array
    last_use = {id(x): node for node in nodes for x in node.inputs} if is_large else {}
    apply_rule = on_tensors if symbolic else on_arrays
    for node in nodes:
        if node.op is None:
            continue
        if node.op.elementwise:
            total, ndim = None, 1 + node.value.ndim
            for position, x in enumerate(node.inputs):
                if (t := known.get(id(x))) is not None:
                    share = apply_rule(node, position, t if t.ndim == ndim else pad_rows(t, ndim))
                    total = share if total is None else total + share
        elif node.op is ops.index and len(node.inputs) == 1:  # as in b[0]: too common for a detour
            (x,) = node.inputs
            total = _whole(known[id(x)], x)[:, *node.settings["key"]]
        else:
            total = _through_linear(node, node.inputs if symbolic else node.saved, known)
        known[id(node)] = total
        if is_large:
            for x in node.inputs:
                if last_use[id(x)] is node:
                    known.pop(id(x), None)
    return _whole(known[id(nodes[-1])], nodes[-1])


def _through_linear(node: Tensor, values: Sequence[Array], known: dict[int, Array]) -> Array:
    assert node.op
    moving = [id(x) in known for x in node.inputs]
    xs = [_whole(known[id(x)], x) if id(x) in known else v for x, v in zip(node.inputs, values)]
    shape = (len(xs[moving.index(True)]), *node.value.shape)
    if node.op is ops.matmul and all(moving):  # the product rule: d(AB) = dA·B + A·dB
        left = on_batch(node.op, [xs[0], values[1]], [True, False], shape, {})
        return left + on_batch(node.op, [values[0], xs[1]], [False, True], shape, {})
    if node.op is ops.concatenate:  # a constant piece does not move
        xs = [x if moves else np.zeros(x.shape) for x, moves in zip(xs, moving)]
    return on_batch(node.op, xs, moving, shape, node.settings)


def _whole(t: Array, node: Tensor) -> Array:
    """Elementwise ops leave a tangent as small as they can. The others need all of it."""
    shape = node.value.shape
    return t if t.shape[1:] == shape else ops.broadcast_to(t, shape=(len(t), *shape))
