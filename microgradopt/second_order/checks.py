"""What a solver refuses, and the words in which it does."""

import math
from collections.abc import Callable

import numpy as np

from ..engine.flat import read_flat
from ..engine.tracing.recording import RecordingError, active_recording
from .objective import Objective, Point

MEMORY_LIMIT = 2**32  # bytes, for a matrix and the working copies that go with it


class TooLargeError(MemoryError, ValueError):
    """A dense method was given more weights than its matrices have room for."""


class NotFiniteError(FloatingPointError, ValueError):
    """A NaN or an infinity where a solver has nowhere to back away to."""


def require_room(what: str, rows: int, columns: int, copies: int, limit: float) -> None:
    """Refuse a dense matrix that is too large, before any of it is made."""
    needed = 8 * rows * columns * copies
    if needed > limit:
        raise TooLargeError(
            f"{what} needs {needed / 2**30:,.1f} GiB for its {rows:,} × {columns:,} matrices, "
            f"above memory_limit ({limit / 2**30:,.1f} GiB). Use L-BFGS ('lbfgs') or Newton-CG "
            "('newton-cg'), which keep only vectors"
        )


def require_eager(what: str) -> None:
    if recording := active_recording():
        raise RecordingError(
            f"{what} branches on values, so it cannot run inside {recording.owner}: call it "
            "outside, or pass jit=True to fit or minimize"
        )


def start_of(f: Objective, point_at: Callable[[Objective, np.ndarray], Point]) -> Point:
    """The point where the parameters are now. Only here is a bad value an error."""
    x, f.best = read_flat(f.parameters), None
    if not np.isfinite(x).all():
        raise ValueError("the starting point holds a NaN or an infinity")
    with np.errstate(all="ignore"):
        point = point_at(f, x)
    if not point.is_finite:
        culprit = "gradient" if math.isfinite(point.loss) else "loss"
        raise NotFiniteError(
            f"the {culprit} is NaN or infinite at the starting point (the loss is "
            f"{point.loss}): start inside the function's domain"
        )
    return point


def divergence(step: int) -> FloatingPointError:
    return FloatingPointError(
        f"training diverged at step {step}, so the weights are those before it. "
        "The loss may have no lower bound; without a line search, try a lower lr"
    )
