"""The user's data, as blocks of finite numbers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..engine.boundary import plain, value_of
from ..nn.columns import names_of

T = TypeVar("T")


def checked(name: str, data: Any, dtype: DTypeLike) -> np.ndarray:
    """The data as one array. Floats take this dtype, and integers stay integers."""
    try:
        array = plain(value_of(data))
    except TypeError as error:
        raise ValueError(f"{name} cannot be used, since {error}") from None
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"{name} has no rows: as a dense array, its shape is {array.shape}")
    if array.dtype.kind in "biu":
        return np.ascontiguousarray(array, np.int64)
    if array.dtype.kind != "f":
        wrong = next((k for k, cell in enumerate(array.flat) if not _is_number(cell)), None)
        if wrong is not None or array.dtype.kind != "O":
            raise ValueError(
                f"{name} must hold real numbers, but has {str(array.flat[wrong or 0])!r} in "
                f"{_place(data, array, wrong or 0)}: drop or convert it. Categories become inputs "
                "by pandas.get_dummies, and labels by np.unique(y, return_inverse=True)"
            )
    with np.errstate(over="ignore"):
        array = np.ascontiguousarray(array, dtype)
    if not (finite := np.isfinite(array)).all():
        place = _place(data, array, int(finite.argmin()))
        raise ValueError(
            f"{name} has a NaN or an infinity (as {array.dtype}) in {place}: fill or drop it"
        )
    return array


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    """One weight a row, from 0 to 1."""
    weights = checked("sample_weight", sample_weight, np.float64)
    if weights.shape not in ((rows,), (rows, 1)) or weights.min() < 0 or not weights.any():
        raise ValueError(
            f"sample_weight needs a number for each of {rows} rows, none negative and not all "
            f"zero, but has shape {weights.shape} and runs from {weights.min()} to {weights.max()}"
        )
    return np.asarray(weights.ravel() / weights.max())


def on_few_rows(run: Callable[[int], T], few: int, every: int) -> T:
    """run(n), for a small n. But a user's loss may work on nothing but the whole data set."""
    with suppress(ValueError, IndexError, ArithmeticError):
        return run(few)
    return run(every)


def _is_number(cell: Any) -> bool:
    try:
        return cell is None or float(str(cell) if np.iscomplexobj(cell) else cell) is not None
    except (TypeError, ValueError):
        return False


def _place(data: Any, array: np.ndarray, position: int) -> str:
    row, column = divmod(position, array[:1].size)
    names = names_of(data) or range(array[:1].size)
    return f"row {row}, column {names[column]!r}" if array.ndim == 2 else f"row {row}"
