"""Writing a file whole or not at all: a picture, and also a saved model or its predictions."""

import os
import secrets
import stat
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


def writable(path: FilePath) -> Path:
    """The file that this path leads to, past any link, if it can be made or replaced."""
    given, target = Path(path), Path(path).resolve()
    problem = f"cannot write {os.fspath(path)!r}"
    if os.fspath(path).endswith(("/", os.sep)) or (given.exists() and not given.is_file()):
        raise ValueError(f"{problem}: it is a folder, a pipe or a device, not a file")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{problem}: there is no folder {target.parent}")
    for place in (target, target.parent):  # a swap alone would not respect a read-only file
        if place.exists() and not os.access(place, os.W_OK):
            raise PermissionError(f"{problem}: {place} is read-only")
    return target


def write_file(path: FilePath, contents: bytes) -> None:
    """Write beside the file and then swap, so that a failure leaves an older file as it was."""
    target = writable(path)
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    older = target.stat() if target.exists() else None
    # The draft of a private file is private from its first byte.
    mode = stat.S_IMODE(older.st_mode) if older else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave an empty file under the old name
        if older:
            draft.chmod(mode)  # the umask may have narrowed it
        draft.replace(target)
    except OSError as error:  # such as a full disk: the message is to name the file, not the draft
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
