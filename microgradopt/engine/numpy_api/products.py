"""Products of vectors, matrices and tensors, nearly all by way of `@`."""

import math
import string
from collections import Counter
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array, Shape
from .arguments import Function, arraylike, axes_of, by_name, cast, require
from .movers import moved

Labels = list[Any]  # one for each axis
Term = tuple[Array, Labels]


def dot(a: Array, b: Array, /) -> Array:
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return ops.matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def kron(a: Array, b: Array, /) -> Array:
    """Each axis of a is followed by the same axis of b, and then the two are joined."""
    pairs = list(zip((1,) * (b.ndim - a.ndim) + a.shape, (1,) * (a.ndim - b.ndim) + b.shape))
    a = a.reshape([length for m, _ in pairs for length in (m, 1)])
    b = b.reshape([length for _, n in pairs for length in (1, n)])
    return (a * b).reshape([m * n for m, n in pairs])


def cross(
    a: Array, b: Array, /, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = np.moveaxis(a, axisa, -1), np.moveaxis(b, axisb, -1)
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    require(a.shape[-1] == b.shape[-1] == 3, "vectors of two lengths")
    cyclic = [(1, 2), (2, 0), (0, 1)]
    return np.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in cyclic], axisc)


def multi_dot(arrays: Any) -> Array:
    """From the narrower end, which keeps every product on the way as narrow."""
    first, *_, last = arrays = [arraylike(x) for x in arrays]
    require(all(x.ndim in (1, 2) for x in arrays), "anything but vectors and matrices")
    if math.prod(first.shape[:-1]) <= math.prod(last.shape[1:]):
        return reduce(dot, arrays)
    return reduce(lambda right, left: dot(left, right), reversed(arrays))


def tensordot(a: Array, b: Array, /, axes: Any = 2) -> Array:
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    shared = dict(zip(axes_of(b, of_b), axes_of(a, of_a), strict=True))
    require(all(b.shape[j] == a.shape[i] for j, i in shared.items()), "axes of different lengths")
    a_labels, b_labels = list(range(a.ndim)), [shared.get(k, a.ndim + k) for k in range(b.ndim)]
    free = {*a_labels, *b_labels} - {*shared.values()}
    return _contract((a, a_labels), (b, b_labels), free)[0]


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
    dtype = np.result_type(*[x.dtype for x in arrays])
    terms = [_diagonals(cast(x, dtype), labels) for x, labels in zip(arrays, inputs)]
    for group in order:
        chosen = [terms.pop(k) for k in sorted(group, reverse=True)]
        while len(chosen) > 1:
            pair = chosen.pop(), chosen.pop()
            needed = set(output).union(*(labels for _, labels in terms + chosen))
            chosen.append(_contract(*pair, needed))
        terms += chosen
    return _arranged(*terms[0], output)


@lru_cache
def _plan(formula: str, *shapes: Shape) -> tuple[list[Labels], Labels, list[Any]]:
    """The labels of the operands and of the result, and the order in which NumPy would contract."""
    blanks = [np.broadcast_to(0, shape) for shape in shapes]
    path, _ = np.einsum_path(formula, *blanks, optimize=("greedy", 2**62))  # it also checks them

    def spell(word: str, dots: int) -> Labels:
        """The axes under an ellipsis are labelled −dots ... −1, so they line up from the right."""
        return [k for letter in word for k in (range(-dots, 0) if letter == "." else [letter])]

    inputs, arrow, output = formula.replace(" ", "").replace("...", ".").partition("->")
    words = inputs.split(",")
    dots = [len(shape) - len(word) + 1 if "." in word else 0 for shape, word in zip(shapes, words)]
    if not arrow:
        output = "." + "".join(sorted(c for c, n in Counter(inputs).items() if n == 1 and c > "."))
    require("." in output or not max(dots), "no '...' in the output")
    return list(map(spell, words, dots)), spell(output, max(dots)), path[1:]


def _diagonals(x: Array, labels: Labels) -> Term:
    """A label that is repeated picks a diagonal."""
    unique = list(dict.fromkeys(labels))
    if unique != labels:
        x = moved(lambda x: np.einsum(x, [*map(unique.index, labels)], range(len(unique))), x)
    return x, unique


def _arranged(x: Array, labels: Labels, wanted: Labels) -> Array:
    """x with the wanted axes, in their order. Any others are summed."""
    if others := tuple(k for k, label in enumerate(labels) if label not in wanted):
        x, labels = x.sum(others, x.dtype), [label for label in labels if label in wanted]
    return x if labels == wanted else x.transpose([labels.index(label) for label in wanted])


def _contract(first: Term, second: Term, needed: set[Any]) -> Term:
    (a, a_labels), (b, b_labels) = first, second
    length = dict(zip(a_labels, a.shape))
    length |= {k: n for k, n in zip(b_labels, b.shape) if n != 1 or k not in length}
    batch = [k for k in a_labels if k in b_labels and k in needed]
    summed = [k for k in a_labels if k in b_labels and k not in needed]
    rows = [k for k in a_labels if k not in b_labels and k in needed]
    columns = [k for k in b_labels if k not in a_labels and k in needed]

    def as_matrices(x: Array, labels: Labels, down: Labels, across: Labels) -> Array:
        x = ops.broadcast_to(x, shape=tuple(length[k] for k in labels)) if 1 in x.shape else x
        groups = [batch, down, across] if batch else [down, across]
        shape = [math.prod(length[k] for k in group) for group in groups]
        return _arranged(x, labels, batch + down + across).reshape(shape)

    left, right = as_matrices(*first, rows, summed), as_matrices(*second, summed, columns)
    product = left @ right if summed else left * right
    return product.reshape([length[k] for k in batch + rows + columns]), batch + rows + columns


FUNCTIONS: dict[Any, Function] = {
    **by_name(np, dot, kron, cross, tensordot, einsum),
    np.inner: lambda a, b, /: tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b,
    np.vdot: lambda a, b, /: a.ravel() @ b.ravel(),
    np.vecdot: lambda a, b: (arraylike(a)[..., None, :] @ arraylike(b)[..., None])[..., 0, 0],
    np.outer: lambda a, b, /: a.reshape(-1, 1) * b.reshape(1, -1),
    np.linalg.multi_dot: multi_dot,
}
