"""Products of vectors, matrices and tensors, all by way of `@`; and norms and linear systems."""

import math
import string
from collections import Counter
from typing import Any

import numpy as np

from .. import ops
from ..ops import Array
from . import primitives
from .dispatch import arraylike, axes_of, implements
from .reductions import amax, amin, root, total


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return ops.multiply(a, b)
    return ops.matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    return dot(a, b) if min(np.ndim(a), np.ndim(b)) == 0 else tensordot(a, b, (-1, -1))


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return arraylike(a).ravel() @ arraylike(b).ravel()


@implements(np.outer)
def outer(a: Array, b: Array) -> Array:
    return arraylike(a).reshape(-1, 1) * arraylike(b).reshape(1, -1)


@implements(np.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    a, b = arraylike(a), arraylike(b)
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    shared = dict(zip(axes_of(b, of_b), axes_of(a, of_a), strict=True))
    if any(b.shape[j] != a.shape[i] for j, i in shared.items()):
        raise ValueError(f"shapes {a.shape} and {b.shape} differ along the axes to be summed")
    a_labels = list(range(a.ndim))
    b_labels = [shared.get(k, a.ndim + k) for k in range(b.ndim)]
    free = [label for label in a_labels + b_labels if label not in shared.values()]
    return einsum(a, a_labels, b, b_labels, free)


@implements(np.einsum)
def einsum(*arguments: Any, optimize: Any = True) -> Array:
    """Contracts the operands two at a time, each pair with one batched matrix product."""
    terms, output = _parse_einsum(arguments)
    while len(terms) > 1:
        i, j = _cheapest_pair(terms, output)
        second, first = terms.pop(j), terms.pop(i)
        needed = set(output).union(*(labels for _, labels in terms))
        terms.insert(0, _contract(first, second, needed))
    x, labels = _sum_unneeded(terms[0], set(output))
    return x.transpose([labels.index(label) for label in output])


Term = tuple[Array, list[Any]]  # an operand, and a label for each of its axes


def _parse_einsum(arguments: tuple[Any, ...]) -> tuple[list[Term], list[Any]]:
    if isinstance(arguments[0], str):
        formula, operands = arguments[0].replace(" ", "").replace("...", "."), arguments[1:]
    else:  # operand, labels, operand, labels, ..., and perhaps the output's labels
        letters = string.ascii_uppercase + string.ascii_lowercase
        words = [
            "".join("." if k is ... else letters[k] for k in labels)
            for labels in [*arguments[1::2], *arguments[len(arguments) // 2 * 2 :]]
        ]
        operands = arguments[: len(arguments) // 2 * 2 : 2]
        formula = "->".join([",".join(words[: len(operands)]), *words[len(operands) :]])
    arrays = [arraylike(x) for x in operands]
    # NumPy checks the formula against the shapes, at no cost: these operands are not read.
    blanks = [np.broadcast_to(0, x.shape) for x in arrays]
    np.einsum_path(formula.replace(".", "..."), *blanks, optimize=False)

    def spell(word: str, dots: int) -> list[Any]:
        """The axes under an ellipsis are labelled −dots ... −1, so they line up from the right."""
        return [k for letter in word for k in (range(-dots, 0) if letter == "." else [letter])]

    inputs, arrow, output = formula.partition("->")
    words = inputs.split(",")
    dots = [x.ndim - len(word) + 1 if "." in word else 0 for x, word in zip(arrays, words)]
    if not arrow:
        output = "." + "".join(sorted(c for c, n in Counter(inputs).items() if n == 1 and c > "."))
    elif max(dots) and "." not in output:
        raise ValueError("np.einsum: the inputs have axes under '...', but the output has no '...'")
    terms = [_take_diagonals(x, spell(word, n)) for x, word, n in zip(arrays, words, dots)]
    return terms, spell(output, max(dots))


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


def _cheapest_pair(terms: list[Term], output: list[Any]) -> tuple[int, int]:
    """The first term, and whichever partner leaves the smallest result."""
    lengths = {label: n for x, labels in terms for label, n in zip(labels, x.shape) if n != 1}
    uses = Counter([*output, *(label for _, labels in terms for label in labels)])

    def size(j: int) -> int:
        pair = Counter(terms[0][1] + terms[j][1])
        return math.prod(lengths.get(label, 1) for label in pair if uses[label] > pair[label])

    return 0, min(range(1, len(terms)), key=size)


def _sum_unneeded(term: Term, needed: set[Any]) -> Term:
    x, labels = term
    axes = tuple(k for k, label in enumerate(labels) if label not in needed)
    return x.sum(axes) if axes else x, [label for label in labels if label in needed]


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
        x = np.broadcast_to(x, [length[k] for k in labels])
        x = x.transpose([labels.index(k) for k in batch + down + across])
        groups = [batch, down, across] if batch else [down, across]
        return x.reshape([math.prod(length[k] for k in group) for group in groups])

    left, right = as_matrices(a, a_labels, rows, summed), as_matrices(b, b_labels, summed, columns)
    product = left @ right if summed else left * right
    return product.reshape([length[k] for k in batch + rows + columns]), batch + rows + columns


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    axes = axes_of(x, axis)
    if ord is None or (ord, len(axes)) in [(2, 1), ("fro", 2)]:
        return root(total(x * x, axes, keepdims=keepdims))
    if len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):  # an extreme column or row sum
        sums = total(abs(x), axes[0 if abs(ord) == 1 else 1], keepdims=True)
        return (amax if ord > 0 else amin)(sums, axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str) or ord == 0:
        raise TypeError(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes has no derivative")
    if math.isinf(ord):
        return (amax if ord > 0 else amin)(abs(x), axes, keepdims=keepdims)
    return root(total(abs(x) ** ord, axes, keepdims=keepdims), ord)


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = arraylike(a), arraylike(b)
    return primitives.solve(a, b[:, None])[..., 0] if b.ndim == 1 else primitives.solve(a, b)


@implements(np.linalg.inv)
def inv(a: Array) -> Array:
    return primitives.solve(a, np.eye(a.shape[-1], dtype=a.dtype))
