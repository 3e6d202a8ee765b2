"""Translating instructions, group by group, into calls that read and write views."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, ClassVar

import numpy as np

from ...engine import bookkeeping, ops
from ...engine.tracing.program import Instruction, Variable
from .calls import Call, error_number
from .formulas import FORMULAS, POWERS, REDUCTIONS
from .fusion import Kind, known_exponent, loop_shape, operand_dtypes, schedule
from .ir import DType
from .layout import Calls, Loop
from .loops import Compute, Store
from .products import product
from .rewrites import fold_into_products, sum_by_product
from .rows import move_rows
from .views import View


class Plan:
    """Adds to `calls`. `views` says where each value lies, and `targets` where some must be put."""

    def __init__(self, vector_bytes: int) -> None:
        self.calls = Calls(vector_bytes)
        self.views: dict[Variable, View] = {}
        self.targets: dict[Variable, View] = {}
        self._last_read: dict[Hashable, int] = {}  # by which group, for each value and buffer
        self._position = 0
        self._postponed: list[tuple[View, View]] = []

    def translate(self, instructions: list[Instruction], kept: Collection[Variable] = ()) -> None:
        """Of the values made, only the `kept` ones and the targets can be read afterwards."""
        instructions = [sum_by_product(step, self.calls.vector_bytes) for step in instructions]
        groups = schedule(fold_into_products(instructions, kept, self.calls.vector_bytes))
        self._last_read = self._last_reads(groups) | dict.fromkeys(kept, len(groups))
        for self._position, (kind, group) in enumerate(groups):
            if kind is Kind.MAP:
                self._fuse(group)
            else:
                self.views[group[0].output] = self._TRANSLATE[kind](self, group[0])
        while self._postponed:
            self.calls.transfer(*self._postponed.pop())

    def view(self, x: Variable) -> View:
        if x not in self.views:
            self.views[x] = View.of_constant(x.value, x.dtype)
        return self.views[x]

    def variable(self, view: View) -> Variable:
        x = Variable(view.shape, view.dtype)
        self.views[x] = view
        return x

    def writing(self, x: Variable, target: View) -> Instruction:
        """The instruction that puts x there: a copy, which fuses with whatever computes x."""
        copy = Variable(x.shape, x.dtype)
        self.targets[copy] = target
        return Instruction(ops.detach, (x,), {}, copy)

    def _last_reads(self, groups: list[tuple[Kind, list[Instruction]]]) -> dict[Hashable, int]:
        last_read: dict[Hashable, int] = {}
        buffers = {x: view.buffer for x, view in self.views.items()}
        for position, (kind, group) in enumerate(groups):
            for step in group:
                for x in step.inputs:
                    last_read[x] = last_read[buffers.get(x)] = position
                if kind is Kind.VIEW and step.inputs[0] in buffers:
                    buffers[step.output] = buffers[step.inputs[0]]
        return last_read

    def _is_read_later(self, value_or_buffer: Hashable) -> bool:
        return self._last_read.get(value_or_buffer, 0) > self._position

    def _safe_target(self, y: Variable, in_step: list[View], others: list[View]) -> View | None:
        """State is overwritten at once only if its old values are needed no more.

        A call reads each element of the inputs that are `in_step` just before it writes its own.
        """
        target = self.targets.get(y)
        clashing = [x.buffer for x in in_step if x != target] + [x.buffer for x in others]
        if target is not None and (self._is_read_later(target.buffer) or target.buffer in clashing):
            self._postponed.append((View.new(target.dtype, target.shape), target))
            return self._postponed[-1][0]
        return target

    def _fuse(self, group: list[Instruction]) -> None:
        maps = [step for step in group if step.op.elementwise]
        made = [step.output for step in maps]
        loads: dict[Hashable, View] = {}

        def read(x: Variable, dtype: DType) -> Hashable:
            if x.value is not None and x.shape == ():
                use = len(loads)  # each use has its own load, so that equal numbers change no code
                loads[use] = View.of_constant(x.value, dtype)
                return use
            if x not in made:
                loads[x] = self.view(x)
            return x

        reads = {step.output: [read(*x) for x in _operands(step)] for step in group}
        # The kernel knows a value by its position among the loads and then the computations.
        number = {x: k for k, x in enumerate([*loads, *made])}
        operands = {out: tuple(number[x] for x in xs) for out, xs in reads.items()}
        body = [Compute(_formula(x), operands[x.output], operand_dtypes(x)) for x in maps]

        inputs = list(loads.values())
        stores: dict[Variable, Store] = {}
        checks = []
        for op, _, settings, out in group:
            if op is bookkeeping.forbid:
                checks.append((operands[out][0], error_number(**settings)))
            elif op in REDUCTIONS:
                stores[out] = Store(operands[out][0], out.dtype, op, settings["axis"])
            elif out in self.targets or self._is_read_later(out):
                stores[out] = Store(number[out], out.dtype)

        targets = [self._safe_target(out, inputs, []) for out in stores]
        loop = Loop(loop_shape(group[0]), inputs, body, list(stores.values()), targets, checks)
        for (out, store), view in zip(stores.items(), self.calls.loop(loop)):
            if len(view.shape) != len(out.shape):
                view = view.transpose([k for k in range(len(view.shape)) if k not in store.axes])
            self.views[out] = view

    def _rearrange(self, step: Instruction) -> View:
        x, shape = self.view(step.inputs[0]), step.output.shape
        if step.op is ops.transpose:
            return x.transpose(step.settings["axes"])
        if step.op is ops.index:
            return x.sliced(step.settings["key"])
        if step.op is ops.broadcast_to:
            return x.broadcast(shape)
        return self._reshaped(x, shape)

    def _reshaped(self, x: View, shape: tuple[int, ...]) -> View:
        if x.shape == shape:
            return x
        try:
            return x.after(lambda array: array.reshape(shape, copy=False))
        except ValueError:  # no strides can do it
            return self._reshaped(self.calls.contiguous(x), shape)

    def _matmul(self, step: Instruction) -> View:
        a, b, *addend = map(self.view, step.inputs)
        target = self._safe_target(step.output, addend, [a, b])
        a = a.sliced((None,)) if len(a.shape) == 1 else a
        b = b.sliced((..., None)) if len(b.shape) == 1 else b
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast(stack + a.shape[-2:]), b.broadcast(stack + b.shape[-2:])
        out = product(self.calls, a, b, target, addend[0] if addend else None, **step.settings)
        return self._reshaped(out, step.output.shape)

    def _take(self, step: Instruction) -> View:
        x, rows = map(self.view, step.inputs)
        x = self.calls.contiguous(x.sliced((slice(None), *step.settings["key"][1:])), skipping=1)
        picked = View.new(x.dtype, step.output.shape)
        self.calls.append(move_rows(x, self.calls.contiguous(rows), picked, adds=False))
        return picked

    def _scatter(self, step: Instruction) -> View:
        out, key = View.new(step.output.dtype, step.output.shape), step.settings["key"]
        self.calls.fill_with_zeros(out)
        if len(step.inputs) == 1:
            self.calls.transfer(self.view(step.inputs[0]), out.sliced(key))
            return out
        picked, rows = (self.calls.contiguous(self.view(x)) for x in step.inputs)
        part = out.sliced((slice(None), *key[1:]))
        sums = self.calls.contiguous(part, skipping=1)
        self.calls.append(move_rows(sums, rows, picked, adds=True))
        if sums is not part:
            self.calls.transfer(sums, part)
        return out

    def _concatenate(self, step: Instruction) -> View:
        out, pieces = View.new(step.output.dtype, step.output.shape), map(self.view, step.inputs)
        before, start = (slice(None),) * step.settings["axis"], 0
        for piece in pieces:
            stop = start + piece.shape[len(before)]
            self.calls.transfer(piece, out.sliced((*before, slice(start, stop))))
            start = stop
        return out

    def _leave_to_numpy(self, step: Instruction) -> View:
        y = step.output
        out = self._safe_target(y, [], []) or View.new(y.dtype, y.shape)
        self.calls.append(Call(step, [], list(map(self.view, step.inputs)), [out]))
        return out

    _TRANSLATE: ClassVar[dict[Kind, Callable[[Any, Instruction], View]]] = {
        Kind.VIEW: _rearrange,
        Kind.MATMUL: _matmul,
        Kind.TAKE: _take,
        Kind.SCATTER: _scatter,
        Kind.CONCATENATE: _concatenate,
        Kind.NUMPY: _leave_to_numpy,
    }


def _formula(step: Instruction) -> Callable[..., Any]:
    exponent = known_exponent(step)
    return FORMULAS[step.op] if exponent is None else POWERS[exponent]


def _operands(step: Instruction) -> list[tuple[Variable, DType]]:
    """What a step of a fused loop reads, and as which dtype."""
    if not step.op.elementwise:
        return [(step.inputs[0], step.inputs[0].dtype)]
    inputs = step.inputs if known_exponent(step) is None else step.inputs[:1]
    return list(zip(inputs, operand_dtypes(step)))
