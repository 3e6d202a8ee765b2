"""Forward mode: the chain rule, applied to a graph from its oldest node to its youngest.

A node's tangent says how it changes as the sources move in each of k directions, so its shape is
(k, *node.shape). One pass gives k columns of a Jacobian, where backprop gives one row.
"""

from collections.abc import Callable, Sequence

import numpy as np

from . import ops
from .ops import Array, Op
from .tensor import Tensor

ALL = slice(None)


def can_push(nodes: Sequence[Tensor]) -> bool:
    """Does each of these nodes have a rule for forward mode?"""
    return all(map(_has_rule, nodes))


@np.errstate(all="ignore")
def push_forward(
    nodes: Sequence[Tensor],
    tangents: dict[Tensor, Array],
    symbolic: bool = False,
    is_large: bool = True,
) -> Array:
    """The tangent of the last of `nodes`, from the `tangents` of the leaves among them.

    As in backprop, the rules are given arrays or, if `symbolic`, the Tensors themselves.
    A tangent is k times the size of its node, so a graph that `is_large` drops each after use.
    """
    known = {id(x): tangent for x, tangent in tangents.items()}  # an input may be an array
    last_use = {id(x): node for node in nodes for x in node.inputs} if is_large else {}
    for node in nodes:
        if node.op is None:
            continue
        out, values = (node, node.inputs) if symbolic else (node.value, node.saved)
        settings = node.settings
        if node.op.elementwise:  # its Jacobian is diagonal, so its backward rules serve both ways
            total, ndim, given = None, out.ndim, (out, *values)
            for rule, x in zip(node.op.rules, node.inputs):
                if (t := known.get(id(x))) is not None:
                    t = pad_rows(t, ndim)
                    share = rule(t, *given, **settings) if settings else rule(t, *given)
                    total = share if total is None else total + share
        else:
            ts = [_whole(known[id(x)], x) if id(x) in known else None for x in node.inputs]
            total = RULES[node.op](ts, out, values, **settings)
        known[id(node)] = total
        if is_large:
            for x in node.inputs:
                if last_use[id(x)] is node:
                    known.pop(id(x), None)
    return _whole(known[id(nodes[-1])], nodes[-1])


def pad_rows(x: Array, ndim: int) -> Array:
    """Axes of length 1 after the first, until each row has `ndim`: as broadcasting would."""
    missing = ndim + 1 - x.ndim
    return x.reshape(x.shape[:1] + (1,) * missing + x.shape[1:]) if missing else x


def _whole(t: Array, node: Tensor) -> Array:
    """Elementwise ops leave a tangent as small as they can. The others need all of it."""
    shape = node.value.shape
    return t if t.shape[1:] == shape else ops.broadcast_to(t, shape=(len(t), *shape))


# These ops are linear in each input, so each is applied to the tangents, one axis further on.
# A rule takes the inputs' tangents (None for a constant), the output, the inputs and the settings.


def _matmul(ts: list[Array], out: Array, values: Sequence[Array]) -> Array:
    (da, db), (a, b), shares = ts, values, []
    if da is not None:
        shares.append(da @ b)
    if db is not None:
        shares.append(db @ a.T if b.ndim == 1 else a @ db)
    return shares[0] if len(shares) == 1 else shares[0] + shares[1]


def _concatenate(ts: list[Array], out: Array, values: Sequence[Array], axis: int) -> Array:
    k = next(len(t) for t in ts if t is not None)
    pieces = [np.zeros((k, *x.shape)) if t is None else t for t, x in zip(ts, values)]
    return ops.concatenate(*pieces, axis=axis + 1)


def _after(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple([axis + 1 for axis in axes])


RULES: dict[Op | None, Callable[..., Array]] = {
    ops.matmul: _matmul,
    ops.concatenate: _concatenate,
    ops.reshape: lambda ts, out, xs, shape: ts[0].reshape((len(ts[0]), *out.shape)),
    ops.transpose: lambda ts, out, xs, axes: ops.transpose(ts[0], axes=(0, *_after(axes))),
    ops.broadcast_to: lambda ts, out, xs, shape: pad_rows(ts[0], out.ndim),
    ops.total: lambda ts, out, xs, axis, keepdims: ts[0].sum(_after(axis), keepdims=keepdims),
    ops.index: lambda ts, out, xs, key: ts[0][(ALL, *(xs[1:] or key))],
    ops.scatter_add: lambda ts, out, xs, key, shape: ops.scatter_add(
        ts[0], *xs[1:], key=(ALL, *key), shape=(len(ts[0]), *shape)
    ),
}


def _has_rule(node: Tensor) -> bool:
    if node.op is None or node.op.elementwise:
        return node.op is None or len(node.op.rules) >= len(node.inputs)
    if node.op is ops.matmul:  # stacks of matrices have axes of their own in front
        return all(np.ndim(x) <= 2 for x in node.saved)
    if node.op is ops.index or node.op is ops.scatter_add:  # NumPy may move indexed axes there
        return len(node.inputs) == 1 or set(map(type, node.settings["key"])) == {type(ops.HOLE)}
    return node.op in RULES
