"""How many cores and how much memory this process may use."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from loopc.ir.errors import HalideError

MAX_CORES = 1024  # native.ll has this many mark cells


def _cgroup_numbers(controller: str, *names: str, root: Path = Path("/")) -> Iterator[list[int]]:
    """The numbers in these files, for our control group and each above it that sets a limit."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:  # not Linux
        return
    for line in lines:
        _, controllers, group = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        for level in (Path(group), *Path(group).parents):
            place = root / "sys/fs/cgroup" / controllers / str(level).lstrip("/")
            try:
                numbers = [int(w) for name in names for w in (place / name).read_text().split()]
            except (OSError, ValueError):  # no such file, or "max"
                continue
            if numbers and min(numbers) > 0:
                yield numbers


@functools.cache
def cpu_quota(root: Path = Path("/")) -> int:
    """The cores' worth of time that a container allows."""
    limits = [
        *_cgroup_numbers("cpu", "cpu.max", root=root),
        *_cgroup_numbers("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us", root=root),
    ]
    return min([MAX_CORES, *(math.ceil(quota / period) for quota, period in limits)])


def default_cores() -> int:
    """The cores that this process may run on, within its container's quota."""
    if hasattr(os, "sched_getaffinity"):
        return min(len(os.sched_getaffinity(0)), cpu_quota())
    return os.cpu_count() or 1


def checked_cores(cores: int | None) -> int:
    if cores is None:
        return default_cores()
    if isinstance(cores, bool) or not hasattr(cores, "__index__") or not 1 <= cores <= MAX_CORES:
        raise HalideError(f"cores must be a whole number from 1 to {MAX_CORES}, not {cores!r}.")
    return int(cores)


@functools.cache
def memory_limit(root: Path = Path("/")) -> int:
    """The bytes of memory that the machine has, or that a container allows."""
    limits = [
        *_cgroup_numbers("memory", "memory.max", root=root),
        *_cgroup_numbers("memory", "memory.limit_in_bytes", root=root),
    ]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(numbers[0] for numbers in limits)])
