"""Checks on settings. Each returns a Python number, which never turns float32 into float64."""

import math
import numbers
from collections.abc import Callable
from typing import Any

from ..engine.bookkeeping import forbid, number
from ..engine.tensor import Tensor


def _number(name: str, value: Any, is_allowed: Callable[[float], bool], allowed: str) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not is_allowed(float(value)):
        raise ValueError(f"{name} must be {allowed}, not {value}")
    return float(value)


def non_negative(name: str, value: Any) -> float:
    return _number(name, value, lambda x: 0 <= x < math.inf, "a finite number, 0 or more")


def learning_rate(value: Any) -> Any:
    """A Tensor is checked by ops, since it may stand for the rates of many later steps."""
    if not isinstance(value, Tensor):
        return non_negative("lr", value)
    rate = value.data.astype(float)
    message = "lr must be a finite number, 0 or more"
    forbid(~((rate >= 0) & (rate < math.inf)), error=ValueError, message=message)
    return number(rate)


def positive(name: str, value: Any) -> float:
    return _number(name, value, lambda x: 0 < x < math.inf, "a finite number above 0")


def fraction(name: str, value: Any) -> float:
    return _number(name, value, lambda x: 0 <= x < 1, "at least 0 and below 1")


def whole(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)
