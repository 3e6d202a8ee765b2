"""Writing a picture to a file."""

import os
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

FilePath: TypeAlias = str | os.PathLike[str]


def format_of(path: FilePath, known: Collection[str]) -> str:
    """The format that the file's ending asks for."""
    ending = Path(path).suffix.lower().removeprefix(".")
    if ending not in known:
        endings = ", ".join(f".{name}" for name in known)
        raise ValueError(
            f"cannot tell a format from {os.fspath(path)!r}: end it in one of {endings}"
        )
    return ending


def write_file(path: FilePath, contents: bytes) -> None:
    """Write beside the file and then swap, so that a failure leaves an older file as it was."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {target.name}: there is no folder {target.parent}")
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        draft.write_bytes(contents)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
