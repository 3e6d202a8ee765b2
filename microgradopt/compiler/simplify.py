"""Making a recorded program shorter without changing its results."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.ops import Array
from ..engine.tracing.program import Instruction, Program, Variable


def simplify(program: Program) -> Program:
    """The program without work that is needless, done twice, or never used."""
    same_as: dict[Variable, Variable] = {}
    seen: dict[Hashable, Variable] = {}
    made_by: dict[Variable, Instruction] = {}

    def resolve(x: Variable) -> Variable:
        if x.value is not None and x not in same_as:
            same_as[x] = seen.setdefault(hashable(x.value), x)
        return same_as.get(x, x)

    for step in program.instructions:
        inputs = tuple(map(resolve, _shrunk(step) if step.output.shape else step.inputs))
        step = _cheaper(Instruction(step.op, inputs, step.settings, step.output), made_by)
        key = (step.op, step.inputs, hashable(step.settings) if step.settings else ())
        earlier = step.inputs[0] if _changes_nothing(step) else seen.setdefault(key, step.output)
        if earlier is step.output:
            made_by[step.output] = step
        else:
            same_as[step.output] = earlier
            if earlier.value is None and earlier in made_by:
                earlier.name = earlier.name or step.output.name
                earlier.gradient_of = earlier.gradient_of or step.output.gradient_of

    for x in made_by:
        x.gradient_of = x.gradient_of and same_as.get(x.gradient_of, x.gradient_of)
    results = [resolve(y) for y in program.results]
    updates = {x: resolve(new) for x, new in program.updates.items() if resolve(new) is not x}
    instructions = needed_for([*results, *updates.values()], list(made_by.values()))
    return Program(program.arguments, program.state, instructions, results, updates)


def needed_for(wanted: list[Variable], instructions: list[Instruction]) -> list[Instruction]:
    """The instructions that the wanted values depend on, and the checks, which nothing uses."""
    live, kept = set(wanted), []
    for step in reversed(instructions):
        if step.output in live or step.op is bookkeeping.forbid:
            live.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def is_uniform(array: Array) -> bool:
    return bool(array.size and array.tobytes() == array.flat[0].tobytes() * array.size)


def _shrunk(step: Instruction) -> list[Variable]:
    """The inputs, with one number for a constant that only repeats it, like a mean's gradient."""
    if not step.op.elementwise or not any(
        x.value is None and x.shape == step.output.shape for x in step.inputs
    ):
        return list(step.inputs)
    return [
        Variable.constant(x.value.flat[0])
        if x.value is not None and x.shape and is_uniform(x.value)
        else x
        for x in step.inputs
    ]


def _is_number(x: Variable, number: float) -> bool:
    return x.value is not None and x.shape == () and bool(x.value == number)


def _cheaper(step: Instruction, made_by: dict[Variable, Instruction]) -> Instruction:
    op, inputs, settings, out = step
    before = made_by.get(inputs[0]) if inputs else None
    if op is ops.power and _is_number(inputs[1], 2) and inputs[0].dtype == out.dtype:
        return Instruction(ops.multiply, (inputs[0], inputs[0]), {}, out)
    if op is ops.multiply and _is_number(inputs[0], 1):
        return step._replace(inputs=inputs[::-1])
    if op is ops.total and (inputs[0].size, inputs[0].dtype) == (out.size, out.dtype):
        return Instruction(ops.reshape, inputs, {"shape": out.shape}, out)  # one term each
    if op is ops.reshape and before and before.op is ops.reshape:
        return step._replace(inputs=before.inputs)
    if op is ops.transpose and before and before.op is ops.transpose:
        axes = tuple(before.settings["axes"][k] for k in settings["axes"])
        return Instruction(op, before.inputs, {"axes": axes}, out)
    return step


def _changes_nothing(step: Instruction) -> bool:
    op, inputs, settings, out = step
    if op in (ops.multiply, ops.divide, ops.power):
        keeps_values = _is_number(inputs[1], 1)
    elif op is ops.transpose:
        keeps_values = settings["axes"] == tuple(range(len(out.shape)))
    else:
        keeps_values = op in (ops.identity, ops.detach, ops.astype, ops.reshape, ops.broadcast_to)
    x = inputs[0]
    return keeps_values and (x.shape, x.dtype, x.weak) == (out.shape, out.dtype, out.weak)


def hashable(value: Any) -> Hashable:
    """A key that is equal only for settings and constants that behave alike: not 0.0 and −0.0."""
    if type(value) is float:
        return value.hex()
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, dict):
        return tuple([(key, hashable(item)) for key, item in value.items()])
    if isinstance(value, (tuple, list)):
        return type(value), *map(hashable, value)
    if isinstance(value, slice):
        return slice, hashable((value.start, value.stop, value.step))
    return (type(value), value) if isinstance(value, Hashable) else id(value)
