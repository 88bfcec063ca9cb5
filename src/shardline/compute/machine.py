"""The cores and memory that this process may use. Libraries count the machine's, which a container may not have."""

import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")


def cores(cgroup: Path = _CGROUP) -> int:
    found = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quota = _limit(cgroup, "cpu.max") or _limit(cgroup, "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min(found, math.ceil(quota[0] / quota[1])) if quota else found


def memory(cgroup: Path = _CGROUP) -> int:
    limit = _limit(cgroup, "memory.max") or _limit(cgroup, "memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limit])


def _limit(cgroup: Path, *names: str) -> list[int]:
    """The numbers in some files of cgroup v2 or v1. No limit is `max` in the one, and -1 in the other."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (cgroup / name).read_text().split()]
        return numbers if min(numbers) > 0 else []
    return []
