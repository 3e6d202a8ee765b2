"""How many cores this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

# The variables that limit NumPy's threads. The first that is set limits ours.
LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
works_alone = ContextVar("works_alone", default=False)


def usable_cores() -> int:
    """The least of what the scheduler, a container's quota and the environment allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    settings = (os.environ.get(name, "").split(",")[0].strip() for name in LIMITS)
    limits = [int(text) for text in settings if text.isdecimal() and int(text) > 0]
    return min([cores or 1, *limits[:1], *quotas()])


def quotas(root: Path = Path("/")) -> Iterator[int]:
    """The CPU quota, in cores, of each Linux control group that holds this process."""
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(path.lstrip("/"))
        for folder in (mount / controllers / name for name in (group, *group.parents)):
            with suppress(OSError, ValueError):  # no such file, or the quota is "max"
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                if quota > 0:
                    yield max(1, math.floor(quota / period))


@contextmanager
def one_core() -> Iterator[None]:
    """Native calls from this thread use no helper threads, as when others run beside it."""
    token = works_alone.set(True)
    try:
        yield
    finally:
        works_alone.reset(token)
