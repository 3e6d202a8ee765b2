"""Evaluating a closure by one program for each `finish`: a recording of one eager evaluation."""

from functools import partial
from typing import Any

from ..compiler import Jitted
from ..compiler.staged import staged
from ..engine.ops import Array
from .evaluation import Evaluator, Finish, Function


class CompiledEvaluator(Evaluator):
    def __init__(self, function: Function, backend: str | None) -> None:
        super().__init__(function)
        self._parts, self._backend = tuple(function), backend  # jit watches inside a plain tuple
        self._programs: dict[Finish, Any] = {}

    def __call__(self, finish: Finish, x: Array) -> Any:
        if finish not in self._programs:
            self._programs[finish] = Jitted(partial(_once, self._parts, finish), self._backend)
        self.count += 1
        made, self.is_random = self._programs[finish](x)
        return made

    def linear(self, finish: Finish, x: Array) -> Any:
        """All that does not depend on v is done once."""
        if finish not in self._programs:
            self._programs[finish] = staged(partial(_times, self._parts, finish), self._backend)
        self.count += 1
        return self._programs[finish](x)


def _once(parts: Any, finish: Finish, x: Array) -> tuple[Any, bool]:
    evaluate = Evaluator(parts)
    return evaluate(finish, x), evaluate.is_random


def _times(parts: Any, finish: Finish, x: Array, v: Array) -> Array:
    return Evaluator(parts)(lambda output, parameters: finish(output, parameters)(v), x)
