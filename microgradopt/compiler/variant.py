"""One recording of a function: a program, and the Tensors and arrays on which it runs."""

import copy
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..engine.tracing.program import Variable
from ..engine.trees import leaves, tree_map
from .backends import Executable, compile_program
from .guards import DELETED, Guard
from .simplify import simplify
from .stand_ins import JitRecording, stood_for

NUMERIC = (Tensor, np.ndarray, np.generic)
ARRAY = object()  # in the template of a result, the place of an array


class Variant:
    """The program's arguments are the caller's, then what it reads `live`, then gradients."""

    tensors: list[Tensor]  # one for each variable of the program's state
    _holds: Callable[[], bool]
    _layouts: dict[Tensor, Any]
    _executable: Executable | None

    # What `record` finds out about the user's code:
    guard: Guard | None = None
    is_confirmed = True  # if not, the next call records the function again, to compare
    side_effects: frozenset[str] = frozenset()  # the names of what the function changes
    obstacle: str | None = None  # why the function must run eagerly
    has_run_eagerly = False

    def __init__(self, recording: JitRecording, result: Any, live: Mapping[Variable, Any]) -> None:
        self.fixed: list[Any] = []  # arguments known by their ids, which must not be used again
        self.template = tree_map(lambda y: ARRAY if isinstance(y, NUMERIC) else y, result)
        outputs = [y for y in leaves(result) if isinstance(y, NUMERIC)]
        self.finishers = list(map(finisher_for, outputs))
        grads = {x: g for x, g in recording.grads.items() if recording.is_outside(x)}
        self._grads_cleared = [x for x, g in grads.items() if g is None]
        self._grads_set = [x for x, g in grads.items() if g is not None]
        self._grads_read = recording.grads_read
        self.uses_grads = bool(grads)

        outputs += [grads[x] for x in self._grads_set]
        recording.program.results = [recording.variable(y) for y in outputs]
        self.program = program = simplify(recording.program)
        updated = [x for x, old in zip(recording.state, program.state) if old in program.updates]
        self._rebound = recording.rebound.intersection(updated)
        used = {x for step in program.instructions for x in step.inputs}
        unused = live.keys() - used - {*program.results, *program.updates.values()}
        self._readers = [read for x, read in live.items() if x not in unused]
        program.arguments = [x for x in program.arguments if x not in unused]
        program.arguments += [x for x in self._grads_read.values() if x is not None]
        self.has_hidden_arguments = bool(self._readers or self._grads_read)
        self._compiled = cache(partial(compile_program, program, recording.backend))

    def on(self, state: list[Tensor], guard: Callable[[], bool], others: list[Tensor]) -> "Variant":
        """A copy that runs on this state, while the guard holds and no Tensor changes its shape."""
        twin = copy.copy(self)
        twin.tensors, twin._holds, twin._executable = state, guard, None
        twin._layouts = {x: (x.shape, x.dtype) for x in state + others}
        twin._adopt_state()
        return twin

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
        self._written_memory = {id(x if x.base is None else x.base) for x in arrays}
        self._values = [(x, x.value) for x in self._layouts]
        self.state: list[np.ndarray] = [x.value for x in self.tensors]

    @property
    def executable(self) -> Executable:
        if self._executable is None:
            self._executable = self._compiled()()
        return self._executable

    def is_current(self) -> bool:
        """Would the function, run now, still do what the program does?"""
        try:
            if not self._holds():
                return False
        except DELETED:
            return False
        for tensor, value in self._values:
            if tensor.value is not value:  # as after `p.data = ...`
                if any((x.shape, x.dtype) != was for x, was in self._layouts.items()):
                    return False
                self._adopt_state()
                break
        return not self._grads_read or all(_fits(x._grad, g) for x, g in self._grads_read.items())

    def hidden_arguments(self) -> list[np.ndarray]:
        """What the program takes after the caller's own arguments."""
        live = [read() for read in self._readers]
        return live + [np.asarray(x._grad) for x, g in self._grads_read.items() if g is not None]

    def writes_to(self, arrays: list[np.ndarray]) -> bool:
        """A program updates its state only at the end, so it would read such an array too early."""
        for x in arrays:  # noqa: SIM110 (a loop is quicker, and this runs at every call)
            if id(x if x.base is None else x.base) in self._written_memory:
                return True
        return False

    @property
    def needs_python(self) -> bool:
        """Is there more to a call than running the program?"""
        is_plain = self.is_confirmed and not (self.obstacle or self.uses_grads or self._rebound)
        return not is_plain or self.writes_to(self.hidden_arguments())

    def run(self, executable: Executable, inputs: list[np.ndarray]) -> Any:
        if self._rebound:  # after `p.data = new`, whoever holds the old array keeps the old values
            for tensor in self._rebound:
                tensor.value = tensor.value.copy()
            self._adopt_state()
        arrays = executable(inputs, self.state)
        if self.uses_grads:
            for tensor in self._grads_cleared:
                tensor._grad = None
            for tensor, g in zip(self._grads_set, arrays[len(self.finishers) :]):
                tensor._grad = np.asarray(g)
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


def _fits(x: Array, variable: Any) -> bool:
    if x is None or variable is None:
        return x is variable
    return bool(np.shape(x) == variable.shape and np.result_type(x) == variable.dtype)
