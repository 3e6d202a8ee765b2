"""The calls for a stage that runs a block of rows at a time.

The stage is planned as a small program for one block, with a frame of its own. Its slots are
windows on the whole arrays, and a sweep moves them down the rows. What is summed over the rows is
summed for each share apart, and the next stage begins by adding the shares up, in order.
"""

from dataclasses import replace
from itertools import pairwise

from ...engine import ops
from ...engine.tracing.program import Instruction, Variable
from .axes import Batch
from .calls import Call, allocate, sequence
from .ir import F32, F64, I8, Function
from .layout import Calls
from .plan import Plan
from .stages import Blocks, Stage
from .team import parallel
from .views import ABSOLUTE, ARENA, FIRST_ARRAY, View

MOST_FUSED_SHARES = 4  # so few are added inside the loop that uses their sum


def sweep_kernel(function: Function) -> None:
    """Makes a call so many times, in a frame whose slots are these views, moved on each time."""
    times, slots = function.words(2)
    arenas, windows = function.operand(1), function.arguments
    frame = function.stack_memory(8 * (FIRST_ARRAY + slots))
    frame.word(ABSOLUTE).store(times.like(0))
    frame.word(ARENA).store(arenas.at(function.thread))
    for i in function.range(times):
        for k in function.range(slots):
            function.arguments = windows.word(3 * k)
            frame.word(FIRST_ARRAY + k).store(function.operand(1).at(i))
        error = function.call(windows.word(3 * slots).load(), frame)
        function.return_if(error != 0, error)


class BlockedStage:
    def __init__(self, plan: Plan, stage: Stage, batch: Batch, blocks: Blocks) -> None:
        instructions, kept, _ = stage
        self.plan, self.instructions, self.batch, self.blocks = plan, instructions, batch, blocks
        made = {step.output: step for step in instructions}
        read = dict.fromkeys(x for step in instructions for x in step.inputs if x not in made)
        self.inputs = {x: plan.view(x) for x in read if x.value is None or x in batch.axis}
        self.outputs: dict[Variable, View] = {}
        self.sums: dict[Variable, View] = {}  # each share's along the first axis
        self.accumulates = blocks.number > blocks.shares
        for y, step in made.items():
            if y in batch.axis and (y in kept or y in plan.targets):
                self.outputs[y] = plan.views[y] = plan.targets.get(y) or View.new(y.dtype, y.shape)
            elif y in kept:
                would_drift = self.accumulates and (step.op, y.dtype) == (ops.total, F32)
                self.sums[y] = View.new(F64 if would_drift else y.dtype, (blocks.shares, *y.shape))

    def call(self, cores: int) -> Call:
        """The call that runs every block."""
        rows, count, shares = self.blocks
        sizes = [rows] * (count - 1) + [self.batch.rows - rows * (count - 1)]
        blocks = {size: self._block(size) for size in dict.fromkeys(sizes)}
        arenas = View.new(I8, (cores, max(map(allocate, blocks.values())))).transpose([0])
        bodies = {size: sequence(calls) for size, calls in blocks.items()}
        tasks = []
        for k, (start, stop) in enumerate(pairwise(k * count // shares for k in range(shares + 1))):
            calls = Calls(self.plan.calls.vector_bytes)
            sums = [x.sliced((k,)) for x in self.sums.values()]
            for x in sums if self.accumulates else []:
                calls.fill_with_zeros(x)
            sums_in_place = [x.transpose([None]) for x in sums]
            for size, body in bodies.items():
                if times := sizes[start:stop].count(size):
                    slots = [arenas, *self._windows(sizes.index(size, start)), *sums_in_place]
                    numbers, cycles = [times, len(slots) - 1], times * body.cycles
                    calls.append(Call(sweep_kernel, numbers, slots, cycles=cycles, inner=[body]))
            tasks.append(sequence(calls))
        return parallel(tasks, cores)

    def adding_up(self) -> list[Instruction]:
        """The instructions that make each sum from the shares' sums."""
        steps = []
        for y, sums in self.sums.items():
            if self.blocks.shares > MOST_FUSED_SHARES:
                stacked = self.plan.variable(sums.after(lambda x: x.reshape(len(x), -1)))
                flat = Variable((y.size,), y.dtype)
                steps.append(Instruction(ops.total, (stacked,), {"axis": (0,)}, flat))
                steps.append(Instruction(ops.reshape, (flat,), {}, y))
                continue
            total, *terms = (self.plan.variable(sums.sliced((k,))) for k in range(sums.shape[0]))
            for term in terms:
                steps.append(Instruction(ops.add, (total, term), {}, total := replace(total)))
            steps.append(Instruction(ops.astype, (total,), {}, y))
        return steps

    def _windows(self, block: int) -> list[View]:
        """Where this block's part of each array starts, and how far on the next block's does."""
        windows = []
        for x, view in (self.inputs | self.outputs).items():
            axis = self.batch.axis.get(x)
            row = 0 if axis is None else view.strides[axis] * (x.shape[axis] // self.batch.rows)
            windows.append(view._replace(strides=(self.blocks.rows * row,)).moved(0, block))
        return windows

    def _block(self, rows: int) -> list[Call]:
        """The calls that do one block of so many rows."""
        small = {}
        for x, k in self.batch.axis.items():
            length = x.shape[k] // self.batch.rows * rows
            small[x] = replace(x, shape=(*x.shape[:k], length, *x.shape[k + 1 :]))
        steps = [
            Instruction(op, tuple(small.get(x, x) for x in inputs), settings, small.get(y, y))
            for op, inputs, settings, y in self.instructions
        ]
        plan = Plan(self.plan.calls.vector_bytes)
        wholes = self.inputs | self.outputs | {y: x.sliced((0,)) for y, x in self.sums.items()}
        for slot, (x, view) in enumerate(wholes.items(), FIRST_ARRAY):
            value = small.get(x, x)
            window = view.sliced(tuple(map(slice, value.shape))).in_slot(slot)
            if x in self.inputs:
                plan.views[value] = window
                continue
            if x in self.sums and self.accumulates:
                so_far = plan.variable(window)
                steps.append(Instruction(ops.add, (value, so_far), {}, value := replace(so_far)))
            steps.append(plan.writing(value, window))
        plan.translate(steps)
        return plan.calls
