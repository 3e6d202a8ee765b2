"""Translating a program, group by group, into calls that read and write views."""

from collections.abc import Callable, Hashable
from typing import Any, ClassVar

import numpy as np

from ...engine import bookkeeping, ops
from ...engine.ops import Array
from ...engine.tracing.program import Instruction, Program, Variable
from .calls import Calls, NumPyCall
from .formulas import REDUCTIONS
from .fusion import Kind, known_exponent, loop_shape, operand_dtypes, schedule
from .ir import DType
from .layout import Output
from .loops import Compute
from .products import column_sums, product
from .views import View

BORROW_FROM = 2**20  # bytes; a smaller argument is quicker to copy than to point the calls at


class Plan:
    """`calls` compute the views `results` from the views `arguments`, and update the state."""

    def __init__(self, program: Program, vector_bytes: int, cores: int) -> None:
        self.errors: list[tuple[type[Exception], str]] = []  # a kernel returns 1 for the first
        self._calls = Calls(vector_bytes, cores)
        self._views = {x: View.new(x.dtype, x.shape) for x in program.arguments + program.state}
        self.arguments = [self._views[x] for x in program.arguments]
        large = [x for x in self.arguments if x.buffer.size >= BORROW_FROM]
        for position, view in enumerate([self._views[x] for x in program.state] + large):
            view.buffer.borrowed = position
        self.results = [View.new(y.dtype, y.shape) for y in program.results]

        # Handing over a result or a new state is a copy, which fuses with what computes it.
        sources = [*program.results, *program.updates.values()]
        copies = [Instruction(ops.detach, (y,), {}, Variable(y.shape, y.dtype)) for y in sources]
        targets = self.results + [self._views[x] for x in program.updates]
        self._targets = {copy.output: target for copy, target in zip(copies, targets)}
        groups = schedule(program.instructions + copies)

        self._last_read, viewed = _last_reads(groups)
        self._state = program.state
        self._products = {s.output for s in program.instructions if s.op is ops.matmul} - viewed
        self._postponed: list[tuple[View, View]] = []
        for position, (kind, group) in enumerate(groups):
            if kind is not Kind.MAP:
                self._views[group[0].output] = self._TRANSLATE[kind](self, group[0])
            elif len(group) == 1 and (sums := self._column_sums(group[0])):
                self._views[group[0].output] = sums
            else:
                self._fuse(group, position)
        for source, target in self._postponed:
            self._calls.copy(source, target)
        self.calls = self._calls.list

    def _view(self, x: Variable) -> View:
        if x not in self._views:
            self._views[x] = View.of_constant(x.value, x.dtype)
        return self._views[x]

    def _error(self, error: type[Exception], message: str) -> int:
        self.errors.append((error, message))
        return len(self.errors)

    def _fuse(self, group: list[Instruction], position: int) -> None:
        maps = [step for step in group if step.op.elementwise]
        made = [step.output for step in maps]
        loads: dict[Hashable, View] = {}

        def read(x: Variable, dtype: DType) -> Hashable:
            if x.value is not None and x.shape == ():
                use = len(loads)  # each use has its own load, so that equal numbers change no code
                loads[use] = View.of_constant(x.value, dtype)
                return use
            if x not in made:
                loads[x] = self._view(x)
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
                checks.append((operands[out][0], self._error(**settings)))
            elif op in REDUCTIONS:
                outputs[out] = Output(operands[out][0], out.dtype, None, op, settings["axis"])
            elif out in self._targets or self._last_read.get(out, 0) > position:
                target = self._safe_target(self._targets.get(out), inputs, position)
                outputs[out] = Output(number[out], out.dtype, target)

        spent = [view for x, view in loads.items() if self._is_spent(x, position)]
        shape = loop_shape(group[0])
        views = self._calls.loop(shape, inputs, body, list(outputs.values()), checks, spent)
        for (out, output), view in zip(outputs.items(), views):
            if len(view.shape) != len(out.shape):
                view = view.transpose([k for k in range(len(view.shape)) if k not in output.axes])
            self._views[out] = view

    def _is_spent(self, x: Any, position: int) -> bool:
        """Is x a product that nothing else shares, and that is not read after this group?"""
        return x in self._products and self._last_read[x] == position

    def _safe_target(self, target: View | None, inputs: list[View], position: int) -> View | None:
        """State is overwritten at once only if its old values are needed no more."""
        if target is None or target.buffer.borrowed is None:
            return target
        is_read_later = self._last_read.get(self._state[target.buffer.borrowed], 0) > position
        if is_read_later or any(x.buffer is target.buffer and x != target for x in inputs):
            self._postponed.append((View.new(target.dtype, target.shape), target))
            return self._postponed[-1][0]
        return target

    def _rearrange(self, step: Instruction) -> View:
        x, shape = self._view(step.inputs[0]), step.output.shape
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
            return self._reshaped(self._calls.contiguous(x), shape)

    def _matmul(self, step: Instruction) -> View:
        a, b = map(self._view, step.inputs)
        a = a.sliced((None,)) if len(a.shape) == 1 else a
        b = b.sliced((..., None)) if len(b.shape) == 1 else b
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        a, b = a.broadcast(batch + a.shape[-2:]), b.broadcast(batch + b.shape[-2:])
        return self._reshaped(product(self._calls, a, b), step.output.shape)

    def _column_sums(self, step: Instruction) -> View | None:
        if step.op is not ops.total or step.settings["axis"] != (0,):
            return None
        sums = column_sums(self._calls, self._view(step.inputs[0]))
        return sums and self._reshaped(sums, step.output.shape)

    def _take(self, step: Instruction) -> View:
        x, rows = map(self._view, step.inputs)
        x = x.sliced((slice(None), *step.settings["key"][1:]))
        x = x if x.is_contiguous(skipping=1) else self._calls.contiguous(x)
        picked = View.new(x.dtype, step.output.shape)
        self._calls.move_rows(x, rows, picked, self._index_error(x), adding=False)
        return picked

    def _index_error(self, x: View) -> int:
        return self._error(IndexError, f"an index is out of bounds for an axis of {x.shape[0]}")

    def _zeros(self, dtype: DType, shape: tuple[int, ...]) -> View:
        out = View.new(dtype, shape)
        self._calls.copy(View.of_constant(0, dtype), out)
        return out

    def _scatter(self, step: Instruction) -> View:
        out, key = self._zeros(step.output.dtype, step.output.shape), step.settings["key"]
        picked, *rows = map(self._view, step.inputs)
        if not rows:
            self._calls.copy(picked, out.sliced(key))
            return out
        part = out.sliced((slice(None), *key[1:]))
        sums = part if part.is_contiguous(skipping=1) else self._zeros(out.dtype, part.shape)
        picked = self._calls.contiguous(picked)
        self._calls.move_rows(sums, rows[0], picked, self._index_error(out), adding=True)
        if sums is not part:
            self._calls.copy(sums, part)
        return out

    def _concatenate(self, step: Instruction) -> View:
        out, pieces = View.new(step.output.dtype, step.output.shape), map(self._view, step.inputs)
        axis, start = step.settings["axis"], 0
        for piece in pieces:
            stop = start + piece.shape[axis]
            self._calls.copy(piece, out.sliced((slice(None),) * axis + (slice(start, stop),)))
            start = stop
        return out

    def _leave_to_numpy(self, step: Instruction) -> View:
        op, inputs, settings, output = step

        def run(*arrays: Array) -> None:
            values = [array.item() if x.weak else array for x, array in zip(inputs, arrays)]
            result = op.forward(*values, **settings)
            if np.shape(result) != output.shape:
                raise ValueError(f"under jit, the result of `{op.name}` must keep its shape")
            if output.weak and type(result) is not type(output.dtype.type(0).item()):  # 2 ** -1
                raise TypeError(f"under jit, the result of `{op.name}` must keep its type")
            arrays[-1][...] = result

        out = self._targets.get(output) or View.new(output.dtype, output.shape)
        self._calls.list.append(NumPyCall(run, [*map(self._view, inputs), out]))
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


def _last_reads(
    groups: list[tuple[Kind, list[Instruction]]],
) -> tuple[dict[Variable, int], set[Variable]]:
    """The last group to read each value, itself or through a view; and the values with views."""
    last_read: dict[Variable, int] = {}
    origin: dict[Variable, Variable] = {}
    for position, (kind, group) in enumerate(groups):
        for step in group:
            for x in step.inputs:
                last_read[x] = last_read[origin.get(x, x)] = position
            if kind is Kind.VIEW:
                origin[step.output] = origin.get(step.inputs[0], step.inputs[0])
    return last_read, set(origin.values())
