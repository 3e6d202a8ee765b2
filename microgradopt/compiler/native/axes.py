"""Following the batch axis through a program.

Each instruction labels its operands' axes, as `einsum` does: a product is "ik,kj->ij". Axes that
share a label are one dimension, and so a dimension spreads through the program. The batch is the
dimension that the most data lies along. Lengths alone could not tell it from a layer as wide.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

from ...engine import ops
from ...engine.ops import Shape
from ...engine.tracing.program import Instruction, Variable
from .fusion import Kind, Partition, kind_of

Labels = Sequence[Hashable]  # one for each axis; None where the instruction needs the whole axis
Axis = tuple[Variable, int]


class Batch(NamedTuple):
    rows: int  # an axis may be a multiple of this long, as after (rows, n) is reshaped to (rows·n,)
    axis: dict[Variable, int]  # of each value that has it
    row_wise: dict[Variable, Kind]  # the outputs of the instructions that can run on a block


def find_batch(instructions: list[Instruction], updated: Collection[Variable]) -> Batch:
    """No axis of `updated` values is chosen: those are the weights' dimensions."""
    dimensions: Partition[Axis] = Partition()
    kinds = {step.output: kind_of(step) for step in instructions}
    labelled = [_labelled_axes(step, kinds[step.output]) for step in instructions]
    for axes in labelled:
        first: dict[Hashable, Axis] = {}
        for axis, label in axes:
            if label is not None:
                dimensions.join(axis, first.setdefault(label, axis))

    weights = {dimensions.find((x, k)) for x in updated for k in range(len(x.shape))}
    data: Counter[Axis] = Counter()
    found: dict[Axis, list[tuple[Instruction, list[Axis]]]] = defaultdict(list)
    for step, axes in zip(instructions, labelled):
        uses = [(dimensions.find(axis), axis, label) for axis, label in axes]
        for dimension in dict.fromkeys(d for d, _, _ in uses if d not in weights):
            labels = {label for d, _, label in uses if d == dimension}
            if len(labels) == 1 and None not in labels:  # not so if rows are paired with rows
                cut = [axis for d, axis, _ in uses if d == dimension]
                found[dimension].append((step, cut))
                data[dimension] += sum(_gain(x, k, kinds[step.output]) for x, k in cut)
                # In a near tie, cut an argument between its rows, which lie one after another.
                data[dimension] += sum(x.size // 64 for x, k in cut if not (k or x in kinds))

    steps = found[data.most_common(1)[0][0]] if +data else []
    cut = [axis for _, axes in steps for axis in axes]
    rows = math.gcd(*(x.shape[k] for x, k in cut))
    return Batch(rows, dict(cut), {step.output: kinds[step.output] for step, _ in steps})


def _gain(x: Variable, axis: int, kind: Kind) -> int:
    """To cut a short last axis, such as the coordinates of pairs of points, is a loss."""
    is_short_and_last = axis == len(x.shape) - 1 and x.shape[axis] ** 2 < x.size
    if is_short_and_last and kind in (Kind.MAP, Kind.REDUCE):
        return -x.size
    return 0 if kind is Kind.VIEW else x.size


def _labelled_axes(step: Instruction, kind: Kind) -> list[tuple[Axis, Hashable]]:
    """An axis of length 1 is broadcast, and belongs to no dimension."""
    operands = zip([*step.inputs, step.output], _labels(step, kind))
    return [((x, k), labels[k]) for x, labels in operands for k, n in enumerate(x.shape) if n > 1]


def _labels(step: Instruction, kind: Kind) -> Sequence[Labels]:
    """For each input and then the output. A label that the output lacks is summed over."""
    op, settings = step.op, step.settings
    shapes = [x.shape for x in (*step.inputs, step.output)]
    source, out = shapes[0], shapes[-1]
    if kind is Kind.MAP or (kind is Kind.VIEW and op is ops.broadcast_to):
        return [range(-len(shape), 0) for shape in shapes]
    if kind is Kind.REDUCE:
        reduced = settings.get("axis", range(len(source)))
        is_extreme = op in (ops.amax, ops.amin)
        labels = [None if is_extreme and k in reduced else k for k in range(len(source))]
        return [
            labels,
            [k for k in range(len(source)) if k not in reduced or len(out) == len(source)],
        ]
    if kind is Kind.MATMUL:
        i, j = (["i"] * (len(source) > 1), ["j"] * (len(shapes[1]) > 1))
        own = [[*i, "k"], ["k", *j], [*i, *j]]
        return [[*range(len(last) - len(shape), 0), *last] for shape, last in zip(shapes, own)]
    if kind is Kind.CONCATENATE:
        return [[None if k == settings["axis"] else k for k in range(len(out))]] * len(shapes)
    if kind is Kind.TAKE:
        rows = range(len(shapes[1]))
        return [[None] * len(source), rows, [*rows, *[None] * len(source)]]
    if kind is Kind.SCATTER and len(step.inputs) == 1:
        return _slice_labels(settings["key"], len(out))[::-1]
    if kind is Kind.VIEW and op is ops.index:
        return _slice_labels(settings["key"], len(source))
    if kind is Kind.VIEW and op is ops.transpose:
        return [range(len(source)), settings["axes"]]
    if kind is Kind.VIEW and op is ops.reshape:
        return [_reshape_labels(source, out), _reshape_labels(out, source)]
    return [[None] * len(shape) for shape in shapes]


def _slice_labels(key: tuple[Any, ...], ndim: int) -> list[Labels]:
    """For an array and a slice of it. Only an axis that is taken whole is followed."""
    parts = [*key] if ... in key else [*key, ...]
    unnamed = ndim - sum(part is not None and part is not ... for part in parts)
    parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * unnamed
    labelled = [(part, k if part == slice(None) else None) for k, part in enumerate(parts)]
    whole = [label for part, label in labelled if part is not None]
    return [whole, [label for part, label in labelled if part is None or isinstance(part, slice)]]


def _reshape_labels(shape: Shape, other: Shape) -> Labels:
    """Two axes match if they start at the same place, and one is a multiple of the other."""
    length_at = {math.prod(other[:k]): n for k, n in enumerate(other) if n > 1}
    starts = [math.prod(shape[:k]) for k in range(len(shape))]
    pairs = [(start, n, length_at.get(start)) for start, n in zip(starts, shape)]
    return [start if m and (n % m == 0 or m % n == 0) else None for start, n, m in pairs]
