"""How many cores and how much memory this process may use."""

import functools
import math
import os
import resource
from collections.abc import Iterator
from pathlib import Path

from loopc.ir.hardware import MAX_CORES, checked_count
from loopc.ir.target import Target
from loopc.ir.text import size_text

_ROOT = Path("/")


def _cgroup_numbers(controller: str, *names: str, root: Path = _ROOT) -> Iterator[list[int]]:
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
            folder = root / "sys/fs/cgroup" / controllers / str(level).lstrip("/")
            try:
                numbers = [int(w) for name in names for w in (folder / name).read_text().split()]
            except (OSError, ValueError):  # no such file, or "max"
                continue
            if numbers and min(numbers) > 0:
                yield numbers


@functools.cache
def cpu_quota(root: Path = _ROOT) -> int:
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


def checked_cores(cores: int | None, target: Target) -> int:
    return (target.cores or default_cores()) if cores is None else checked_count(cores)


@functools.cache
def _fixed_limits(root: Path) -> dict[str, int]:
    found = {"this machine has": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")}
    groups = [
        *_cgroup_numbers("memory", "memory.max", root=root),
        *_cgroup_numbers("memory", "memory.limit_in_bytes", root=root),
    ]
    return found | ({"this container allows": min(groups)[0]} if groups else {})


def _tightest_limit(root: Path) -> tuple[int, str]:
    limits = [(size, cause) for cause, size in _fixed_limits(root).items()]
    for flag, kind in (("-v", resource.RLIMIT_AS), ("-d", resource.RLIMIT_DATA)):
        if (size := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append((size, f"`ulimit {flag}` allows this process"))
    return min(limits)


def memory_limit(root: Path = _ROOT) -> int:
    """The bytes of memory that the machine has, or that a container or `ulimit` allows."""
    return _tightest_limit(root)[0]


def memory_limit_text(root: Path = _ROOT) -> str:
    """A clause for a refusal, such as "this container allows 2 GiB"."""
    size, cause = _tightest_limit(root)
    return f"{cause} {size_text(size)}"
