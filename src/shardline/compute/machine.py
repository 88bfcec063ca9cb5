"""The cores and memory that this process may use. Libraries count the machine's, which a container may not have."""

import math
import os
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def cores(cgroup: Path = _CGROUP) -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = _limit(cgroup, "cpu.max") or _limit(cgroup, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    if not limit:
        return available
    quota, period = limit
    return min(available, math.ceil(quota / period))


def memory(cgroup: Path = _CGROUP) -> int:
    """In bytes."""
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit = _limit(cgroup, "memory.max") or _limit(cgroup, "memory/memory.limit_in_bytes")
    return min(physical, limit[0]) if limit else physical


def _limit(cgroup: Path, *names: str) -> list[int]:
    """The numbers in some files of a cgroup, or none if there is no limit. Version 2 says `max`, and version 1 -1."""
    numbers = []
    try:
        for name in names:
            numbers += [int(word) for word in (cgroup / name).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []
