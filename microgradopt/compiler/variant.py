"""One recording of a function: a program, and the Tensors and arrays on which it runs."""

import copy
from collections.abc import Callable, Set
from functools import cache, partial
from typing import Any

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..engine.trees import leaves, tree_map
from .arguments import Call
from .backends import Executable, compile_program
from .guards import Guard, are_same
from .shortcuts import quick_call, quick_guard
from .simplify import simplify
from .stand_ins import JitRecording, stood_for

NUMERIC = (Tensor, np.ndarray, np.generic)
ARRAY = object()  # in the template of a result, the place of an array
WARM = 10  # so many checks cost as much as writing a shortcut does


class Variant:
    """The program's arguments are the caller's, and then those that it reads `live`."""

    obstacle: str | None = None  # why the function must run eagerly
    side_effects: Set[str] = frozenset()  # the names of what the function changes
    steps: list[Any]  # what a function with side effects did, to compare with its next call

    def __init__(self, recording: JitRecording, result: Any) -> None:
        self.template = tree_map(lambda y: ARRAY if isinstance(y, NUMERIC) else y, result)
        outputs = [y for y in leaves(result) if isinstance(y, NUMERIC)]
        self.finishers = list(map(finisher_for, outputs))
        grads = {x: g for x, g in recording.grads.items() if recording.is_outside(x)}
        self._has_grad = {x: g is not None for x, g in grads.items()}  # at the end of a call
        outputs += [g for g in grads.values() if g is not None]
        recording.program.results = [recording.variable(y) for y in outputs]

        self.program = program = simplify(recording.program)
        used = {x for step in program.instructions for x in step.inputs}
        used.update(program.results, program.updates.values())
        self.bytes_of_constants = sum(getattr(x.value, "nbytes", 0) for x in used)
        live = [x for x in recording.live if x in used]
        program.arguments = [x for x in program.arguments if x not in recording.live] + live
        self._readers = [recording.live[x] for x in live]
        updated = [x for x, old in zip(recording.state, program.state) if old in program.updates]
        self._rebound = recording.rebound.intersection(updated)
        self.sets_attributes = bool(self._has_grad or self._rebound)  # `grad` or `data`
        self._compiled = cache(partial(compile_program, program, recording.backend))

    def on(self, tensors: list[Tensor], guard: Guard) -> "Variant":
        """A copy that has these Tensors as its state, and serves while the guard holds."""
        twin = copy.copy(self)
        twin._bind(tensors, guard)
        return twin

    def _bind(self, tensors: list[Tensor], guard: Guard) -> None:
        self.tensors, self.guard = tensors, guard
        self._layouts = {x: (x.shape, x.dtype) for x in tensors + guard.reach.tensors}
        self._checks = self.calls = 0
        self._executable: Executable | None = None
        self.quick_guard: Any = None
        self.quick_call: Any = None
        self._adopt_state()

    def _adopt_state(self) -> None:
        """Compiled code works in the state's own memory, so each array must be one plain block."""
        self.written: list[Tensor] = []
        for tensor, variable in zip(self.tensors, self.program.state):
            is_written, array = variable in self.program.updates, np.asarray(tensor.value)
            is_plain = array.flags.carray if is_written else array.flags.c_contiguous
            tensor.value = array if is_plain and array.flags.aligned else np.array(array, order="C")
            if is_written:
                self.written.append(tensor)
        arrays = [x.value for x in self.written]
        self.written_memory = {id(x if x.base is None else x.base) for x in arrays}
        self.arrays = [x.value for x in self._layouts]
        self.state: list[np.ndarray] = [x.value for x in self.tensors]

    @property  # not a cached_property, whose lock a forked child can inherit held
    def executable(self) -> Executable:
        self._executable = self._executable or self._compiled()()
        return self._executable

    def is_current(self) -> bool:
        """Would the function, run now, still do what the program does?"""
        if self.quick_guard and self.quick_guard(self.arrays):
            return True
        if not are_same([x.value for x in self._layouts], self.arrays):  # as after `p.data = ...`
            if any((x.shape, x.dtype) != was for x, was in self._layouts.items()):
                return False
            self._adopt_state()
        self._checks += 1
        if self._checks >= WARM and not self.quick_guard:
            self.quick_guard = quick_guard(self.guard, list(self._layouts))
        return bool(self.quick_guard(self.arrays)) if self.quick_guard else self.guard.holds()

    def hidden_arguments(self) -> list[np.ndarray]:
        """What the program takes after the caller's own arguments."""
        return [read() for read in self._readers]

    def writes_to(self, arrays: list[np.ndarray]) -> bool:
        """A program updates its state only at the end, so it would read such an array too early."""
        for x in arrays:  # noqa: SIM110 (a loop is quicker, and this can run at every call)
            if id(x if x.base is None else x.base) in self.written_memory:
                return True
        return False

    @property
    def needs_python(self) -> bool:
        """Is there more to a call than running the program?"""
        is_aliased = self.writes_to(self.hidden_arguments())
        return bool(self.obstacle or self.sets_attributes or is_aliased)

    def run(self, call: Call) -> Any:
        self.calls += 1
        inputs = call.inputs + self.hidden_arguments() if self._readers else call.inputs
        if self.obstacle or self.writes_to(inputs):
            return call.run_eagerly()
        if self._rebound:  # after `p.data = new`, whoever holds the old array keeps the old values
            for tensor in self._rebound:
                tensor.value = tensor.value.copy()
            self._adopt_state()
        elif self.calls == 2 * WARM and self.quick_guard and not call.kwargs:
            self.quick_call = quick_call(call.args, self._readers, self.executable)
        executable = self.executable
        try:
            arrays = executable(inputs, self.state)
        except (ArithmeticError, LookupError, ValueError):
            arrays = None  # nothing has changed, and an eager run can name the op to blame
        return call.run_eagerly() if arrays is None else self.finish(arrays)

    def finish(self, arrays: list[np.ndarray]) -> Any:
        """Set the gradients that the function would, and return its result."""
        if self._has_grad:
            grads = iter(arrays[len(self.finishers) :])
            for tensor, has_grad in self._has_grad.items():
                tensor._grad = np.asarray(next(grads)) if has_grad else None
        if self.template is ARRAY:  # the usual case: one result
            return self.finishers[0](arrays[0])
        results = (finish(y) for finish, y in zip(self.finishers, arrays))
        return tree_map(lambda y: next(results) if y is ARRAY else y, self.template)


def finisher_for(y: Array) -> Callable[[np.ndarray], Any]:
    """How to make a result the kind of thing that y is, or stands for."""
    y = stood_for(y)
    if isinstance(y, (Tensor, np.ndarray)):
        return wrap if isinstance(y, Tensor) else np.asarray
    if isinstance(y, np.generic):
        return lambda array: np.asarray(array)[()]
    return lambda array: np.asarray(array).item()
