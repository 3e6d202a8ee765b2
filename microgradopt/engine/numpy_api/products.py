"""Products of vectors, matrices and tensors, nearly all by way of `@`."""

import math
import string
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Shape
from .arguments import Function, arraylike, axes_of, cast, common_dtype


def dot(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    if a.ndim == 0 or b.ndim == 0:
        return ops.multiply(a, b)
    return ops.matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    return dot(a, b) if min(a.ndim, b.ndim) == 0 else tensordot(a, b, (-1, -1))


def kron(a: Array, b: Array) -> Array:
    """Each axis of a is followed by the same axis of b, and then the two are joined."""
    a, b = arraylike(a), arraylike(b)
    ndim = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (ndim - x.ndim) + x.shape for x in (a, b))))
    a = a.reshape([length for m, _ in pairs for length in (m, 1)])
    b = b.reshape([length for _, n in pairs for length in (1, n)])
    return (a * b).reshape([m * n for m, n in pairs])


def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(arraylike(a), axisa, -1), np.moveaxis(arraylike(b), axisb, -1)
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    if not a.shape[-1] == b.shape[-1] == 3:
        raise NotImplementedError(f"vectors of lengths {a.shape[-1]} and {b.shape[-1]}")
    cyclic = [(1, 2), (2, 0), (0, 1)]
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in cyclic], axisc)


def multi_dot(arrays: Any) -> Array:
    """From the narrower end, which keeps every product on the way as narrow."""
    first, *_, last = arrays = [arraylike(x) for x in arrays]
    if any(x.ndim not in (1, 2) for x in arrays):
        raise NotImplementedError("anything but vectors and matrices")
    if math.prod(first.shape[:-1]) <= math.prod(last.shape[1:]):
        return reduce(dot, arrays)
    return reduce(lambda right, left: dot(left, right), reversed(arrays))


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = arraylike(a), arraylike(b)
    of_a, of_b = axes if isinstance(axes, Iterable) else (range(-axes, 0), range(axes))
    shared = dict(zip(axes_of(b, of_b), axes_of(a, of_a), strict=True))
    if any(b.shape[j] != a.shape[i] for j, i in shared.items()):
        raise ValueError(f"shapes {a.shape} and {b.shape} differ along the axes to be summed")
    a_labels = list(range(a.ndim))
    b_labels = [shared.get(k, a.ndim + k) for k in range(b.ndim)]
    free = [label for label in a_labels + b_labels if label not in shared.values()]
    return einsum(a, a_labels, b, b_labels, free)


Term = tuple[Array, list[Any]]  # an operand, and a label for each of its axes


def einsum(*arguments: Any, optimize: Any = True) -> Array:
    """Contracts two operands at a time, by one matrix product, whatever `optimize` says."""
    formula, *operands = arguments
    if not isinstance(formula, str):  # operand, labels, operand, labels, ..., perhaps more labels
        end, letters = len(arguments) // 2 * 2, string.ascii_uppercase + string.ascii_lowercase
        lists, operands = [*arguments[1::2], *arguments[end:]], list(arguments[:end:2])
        words = ["".join("..." if k is ... else letters[k] for k in word) for word in lists]
        formula = "->".join([",".join(words[: len(operands)]), *words[len(operands) :]])
    arrays = [arraylike(x) for x in operands]
    inputs, output, order = _plan(formula, *(x.shape for x in arrays))
    dtype = common_dtype(*arrays)
    terms = [_take_diagonals(cast(x, dtype), labels) for x, labels in zip(arrays, inputs)]
    for group in order:
        chosen = [terms.pop(k) for k in sorted(group, reverse=True)]
        while len(chosen) > 1:
            pair = chosen.pop(), chosen.pop()
            needed = set(output).union(*(labels for _, labels in terms + chosen))
            chosen.append(_contract(*pair, needed))
        terms += chosen
    x, labels = _sum_unneeded(terms[0], set(output))
    return x.transpose([labels.index(label) for label in output])


@lru_cache
def _plan(formula: str, *shapes: Shape) -> tuple[list[Any], list[Any], list[Any]]:
    """The labels of the operands and of the result, and the order in which NumPy would contract."""
    blanks = [np.broadcast_to(0, shape) for shape in shapes]
    path, _ = np.einsum_path(formula, *blanks, optimize=("greedy", 2**62))  # it also checks them

    def spell(word: str, dots: int) -> list[Any]:
        """The axes under an ellipsis are labelled −dots ... −1, so they line up from the right."""
        return [k for letter in word for k in (range(-dots, 0) if letter == "." else [letter])]

    inputs, arrow, output = formula.replace(" ", "").replace("...", ".").partition("->")
    words = inputs.split(",")
    dots = [len(shape) - len(word) + 1 if "." in word else 0 for shape, word in zip(shapes, words)]
    if not arrow:
        output = "." + "".join(sorted(c for c, n in Counter(inputs).items() if n == 1 and c > "."))
    elif max(dots) and "." not in output:
        raise ValueError("np.einsum: the inputs have axes under '...', but the output has no '...'")
    return list(map(spell, words, dots)), spell(output, max(dots)), path[1:]


def _take_diagonals(x: Array, labels: list[Any]) -> Term:
    for label in list(labels):
        while labels.count(label) > 1:
            i = labels.index(label)
            j = labels.index(label, i + 1)
            if x.shape[i] != x.shape[j]:
                raise ValueError(f"np.einsum: the axes labelled {label!r} differ in length")
            x = np.diagonal(x, 0, i, j)
            labels = [other for k, other in enumerate(labels) if k not in (i, j)] + [label]
    return x, labels


def _sum_unneeded(term: Term, needed: set[Any]) -> Term:
    x, labels = term
    axes = tuple(k for k, label in enumerate(labels) if label not in needed)
    return x.sum(axes, x.dtype) if axes else x, [label for label in labels if label in needed]


def _contract(first: Term, second: Term, needed: set[Any]) -> Term:
    a, a_labels = _sum_unneeded(first, needed | set(second[1]))
    b, b_labels = _sum_unneeded(second, needed | set(a_labels))
    length = dict(zip(a_labels, a.shape))
    length |= {k: n for k, n in zip(b_labels, b.shape) if n != 1 or k not in length}
    batch = [k for k in a_labels if k in b_labels and k in needed]
    summed = [k for k in a_labels if k in b_labels and k not in needed]
    rows = [k for k in a_labels if k not in b_labels]
    columns = [k for k in b_labels if k not in a_labels]

    def as_matrices(x: Array, labels: list[Any], down: list[Any], across: list[Any]) -> Array:
        x = ops.broadcast_to(x, shape=tuple(length[k] for k in labels)) if 1 in x.shape else x
        x = x.transpose([labels.index(k) for k in batch + down + across])
        groups = [batch, down, across] if batch else [down, across]
        return x.reshape([math.prod(length[k] for k in group) for group in groups])

    left, right = as_matrices(a, a_labels, rows, summed), as_matrices(b, b_labels, summed, columns)
    product = left @ right if summed else left * right
    return product.reshape([length[k] for k in batch + rows + columns]), batch + rows + columns


FUNCTIONS: dict[Any, Function] = {
    np.dot: dot,
    np.inner: inner,
    np.vdot: lambda a, b: arraylike(a).ravel() @ arraylike(b).ravel(),
    np.vecdot: lambda a, b: (arraylike(a)[..., None, :] @ arraylike(b)[..., None])[..., 0, 0],
    np.outer: lambda a, b: arraylike(a).reshape(-1, 1) * arraylike(b).reshape(1, -1),
    np.kron: kron,
    np.cross: cross,
    np.linalg.multi_dot: multi_dot,
    np.tensordot: tensordot,
    np.einsum: einsum,
}
