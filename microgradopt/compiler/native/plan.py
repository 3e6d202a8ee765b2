"""Translating instructions, group by group, into calls that read and write views."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, ClassVar

import numpy as np

from ...engine import bookkeeping, ops
from ...engine.tracing.program import Instruction, Variable
from .calls import Calls, NumPyCall, error_number
from .formulas import REDUCTIONS
from .fusion import Kind, known_exponent, loop_shape, operand_dtypes, schedule
from .ir import DType
from .layout import Output
from .loops import Compute
from .products import product
from .rewrites import fold_into_products, sum_by_product
from .views import View


class Plan:
    """Adds to `calls`. `views` says where each value lies, and `targets` where some must be put."""

    def __init__(
        self, calls: Calls, views: dict[Variable, View], targets: dict[Variable, View]
    ) -> None:
        self.calls, self.views, self.targets = calls, views, targets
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
            self.calls.copy(*self._postponed.pop())

    def view(self, x: Variable) -> View:
        if x not in self.views:
            self.views[x] = View.of_constant(x.value, x.dtype)
        return self.views[x]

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
        body = [
            Compute(step.op, operands[step.output], operand_dtypes(step), known_exponent(step))
            for step in maps
        ]

        inputs = list(loads.values())
        outputs: dict[Variable, Output] = {}
        checks = []
        for op, _, settings, out in group:
            if op is bookkeeping.forbid:
                checks.append((operands[out][0], error_number(**settings)))
            elif op in REDUCTIONS:
                outputs[out] = Output(operands[out][0], out.dtype, None, op, settings["axis"])
            elif out in self.targets or self._is_read_later(out):
                outputs[out] = Output(number[out], out.dtype, self._safe_target(out, inputs, []))

        shape = loop_shape(group[0])
        views = self.calls.loop(shape, inputs, body, list(outputs.values()), checks)
        for (out, output), view in zip(outputs.items(), views):
            if len(view.shape) != len(out.shape):
                view = view.transpose([k for k in range(len(view.shape)) if k not in output.axes])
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
        x = x.sliced((slice(None), *step.settings["key"][1:]))
        x = x if x.is_contiguous(skipping=1) else self.calls.contiguous(x)
        picked = View.new(x.dtype, step.output.shape)
        self.calls.move_rows(x, rows, picked, adding=False)
        return picked

    def _zeros(self, dtype: DType, shape: tuple[int, ...]) -> View:
        out = View.new(dtype, shape)
        self.calls.copy(View.of_constant(0, dtype), out)
        return out

    def _scatter(self, step: Instruction) -> View:
        out, key = self._zeros(step.output.dtype, step.output.shape), step.settings["key"]
        picked, *rows = map(self.view, step.inputs)
        if not rows:
            self.calls.copy(picked, out.sliced(key))
            return out
        part = out.sliced((slice(None), *key[1:]))
        sums = part if part.is_contiguous(skipping=1) else self._zeros(out.dtype, part.shape)
        picked = self.calls.contiguous(picked)
        self.calls.move_rows(sums, rows[0], picked, adding=True)
        if sums is not part:
            self.calls.copy(sums, part)
        return out

    def _concatenate(self, step: Instruction) -> View:
        out, pieces = View.new(step.output.dtype, step.output.shape), map(self.view, step.inputs)
        before, start = (slice(None),) * step.settings["axis"], 0
        for piece in pieces:
            stop = start + piece.shape[len(before)]
            self.calls.copy(piece, out.sliced((*before, slice(start, stop))))
            start = stop
        return out

    def _leave_to_numpy(self, step: Instruction) -> View:
        op, inputs, settings, output = step

        @np.errstate(all="ignore")
        def run(*arrays: np.ndarray) -> None:
            values = [array.item() if x.weak else array for x, array in zip(inputs, arrays)]
            result = op.forward(*values, **settings)
            if np.shape(result) != output.shape:
                raise ValueError(f"under jit, the result of `{op.name}` must keep its shape")
            if output.weak and type(result) is not type(output.dtype.type(0).item()):  # 2 ** -1
                raise TypeError(f"under jit, the result of `{op.name}` must keep its type")
            arrays[-1][...] = result

        out = self._safe_target(output, [], []) or View.new(output.dtype, output.shape)
        self.calls.list.append(NumPyCall(run, [*map(self.view, inputs), out]))
        return out

    _TRANSLATE: ClassVar[dict[Kind, Callable[[Any, Instruction], View]]] = {
        Kind.VIEW: _rearrange,
        Kind.MATMUL: _matmul,
        Kind.TAKE: _take,
        Kind.SCATTER: _scatter,
        Kind.CONCATENATE: _concatenate,
        Kind.NUMPY: _leave_to_numpy,
    }


def _operands(step: Instruction) -> list[tuple[Variable, DType]]:
    """What a step of a fused loop reads, and as which dtype."""
    if not step.op.elementwise:
        return [(step.inputs[0], step.inputs[0].dtype)]
    inputs = step.inputs if known_exponent(step) is None else step.inputs[:1]
    return list(zip(inputs, operand_dtypes(step)))
