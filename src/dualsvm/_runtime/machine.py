"""How many cores and how much memory this process may use."""

import ctypes
import math
import multiprocessing
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import joblib
import psutil

_CACHE_SHARE = 0.25
_WORKERS_SHARE = 0.5  # for the caches of all of joblib's worker processes together
_MOST_SHARE = 0.5  # of what an address-space limit leaves, whatever was asked for
_LEAST_LEFT = 1 << 24  # bytes
# By cgroup version: the controllers in /proc/self/cgroup, the mount point, and the limits.
_CGROUPS = (
    ("", "sys/fs/cgroup", ("memory.max", "memory.high")),
    ("memory", "sys/fs/cgroup/memory", ("memory.limit_in_bytes",)),
)


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`. Negative values count back from all cores, as in joblib."""
    if n_jobs is not None and n_jobs > 0:
        return int(n_jobs)
    cores = _usable_cores()
    # joblib sets this in its workers, which is what keeps a grid search from oversubscribing.
    allowed = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if allowed.isdecimal() and int(allowed) > 0:
        cores = min(cores, int(allowed))
    return cores if n_jobs is None else max(1, cores + 1 + int(n_jobs))


def cache_bytes(cache_size: float | str) -> int:
    """Resolve `cache_size`, which is in MB or "auto"."""
    if isinstance(cache_size, str):
        return int(_automatic_share() * min(total_memory(), address_space_left()))
    return int(min(float(cache_size) * 2**20, total_memory(), _MOST_SHARE * address_space_left()))


def _automatic_share() -> float:
    """Workers start together, so none can tell from the free memory how much the others take."""
    if multiprocessing.parent_process() is None:
        return _CACHE_SHARE
    share_of_cores = thread_count(None) / _usable_cores()
    return min(_CACHE_SHARE, _WORKERS_SHARE * share_of_cores)


def _usable_cores() -> int:
    return _cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@cache
def _cores(_affinity: int) -> int:
    """Reading the cgroup's quota takes longer than a tiny fit, so do it once per affinity."""
    return int(joblib.cpu_count())


@cache
def total_memory() -> int:
    return int(min(psutil.virtual_memory().total, cgroup_limit(Path("/"))))


def cgroup_limit(root: Path) -> float:
    """The least of this process's group and those above it. Slurm limits the job, not the task."""
    own: dict[str, str] = {}
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            own |= dict.fromkeys(controllers.split(","), group)
    least = math.inf
    for controller, mount, names in _CGROUPS:
        group_path = Path(own.get(controller, "").lstrip("/"))
        for level in (group_path, *group_path.parents):  # a container sees its own at the top
            for name in names:
                with suppress(OSError, ValueError):  # absent, or "max"
                    least = min(least, int((root / mount / level / name).read_text()))
    return least


def address_space_left() -> float:
    """On Windows, and under `ulimit -v` or `-d`, pages count even if they are never touched."""
    if sys.platform == "win32":
        status = _MemoryStatus(length=ctypes.sizeof(_MemoryStatus))
        if not ctypes.windll.kernel32.GlobalMemoryStatusEx(ctypes.byref(status)):
            raise ctypes.WinError()
        return max(status.commit_left, _LEAST_LEFT)
    import resource  # Windows has no such module.

    left = math.inf
    for kind, used in ((resource.RLIMIT_AS, "vms"), (resource.RLIMIT_DATA, "data")):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            left = min(left, limit - getattr(psutil.Process().memory_info(), used, 0))
    return max(left, _LEAST_LEFT)


class _MemoryStatus(ctypes.Structure):
    """Windows' MEMORYSTATUSEX. psutil does not report how much more memory may be committed."""

    _fields_ = (
        ("length", ctypes.c_uint32),
        ("load", ctypes.c_uint32),
        ("physical", ctypes.c_uint64),
        ("physical_left", ctypes.c_uint64),
        ("commit_limit", ctypes.c_uint64),
        ("commit_left", ctypes.c_uint64),
        ("virtual", ctypes.c_uint64),
        ("virtual_left", ctypes.c_uint64),
        ("reserved", ctypes.c_uint64),
    )
