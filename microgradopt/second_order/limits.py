"""Refusing a dense matrix that is too large, before any of it is made."""

MEMORY_LIMIT = 2**32  # bytes, for a matrix and the working copies that go with it


class TooLargeError(MemoryError, ValueError):
    """A dense method was given more weights than its matrices have room for."""


def require_room(what: str, rows: int, columns: int, copies: int, limit: float) -> None:
    needed = 8 * rows * columns * copies
    if needed > limit:
        raise TooLargeError(
            f"{what} needs {needed / 2**30:,.1f} GiB for its {rows:,} × {columns:,} matrices, "
            f"above memory_limit ({limit / 2**30:,.1f} GiB). Use L-BFGS ('lbfgs') or Newton-CG "
            "('newton-cg'), which keep only vectors"
        )
