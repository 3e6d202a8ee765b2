"""Splitting a program into stages, which run whole or on a block of rows at a time.

A training step has two: the forward and backward pass, in blocks, and then the update. A sum over
the rows ends a stage, so a batch norm makes more. How the rows are cut depends on the shapes alone,
and never on the number of threads, so every run adds the same numbers in the same order.
"""

import math
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from ...engine import ops
from ...engine.tracing.program import Instruction, Variable
from .axes import Batch
from .formulas import CYCLES, FORMULAS
from .fusion import Kind

BLOCK_BYTES = 2**18  # of activations, to stay in a core's own cache
LIGHT_BYTES = 2**19  # of weights and sums; beside more, a batch that fits is left whole
SMALLEST_HALF = 5_000  # cycles; with less, passing data between two cores costs more than it saves
SMALLEST_SHARE = 60_000  # cycles, where there are more shares than two
MOST_SHARES = 32
MOST_SUM_BYTES = 2**26  # for all the shares' sums together


class Blocks(NamedTuple):
    """A share is a run of blocks that one thread does. It has its own copy of each sum."""

    rows: int  # in each block but the last, which may have fewer
    number: int
    shares: int


class Stage(NamedTuple):
    instructions: list[Instruction]
    kept: set[Variable]  # what later stages read
    blocks: Blocks | None = None


def split(instructions: list[Instruction], batch: Batch) -> list[Stage]:
    """Whole stages and stages in blocks take turns, with a whole one first and last."""
    stages = [Stage([], set())]
    for level, steps in sorted(_levels(instructions, batch).items(), reverse=True):
        if level % 2 and (blocks := _blocks(steps, batch)):
            stages += [Stage(steps, set(), blocks), Stage([], set())]
        else:
            made = {step.output for step in stages[-1].instructions}
            stages[-1].instructions.extend(step for step in steps if step.output not in made)
    for later, stage in pairwise(reversed(stages)):
        read = later.kept.union(*(step.inputs for step in later.instructions))
        stage.kept.update(read - {step.output for step in later.instructions})
    return stages


def _levels(instructions: list[Instruction], batch: Batch) -> dict[int, list[Instruction]]:
    """Each instruction as late as it can be, counting back from the end. Odd levels are row-wise.

    What is cheaper to make again than to keep for all the rows is put at each level that reads it.
    """
    cheap = _cheap_values(instructions, batch)
    read_at: dict[Variable, set[int]] = defaultdict(set)
    levels: dict[int, list[Instruction]] = defaultdict(list)
    for step in reversed(instructions):
        out, is_row_wise = step.output, step.output in batch.row_wise
        places = read_at[out]
        if not (places and out in cheap):
            is_sum = is_row_wise and out not in batch.axis
            level = max(places, default=0) + is_sum
            places = {level + (level % 2 != is_row_wise)}
        for level in places:
            levels[level].append(step)
        for x in step.inputs:
            read_at[x] |= places
    return {level: steps[::-1] for level, steps in levels.items()}


def _cheap_values(instructions: list[Instruction], batch: Batch) -> set[Variable]:
    """The row-wise views, and what is made from the labels alone."""
    from_labels: set[Variable] = set()
    for step in instructions:
        floats = {x for x in step.inputs if x in batch.axis and x.dtype.kind == "f"}
        if batch.row_wise.get(step.output) is Kind.MAP and floats <= from_labels:
            from_labels.add(step.output)
    return from_labels | {x for x, kind in batch.row_wise.items() if kind is Kind.VIEW}


def _blocks(steps: list[Instruction], batch: Batch) -> Blocks | None:
    """None if the stage is too small to gain from blocks."""
    steps = [step for step in steps if batch.row_wise[step.output] is not Kind.VIEW]
    # Of a table that rows are picked from, only those rows are read.
    values = {x for s in steps for x in (*s.inputs[s.op is ops.index :], s.output)}
    cycles = sum(map(_cycles, steps))
    # Every block reads all the weights and adds to all the sums, so it must be large beside them.
    fixed = sum(_bytes(x) for x in values if x not in batch.axis)
    sums = sum(_bytes(step.output) for step in steps if step.output not in batch.axis)
    stored = sum(_bytes(x) for x in values if x in batch.axis) / 3  # most never leave registers
    count = math.ceil(stored / max(BLOCK_BYTES, 2 * fixed))
    if count == 1 and fixed >= LIGHT_BYTES:
        return None

    most = min(cycles / max(SMALLEST_SHARE, 2 * fixed), MOST_SUM_BYTES / (sums + 1), MOST_SHARES)
    can_halve = count > 1 or cycles / 2 >= max(SMALLEST_HALF, fixed / 8)
    shares = 2 ** int(math.log2(max(most, 2 if can_halve else 1)))
    count = shares * math.ceil(count / shares)
    rows = math.ceil(batch.rows / max(count, 1))
    grain = 24 if rows >= 192 else 4 if rows >= 16 else 1  # so that a product's tiles are full
    rows = math.ceil(rows / grain) * grain
    count = math.ceil(batch.rows / rows)
    return Blocks(rows, count, min(shares, count)) if count > 1 else None


def _bytes(x: Variable) -> int:
    return x.size * x.dtype.itemsize


def _cycles(step: Instruction) -> float:
    """Roughly, with vectors of 32 bytes."""
    if step.op is ops.matmul:
        return _bytes(step.output) / 32 * step.inputs[0].shape[-1] / 2
    largest = step.output if step.op is ops.index else max(*step.inputs, step.output, key=_bytes)
    return _bytes(largest) / 32 * CYCLES.get(FORMULAS.get(step.op, abs), 1)
