"""What a command costs, from the start of its process to the end."""

import math
import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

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


def measure(
    command: Sequence[object], memory_cap: float = math.inf, expected_status: int = 0, time_cap: float = math.inf
) -> Cost:
    """A command that goes over `memory_cap` gigabytes is killed. Past `time_cap` seconds, TimeoutError is raised."""
    os.sync()  # Or this command would pay for writing back the last one's files.
    with tempfile.TemporaryFile() as log:
        started, peak = time.monotonic(), 0
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss for one in [process, *process.children(recursive=True)]))
            if peak > memory_cap * 1e9:
                process.kill()
                raise SystemExit(f"{command} took more than {memory_cap:g} GB")
            if time.monotonic() - started > time_cap:
                process.kill()
                process.wait()
                raise TimeoutError
            time.sleep(0.1)
        wall, (_, status, usage) = time.monotonic() - started, ended
        log.seek(0)
        output = log.read().decode(errors="replace")[-3000:]
        status = os.waitstatus_to_exitcode(status)
        if status != expected_status:
            raise SystemExit(f"{command} ended with status {status}:\n{output}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, max(peak, usage.ru_maxrss * 1024) / 1e9, output)
