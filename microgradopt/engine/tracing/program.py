"""A program: what a function did, written down as a straight line of ops."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..ops import Array, Op, Shape

NUMBERS = (bool, int, float)


@dataclass(eq=False, slots=True)
class Variable:
    """One array of a program. Only a constant has a value."""

    shape: Shape
    dtype: np.dtype[Any]
    weak: bool = False  # a Python number, which takes on the dtype of what it meets
    value: Array = None
    name: str | None = None
    gradient_of: Variable | None = None

    @classmethod
    def like(cls, example: Array, name: str | None = None) -> Variable:
        is_number = type(example) in NUMBERS
        array = example if isinstance(example, (np.ndarray, np.generic)) else np.asarray(example)
        return cls(array.shape, array.dtype, is_number, None, name)

    @classmethod
    def constant(cls, value: Array) -> Variable:
        variable = cls.like(value)
        variable.value = value if variable.weak else np.array(value)
        return variable

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Instruction(NamedTuple):
    op: Op
    inputs: tuple[Variable, ...]
    settings: dict[str, Any]
    output: Variable


@dataclass(eq=False)
class Program:
    """Reads its arguments and its state, computes its results, and then updates the state.

    State is the Tensors that outlive a call: weights, an optimizer's averages, a random counter.
    """

    arguments: list[Variable] = field(default_factory=list)
    state: list[Variable] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
    results: list[Variable] = field(default_factory=list)
    updates: dict[Variable, Variable] = field(default_factory=dict)  # state → its next value
