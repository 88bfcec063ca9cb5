"""How much more memory this process can take, under each of the limits that hold for it."""

import resource
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from shardline.compute import machine

_PROC = Path("/proc")
_CGROUP = Path("/sys/fs/cgroup")
# Address space that is reserved and never touched: libraries' mappings, and each thread's stack and heap.
_UNTOUCHED_BYTES = 200_000_000
_UNTOUCHED_BYTES_PER_CORE = 100_000_000
_UNTOUCHED_DATA_BYTES_PER_CORE = 40_000_000


@dataclass(frozen=True)
class Room:
    bytes: int
    limit: str
    """What sets it, in words that follow "the room", such as "on this machine"."""
    remedy: str
    """How to get more."""


@dataclass(frozen=True)
class _CgroupFiles:
    """Their names in one version of cgroups."""

    controller: str
    limit: str
    usage: str
    cache_keys: tuple[str, ...]
    """The entries of memory.stat that count cached files, which the kernel drops before it kills."""


_CGROUP_VERSIONS = (
    _CgroupFiles("", "memory.max", "memory.current", ("active_file", "inactive_file")),
    _CgroupFiles(
        "memory", "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
    ),
)


def least_room(proc: Path = _PROC, cgroup: Path = _CGROUP) -> Room:
    """Memory in use, by this process or another, is no room. Without /proc, it is all of the machine's memory."""
    available = _amounts(proc / "meminfo").get("MemAvailable", machine.memory(cgroup))
    rooms = [
        Room(available, "on this machine", "free some memory, or use a larger machine"),
        *_cgroup_rooms(proc, cgroup),
        *_process_rooms(proc),
    ]
    return min(rooms, key=lambda room: room.bytes)


def _cgroup_rooms(proc: Path, cgroup: Path) -> Iterator[Room]:
    remedy = "give the container more memory, which for a pod is `resources.steps.train.memory`"
    for version in _CGROUP_VERSIONS:
        for folder in _own_cgroups(proc, cgroup, version.controller):
            limit = _read(folder / version.limit).strip()
            if not limit.isdigit():
                continue
            statistics = _amounts(folder / "memory.stat")
            cached = sum(statistics.get(key, 0) for key in version.cache_keys)
            used = max(0, int(_read(folder / version.usage) or 0) - cached)
            yield Room(max(0, int(limit) - used), "under the container's limit", remedy)


def _own_cgroups(proc: Path, cgroup: Path, controller: str) -> list[Path]:
    """The process's own and all above it. A container sees its own as the top, and Slurm and systemd use lower ones."""
    own = Path()
    for line in _read(proc / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
    return [cgroup / controller / folder for folder in (own, *own.parents)]


def _process_rooms(proc: Path) -> Iterator[Room]:
    status = _amounts(proc / "self/status")
    cores = machine.cores()
    limits = [
        (resource.RLIMIT_AS, "-v", status.get("VmSize", 0) + _UNTOUCHED_BYTES + _UNTOUCHED_BYTES_PER_CORE * cores),
        (resource.RLIMIT_DATA, "-d", status.get("VmData", 0) + _UNTOUCHED_DATA_BYTES_PER_CORE * cores),
    ]
    for kind, flag, taken in limits:
        limit, _ = resource.getrlimit(kind)
        if limit != resource.RLIM_INFINITY:
            yield Room(max(0, limit - taken), f"under `ulimit {flag}`", f"raise `ulimit {flag}`")


def _amounts(path: Path) -> dict[str, int]:
    """The lines like `MemAvailable: 12 kB` or `active_file 12288` of a file, in bytes by name."""
    amounts = {}
    for line in _read(path).splitlines():
        words = line.split()
        if len(words) > 1 and words[1].isdigit():
            unit = 1024 if words[-1] == "kB" else 1
            amounts[words[0].removesuffix(":")] = int(words[1]) * unit
    return amounts


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
