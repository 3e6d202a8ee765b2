"""Compiling f(x, v) in two stages, so that the work that needs only x is done once for many v."""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..engine import bookkeeping, ops
from ..engine.ops import Array
from ..engine.tracing.program import Instruction, Program, Variable
from .backends import Executable, compile_program
from .jit import Jitted
from .simplify import needed_for
from .variant import Variant

# These are cheaper to redo than to keep.
FREE = (ops.reshape, ops.transpose, ops.broadcast_to, bookkeeping.number)
# Several functions may share one program, and so its two stages.
_compiled: WeakKeyDictionary[Program, list[Callable[[], Executable]]] = WeakKeyDictionary()


def staged(f: Callable[[Array, Array], Array], backend: str | None = None) -> Callable[..., Any]:
    """`staged(f)(x)` is the function v ↦ f(x, v), for arrays x and v, and an array as the result.

    For a Hessian-vector product, the first stage is the forward and backward pass at x.
    v has the shape and dtype of x, or else of the example given as `like`.
    """
    recorder = Jitted(f, backend)
    stages: WeakKeyDictionary[Variant, list[Executable]] = WeakKeyDictionary()

    def at(x: Array, like: Array = None) -> Callable[[Array], Array]:
        x = np.asarray(x)
        example = x if like is None else np.asarray(like)
        variant, _ = recorder.prepare((x, example), {})
        if variant.obstacle:
            return partial(recorder, x)
        if variant not in stages:
            if variant.program not in _compiled:
                parts = _split(variant.program)
                _compiled[variant.program] = [compile_program(x, recorder.backend) for x in parts]
            stages[variant] = [make() for make in _compiled[variant.program]]
        first, second = stages[variant]
        hidden = variant.hidden_arguments()
        kept = first([x, *hidden], variant.state) + hidden
        kept = [np.require(y, requirements=["C", "A"]) for y in kept]

        def of_v(v: Array) -> Array:
            if np.shape(v) != example.shape:
                raise ValueError(f"expected a vector of shape {example.shape}, got {np.shape(v)}")
            return second([np.asarray(v, example.dtype)], kept)[0]

        return of_v

    return at


def _split(program: Program) -> tuple[Program, Program]:
    """The part that v does not reach, and the rest.

    The rest's state is what the first part returns, and then the hidden arguments: those may be a
    whole data set, which is not worth copying.
    """
    x, v, *hidden = program.arguments
    late = {v}
    for step in program.instructions:
        if not late.isdisjoint(step.inputs):
            late.add(step.output)
    if not late.isdisjoint(program.updates.values()):
        raise ValueError("a staged function may not change a Tensor in a way that depends on v")

    second = needed_for(
        program.results,
        [step for step in program.instructions if step.output in late or step.op in FREE],
    )
    made = {v, *hidden, *(step.output for step in second)}
    read = [y for step in second for y in step.inputs] + program.results
    kept: list[Variable] = [y for y in dict.fromkeys(read) if y not in made and y.value is None]
    # A Python number crosses as an array, and is made a number again.
    carriers = {y: Variable(y.shape, y.dtype) for y in kept if y.weak}
    second[:0] = [Instruction(bookkeeping.number, (array,), {}, y) for y, array in carriers.items()]

    early = [step for step in program.instructions if step.output not in late]
    first = needed_for([*kept, *program.updates.values()], early)
    return (
        Program([x, *hidden], program.state, first, kept, program.updates),
        Program([v], [carriers.get(y, y) for y in kept] + hidden, second, program.results),
    )
