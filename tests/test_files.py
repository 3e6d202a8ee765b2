"""An output file is replaced whole or not at all, and nothing but a file is replaced."""

import errno
import os
import stat

import pytest

import microgradopt as mg
from microgradopt.files import write_file

pytestmark = pytest.mark.skipif(os.name != "posix", reason="permissions and pipes are POSIX's")


@pytest.fixture
def older(tmp_path):
    path = tmp_path / "model.npz"
    path.write_bytes(b"old")
    return path


@pytest.mark.parametrize("mode", [0o600, 0o666])
def test_the_draft_is_on_disk_before_the_swap_and_never_more_open(older, monkeypatch, mode):
    older.chmod(mode)
    seen = []
    monkeypatch.setattr(os, "fsync", lambda fd: seen.append((os.fstat(fd), older.read_bytes())))
    write_file(older, b"newer")
    ((draft, meanwhile),) = seen
    assert (draft.st_size, meanwhile, stat.S_IMODE(draft.st_mode) & ~mode) == (5, b"old", 0)
    assert (older.read_bytes(), stat.S_IMODE(older.stat().st_mode)) == (b"newer", mode)


def test_a_full_disk_names_the_file_and_loses_nothing(older, monkeypatch):
    def full(fd):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model\.npz"):
        write_file(older, b"newer")
    assert [path.read_bytes() for path in older.parent.iterdir()] == [b"old"]


def test_only_a_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "pipe", tmp_path, f"{tmp_path}/models/"):
        with pytest.raises(ValueError, match="not a file"):
            mg.save(mg.nn.Linear(1, 1), path)
    assert [path.is_fifo() for path in tmp_path.iterdir()] == [True]


def test_a_read_only_file_is_kept(older, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != older)  # root may write anything
    with pytest.raises(PermissionError, match="read-only"):
        write_file(older, b"newer")
    assert older.read_bytes() == b"old"


def test_a_link_stays_a_link(older):
    link = older.with_name("latest.npz")
    link.symlink_to(older)
    write_file(link, b"newer")
    assert link.is_symlink() and older.read_bytes() == b"newer"
