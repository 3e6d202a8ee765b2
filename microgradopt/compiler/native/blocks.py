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
from .calls import Call, Calls, KernelCall, Operands, sequence
from .control import sweep_kernel
from .ir import F32, F64, I8
from .plan import Plan
from .rewrites import copy_of
from .sharing import parallel, share
from .stages import Blocks, Stage
from .table import allocate
from .views import ABSOLUTE, FIRST_ARRAY, View

SMALLEST_TASK = 25_000  # cycles; below that, passing data between cores costs more than it saves
SMALLEST_TASK_AFTER_BLOCKS = 2_000  # when the data must pass between cores in any case
MOST_FUSED_SHARES = 4  # so few are added inside the loop that uses their sum


def plan_stages(plan: Plan, stages: list[Stage], batch: Batch, cores: int) -> list[Call]:
    calls: list[Call] = []
    adding_up: list[Instruction] = []
    smallest_task = SMALLEST_TASK
    for stage in stages:
        if stage.blocks:
            blocked = BlockedStage(plan, stage, batch, stage.blocks)
            calls.append(blocked.call(cores))
            adding_up, smallest_task = blocked.adding_up(), SMALLEST_TASK_AFTER_BLOCKS
        else:
            plan.translate(adding_up + stage.instructions, stage.kept)
            calls += share(plan.calls.list, cores, smallest_task)
            plan.calls.list.clear()
    return calls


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

    def call(self, cores: int) -> KernelCall:
        """The call that runs every block."""
        rows, count, shares = self.blocks
        sizes = [rows] * (count - 1) + [self.batch.rows - rows * (count - 1)]
        blocks = {size: self._block(size) for size in dict.fromkeys(sizes)}
        bodies = {size: sequence(calls) for size, calls in blocks.items()}
        arena_size = max(map(allocate, blocks.values()))
        arenas = View.new(I8, (cores, arena_size))
        starts = [k * count // shares for k in range(shares + 1)]
        tasks = []
        for k, (start, stop) in enumerate(pairwise(starts)):
            calls = Calls(self.plan.calls.vector_bytes)
            sums = [x.sliced((k,)) for x in self.sums.values()]
            for x in sums if self.accumulates else []:
                calls.copy(View.of_constant(0, x.dtype), x)
            for size, body in bodies.items():
                if times := sizes[start:stop].count(size):
                    slots = self._slots(arenas, sizes.index(size, start) * rows, sums)
                    operands: Operands = [times, body, arena_size, len(slots) // 2, *slots]
                    calls.list.append(KernelCall(sweep_kernel, operands, times * body.cycles))
            tasks.append(sequence(calls.list))
        return parallel(tasks, cores)

    def adding_up(self) -> list[Instruction]:
        """The instructions that make each sum from the shares' sums."""
        steps = []
        for y, sums in self.sums.items():
            if self.blocks.shares > MOST_FUSED_SHARES:
                stacked = self._variable(sums.after(lambda x: x.reshape(len(x), -1)))
                flat = Variable((y.size,), y.dtype)
                steps.append(Instruction(ops.total, (stacked,), {"axis": (0,)}, flat))
                steps.append(Instruction(ops.reshape, (flat,), {}, y))
                continue
            total, *terms = (self._variable(sums.sliced((k,))) for k in range(self.blocks.shares))
            for term in terms:
                steps.append(Instruction(ops.add, (total, term), {}, total := replace(total)))
            steps.append(Instruction(ops.astype, (total,), {}, y))
        return steps

    def _variable(self, view: View) -> Variable:
        x = Variable(view.shape, view.dtype)
        self.plan.views[x] = view
        return x

    def _slots(self, arenas: View, first_row: int, sums: list[View]) -> Operands:
        """Where each slot of the block's frame starts, and how far it moves after a block."""
        slots: Operands = [View.of_slot(ABSOLUTE), 0, arenas, 0, View.of_slot(ABSOLUTE), 0]
        for x, view in (self.inputs | self.outputs).items():
            axis = self.batch.axis.get(x)
            row = 0 if axis is None else view.strides[axis] * (x.shape[axis] // self.batch.rows)
            slots += [view._replace(offset=view.offset + first_row * row), self.blocks.rows * row]
        return slots + [word for x in sums for word in (x, 0)]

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
        plan = Plan(Calls(self.plan.calls.vector_bytes), {}, {})
        wholes = self.inputs | self.outputs | {y: x.sliced((0,)) for y, x in self.sums.items()}
        for slot, (x, view) in enumerate(wholes.items(), FIRST_ARRAY):
            value = small.get(x, x)
            window = view.sliced(tuple(map(slice, value.shape))).in_slot(slot)
            if x in self.inputs:
                plan.views[value] = window
                continue
            if x in self.sums and self.accumulates:
                so_far = Variable(window.shape, window.dtype)
                plan.views[so_far] = window
                steps.append(Instruction(ops.add, (value, so_far), {}, value := replace(so_far)))
            steps.append(copy_of(value))
            plan.targets[steps[-1].output] = window
        plan.translate(steps)
        return plan.calls.list
