"""One recording of a function: good for one kind of arguments, while its guard holds."""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import cached_property
from operator import attrgetter, is_
from typing import Any

import numpy as np

from ..engine.ops import Array
from ..engine.tensor import Tensor, wrap
from ..engine.tracing.program import Program
from ..engine.tracing.recording import Recording, RecordingError
from ..engine.trees import leaves, tree_map
from .aliases import CarefulRecording, owner_id
from .backends import Executable, build
from .guards import make_guard
from .reach import Reach
from .simplify import fingerprint, hashable, simplify

_value = attrgetter("value")
NUMERIC = (Tensor, np.ndarray, np.generic)
UNCHANGING = (type(None), int, float, complex, str, bytes, slice, range, type, np.dtype, Enum)
LARGEST_INTEGER = 2**62  # of an input: the sum of two still fits in 64 bits
ARRAY = object()  # in the template of a result, the place of an array


def is_input(x: Any) -> bool:
    """True of an argument whose values the program reads. Any other is part of the signature."""
    if isinstance(x, Tensor):
        return not x.requires_grad  # a parameter is state, known by its identity
    if isinstance(x, (np.ndarray, np.generic)):
        return x.dtype.kind in "biuf"
    return type(x) is float or (type(x) is int and abs(x) < LARGEST_INTEGER)


class Variant:
    def __init__(
        self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any, backend: str
    ) -> None:
        self.backend = backend
        self.confirmed = False  # has a second recording come out the same?
        self._fixed = [x for x in leaves((args, kwargs)) if not is_input(x)]
        reach = Reach(function, self._fixed)
        arrays = reach.found_of(np.ndarray)  # these, and views of them, are read anew at each call
        recording = CarefulRecording(
            {*map(id, arrays), *map(owner_id, arrays)}, fuses=backend == "native"
        )

        def stand_ins(name: str, tree: Any) -> Any:
            return tree_map(lambda x: recording.argument(x, name) if is_input(x) else x, tree)

        random_states = reach.random_states()
        with recording.open():
            args = tuple(map(stand_ins, _parameter_names(function, len(args)), args))
            result = function(*args, **{name: stand_ins(name, x) for name, x in kwargs.items()})
            _check_result(result, reach)
            self._describe_outputs(recording, result)
        self._draws = reach.random_states() != random_states  # then it could repeat only by luck

        # Arrays from the closure and earlier gradients follow the caller's own arguments.
        program = recording.program
        self._live = [array for array, _ in recording.live.values()]
        self._grads_read = recording.grads_read
        program.arguments += [x for _, x in recording.live.values()]
        program.arguments += [x for x in self._grads_read.values() if x is not None]
        self.program: Program = simplify(program)

        self.tensors, self._rebound = recording.state, recording.rebound
        self.state: list[Array] = []
        self._adopt_state()
        # Searched again, since the function may itself have changed things.
        self.guard = make_guard(Reach(function, self._fixed), self.tensors, self._live)

    def _describe_outputs(self, recording: Recording, result: Any) -> None:
        """The program returns the arrays in `result`, and then the gradients that were set."""
        outputs = [y for y in leaves(result) if isinstance(y, NUMERIC)]
        self._finish = [_finisher(y, recording) for y in outputs]
        self._template = tree_map(lambda y: ARRAY if isinstance(y, NUMERIC) else y, result)
        grads = {x: g for x, g in recording.grads.items() if recording.is_outside(x)}
        self._grads_cleared = [x for x, g in grads.items() if g is None]
        self._grads_set = [x for x, g in grads.items() if g is not None]
        outputs += [grads[x] for x in self._grads_set]
        recording.program.results = [recording.variable(y) for y in outputs]

    def _adopt_state(self) -> None:
        """Compiled code works in the state's own memory, so each array must be one plain block."""
        for tensor, variable in zip(self.tensors, self.program.state):
            needs: Any = ["C", "A", "W"] if variable in self.program.updates else ["C", "A"]
            tensor.value = np.require(tensor.value, requirements=needs)
        self.state = list(map(_value, self.tensors))

    @cached_property
    def executable(self) -> Executable:
        return build(self.program, self.backend)

    def is_current(self) -> bool:
        """Would the function, run now, still do what the program does?"""
        try:
            if not self.guard():
                return False
        except (KeyError, AttributeError, ValueError):  # an entry, attribute or variable deleted
            return False
        if not all(map(is_, map(_value, self.tensors), self.state)):  # after `p.data = ...`
            if not all(map(_fits, self.tensors, self.program.state)):
                return False
            self._adopt_state()
        return not self._grads_read or all(_fits(x._grad, g) for x, g in self._grads_read.items())

    def confirm(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> None:
        """Record again. A function that hides a source of change shows it by differing."""
        contents = [array.tobytes() for array in self._live]
        again = Variant(function, args, kwargs, self.backend)
        self.guard = again.guard
        if again._draws or not self._same_as(again):
            raise RecordingError(
                "the function did something else on its second call, so one recording cannot stand "
                "for it. If it draws from np.random, counts its calls or rebinds a variable, pass "
                "those values as arguments, or keep them in a Tensor and set its `data`"
            )
        if any(array.tobytes() != before for array, before in zip(self._live, contents)):
            raise RecordingError(
                "the function writes to an array that it also reads, which a recording cannot "
                "repeat: keep those values in a Tensor and set its `data`"
            )
        self.confirmed = True

    def _same_as(self, other: "Variant") -> bool:
        return (
            fingerprint(self.program) == fingerprint(other.program)
            and list(map(id, self.tensors)) == list(map(id, other.tensors))
            and list(map(_place, self._live)) == list(map(_place, other._live))
            and hashable(self._template) == hashable(other._template)
        )

    @property
    def uses_grads(self) -> bool:
        return bool(self._grads_read or self._grads_set or self._grads_cleared)

    def hidden_arguments(self) -> list[Array]:
        """What the program takes after the caller's own arguments."""
        gradients = [np.asarray(x._grad) for x, g in self._grads_read.items() if g is not None]
        return self._live + gradients

    def run(self, inputs: list[Array]) -> Any:
        if self._live or self._grads_read:
            inputs = inputs + self.hidden_arguments()
        if self._rebound:  # after `p.data = new`, whoever holds the old array keeps the old values
            for tensor in self._rebound:
                tensor.value = tensor.value.copy()
            self.state = list(map(_value, self.tensors))
        arrays = self.executable(inputs, self.state)
        for tensor in self._grads_cleared:
            tensor._grad = None
        for tensor, g in zip(self._grads_set, arrays[len(self._finish) :]):
            tensor._grad = np.asarray(g)
        if self._template is ARRAY:  # the usual case: one result
            return self._finish[0](arrays[0])
        results = (finish(y) for finish, y in zip(self._finish, arrays))
        return tree_map(lambda y: next(results) if y is ARRAY else y, self._template)


def _check_result(result: Any, reach: Reach) -> None:
    """An object made by the function would be returned again and again, with its first values."""
    for y in leaves(result):
        if not isinstance(y, NUMERIC + UNCHANGING) and id(y) not in reach.found:
            raise RecordingError(
                f"a jitted function cannot return a new {type(y).__name__}: return arrays and "
                "Tensors in tuples, named tuples, lists or dicts"
            )


def _finisher(y: Array, recording: Recording) -> Callable[[Array], Any]:
    """How to make a result the kind of thing that the function itself would return."""
    if not recording.is_array(y):
        return wrap
    if recording.variable(y).weak:
        return lambda array: np.asarray(array).item()
    if y.shape == ():
        return lambda array: np.asarray(array)[()]
    return np.asarray


def _fits(x: Array, variable: Any) -> bool:
    if x is None or variable is None:
        return x is variable
    return bool(np.shape(x) == variable.shape and np.result_type(x) == variable.dtype)


def _place(array: Array) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides


def _parameter_names(function: Callable[..., Any], count: int) -> list[str]:
    code = getattr(function, "__code__", None)
    names = list(code.co_varnames[inspect.ismethod(function) : code.co_argcount]) if code else []
    return (names + ["x"] * count)[:count]
