"""What a command costs, from the start of its process to the end."""

import compileall
import math
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Cost:
    cpu: float
    """User and system seconds, of all its processes."""
    wall: float
    memory: float
    """Peak resident gigabytes, of all its processes together."""
    output: str = ""
    """The end of what it printed."""


class ProcessTree:
    """A process and all its descendants, looked at from time to time. One that loses its parent is still followed."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self._running = {root}
        self._cpu_seconds: dict[psutil.Process, float] = {}
        self._shared_at_start = psutil.virtual_memory().shared
        self.peak_bytes = 0

    @property
    def cpu(self) -> float:
        """The seconds that each process had used when it was last seen, added up."""
        return sum(self._cpu_seconds.values())

    def sample(self) -> None:
        with suppress(psutil.Error):
            self._running.update(self._root.children(recursive=True))
        self._running = {process for process in self._running if process.is_running()}
        resident = 0
        shared = []
        for process in self._running:
            with suppress(psutil.Error, OSError):
                times = process.cpu_times()
                self._cpu_seconds[process] = times.user + times.system
                shared.append(_shared_bytes(process))
                resident += process.memory_info().rss - shared[-1]
        self.peak_bytes = max(self.peak_bytes, resident + self._counted_once(shared))

    def kill(self) -> None:
        for process in self._running:
            with suppress(psutil.Error):
                process.kill()
        self._root.wait()

    def _counted_once(self, shared: Sequence[int]) -> int:
        """Processes may map the same shared memory, as Ray's do. Together they hold no more than the machine gained."""
        gained = psutil.virtual_memory().shared - self._shared_at_start
        return max([min(sum(shared), gained), *shared])


def _shared_bytes(process: psutil.Process) -> int:
    """The part of its resident memory that is shared memory, which psutil does not tell from mapped files."""
    for line in Path(f"/proc/{process.pid}/status").read_bytes().splitlines():
        if line.startswith(b"RssShmem:"):
            return int(line.split()[1]) * 1024
    return 0


@cache
def _compile_our_bytecode() -> None:
    """An installed package has its bytecode, as the peers have. A checkout may not."""
    compileall.compile_dir(Path(__file__).parents[1] / "src", quiet=1)


def measure(
    command: Sequence[object], memory_cap: float = math.inf, expected_status: int = 0, time_cap: float = math.inf
) -> Cost:
    """A command that goes over `memory_cap` gigabytes is killed. Past `time_cap` seconds, TimeoutError is raised."""
    _compile_our_bytecode()
    os.sync()  # Or this command would pay for writing back the last one's files.
    with tempfile.TemporaryFile() as log:
        started = time.monotonic()
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        tree = ProcessTree(process)
        while True:
            tree.sample()
            ended, status, usage = os.wait4(process.pid, os.WNOHANG)
            if ended:
                break
            if tree.peak_bytes > memory_cap * 1e9:
                tree.kill()
                raise SystemExit(f"{command} took more than {memory_cap:g} GB")
            if time.monotonic() - started > time_cap:
                tree.kill()
                raise TimeoutError
            time.sleep(0.1)
        wall = time.monotonic() - started
        log.seek(0)
        output = log.read().decode(errors="replace")[-3000:]
    status = os.waitstatus_to_exitcode(status)
    if status != expected_status:
        raise SystemExit(f"{command} ended with status {status}:\n{output}")
    # `wait4` is exact, but misses each process that its parent did not wait for. Samples miss only the last moments.
    cpu = max(usage.ru_utime + usage.ru_stime, tree.cpu)
    # A child starts with this process's peak as its own, so `ru_maxrss` tells of the child only if it is higher.
    is_own_peak = usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_bytes = max(tree.peak_bytes, usage.ru_maxrss * 1024 if is_own_peak else 0)
    return Cost(cpu, wall, peak_bytes / 1e9, output)
