"""Sorting a program's instructions by how they can run, and grouping those that share a loop."""

from collections import defaultdict
from enum import Enum, auto
from typing import Generic, TypeVar

import numpy as np

from ...engine import bookkeeping, ops
from ...engine.numpy_api import primitives
from ...engine.tracing.program import Instruction, Variable
from .formulas import COMPARISONS, COPIES, FORMULAS, LOGIC, POWERS, REDUCTIONS
from .ir import BOOL, F32, F64, I64, DType

LARGEST_GROUP = 48  # instructions; LLVM's time grows faster than a function's length
LARGEST_POWER = 256  # elements; for more, NumPy's vector pow beats the C library's
ON_BOOLEANS = (*LOGIC, *COPIES, ops.where, primitives.invert, ops.equal, ops.not_equal)

T = TypeVar("T")


class Kind(Enum):
    VIEW = auto()  # only changes how memory is read
    MAP = auto()  # elementwise
    REDUCE = auto()  # a sum, a maximum, or a check
    MATMUL = auto()
    TAKE = auto()  # picks whole rows
    SCATTER = auto()  # puts rows or a slice into zeros
    CONCATENATE = auto()
    NUMPY = auto()  # anything else


def kind_of(step: Instruction) -> Kind:
    op, inputs, _, out = step
    if not all(x.size and _is_supported(x.dtype) for x in (*inputs, out)):
        return Kind.NUMPY
    if op in (ops.reshape, ops.transpose, ops.broadcast_to, bookkeeping.number):
        return Kind.VIEW
    if op in FORMULAS:
        return Kind.MAP if _has_formula(step) else Kind.NUMPY
    if op in REDUCTIONS:
        return Kind.REDUCE if out.dtype != BOOL else Kind.NUMPY
    if op is bookkeeping.forbid and inputs[0].dtype == BOOL:
        return Kind.REDUCE
    if op is ops.matmul and inputs[0].dtype == inputs[1].dtype and out.dtype.kind == "f":
        return Kind.MATMUL
    if op is ops.index and len(inputs) == 1:
        return Kind.VIEW
    if op is ops.index and _picks_rows(step):
        return Kind.TAKE
    if op is ops.scatter_add and out.dtype.kind == "f" and (len(inputs) == 1 or _picks_rows(step)):
        return Kind.SCATTER
    return Kind.CONCATENATE if op is ops.concatenate else Kind.NUMPY


def _picks_rows(step: Instruction) -> bool:
    first, *others = step.settings["key"] or [None]
    are_slices = all(isinstance(part, slice) for part in others)
    return bool(first == ops.HOLE and are_slices and step.inputs[1].dtype == I64)


def _is_supported(dtype: DType) -> bool:
    return dtype in (F32, F64) or (dtype.kind in "biu" and dtype.isnative)


def operand_dtypes(step: Instruction) -> tuple[DType, ...]:
    """What NumPy converts the inputs of an elementwise op to."""
    if step.op is ops.where:
        return BOOL, step.output.dtype, step.output.dtype
    if step.op not in (*COMPARISONS, primitives.isnan):
        return (step.output.dtype,) * len(step.inputs)
    # A Python integer is compared exactly, even if it does not fit the other's dtype.
    has_float = any(x.dtype.kind == "f" for x in step.inputs)
    examples = [x.dtype.type(0).item() if x.weak and has_float else x.dtype for x in step.inputs]
    return (np.result_type(*examples),) * len(step.inputs)


def known_exponent(step: Instruction) -> float | None:
    y = step.inputs[-1]
    is_constant = step.op is ops.power and y.value is not None and y.shape == ()
    return float(y.value) if is_constant and float(y.value) in POWERS else None


def _has_formula(step: Instruction) -> bool:
    op, inputs, dtype = step.op, step.inputs, operand_dtypes(step)[-1]
    has_float = any(x.dtype.kind == "f" for x in inputs[op is ops.where :])
    if op in COMPARISONS and not has_float and dtype.kind == "f":  # int64 against uint64
        return False
    if dtype == BOOL:
        return op in ON_BOOLEANS
    if dtype.kind == "f":
        is_large_power = op is ops.power and step.output.size > LARGEST_POWER
        return not is_large_power or known_exponent(step) is not None
    if _may_not_fit(step, dtype):
        return False
    if op is primitives.right_shift:
        count = inputs[1].value
        return count is not None and bool(np.all((count >= 0) & (count < 8 * dtype.itemsize)))
    return not has_float and op is not ops.power


def _may_not_fit(step: Instruction, dtype: DType) -> bool:
    """Could a Python integer outgrow this dtype? Machine code would wrap it round in silence."""
    has_unknown_number = any(x.weak and x.value is None for x in step.inputs)
    return has_unknown_number and (dtype != I64 or (step.output.weak and step.op is ops.multiply))


def loop_shape(step: Instruction) -> tuple[int, ...]:
    return (
        step.inputs[0].shape if step.op in (*REDUCTIONS, bookkeeping.forbid) else step.output.shape
    )


class Partition(Generic[T]):
    """Disjoint sets, by union-find. A thing is alone in its set until it is joined to another."""

    def __init__(self) -> None:
        self._parent: dict[T, T] = {}

    def find(self, x: T) -> T:
        """The one member that stands for x's set."""
        while (parent := self._parent.get(x, x)) != x:
            self._parent[x] = x = self._parent.get(parent, parent)
        return x

    def join(self, x: T, y: T) -> None:
        self._parent[self.find(x)] = self.find(y)


def schedule(instructions: list[Instruction]) -> list[tuple[Kind, list[Instruction]]]:
    """The instructions in groups, in an order in which they can run. MAP groups are fused loops.

    Each instruction gets the latest stage that it can, counting back from the end, and shares a
    stage with an instruction that uses it only if both can be in one loop. So the last stage is
    elementwise, and holds no check: when it writes the state, nothing can fail any more.
    """
    kinds = {step.output: kind_of(step) for step in instructions}
    stage: dict[Variable, int] = defaultdict(int)
    joins: list[tuple[Variable, Variable]] = []
    for step in reversed(instructions):
        out = step.output
        if step.op is bookkeeping.forbid:
            stage[out] = 1
        is_loop = kinds[out] in (Kind.MAP, Kind.REDUCE)
        for x in step.inputs:
            fuses = is_loop and kinds.get(x) is Kind.MAP and x.shape == loop_shape(step)
            stage[x] = max(stage[x], stage[out] + (not fuses))
            if fuses:
                joins.append((x, out))

    loops: Partition[Variable] = Partition()
    for x, out in joins:
        if stage[x] == stage[out]:
            loops.join(x, out)

    groups: dict[tuple[int, Variable | None], list[Instruction]] = defaultdict(list)
    for step in instructions:
        out = step.output
        is_scalar = kinds[out] in (Kind.MAP, Kind.REDUCE) and loop_shape(step) == ()
        groups[stage[out], None if is_scalar else loops.find(out)].append(step)

    ordered: list[tuple[Kind, list[Instruction]]] = []
    for _, group in sorted(groups.items(), key=lambda item: -item[0][0]):
        kind = kinds[group[0].output]
        for start in range(0, len(group), LARGEST_GROUP):
            piece = group[start : start + LARGEST_GROUP]
            ordered.append((Kind.MAP if kind is Kind.REDUCE else kind, piece))
    return ordered
