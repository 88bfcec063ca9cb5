"""Choosing a version from a Delta table's log, and fetching the log files that make it up.

deltalake has a store client of its own, with other credentials, endpoints and errors than fsspec's. So it is given a
local copy of those files, and never reaches a store.
"""

import bisect
import json
import re
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

import pyarrow.parquet as pq

from shardline.errors import SettingError
from shardline.lakehouse.markers import TableSignature
from shardline.lakehouse.versions import VERSION_KEY, as_number, as_time, from_milliseconds, iso
from shardline.store import files

LOG = "_delta_log"
MARKER = TableSignature("Delta Lake table", LOG, re.compile(r"\d+\..*(json|parquet)"), format="delta")

_SIDECARS = "_sidecars"
_FIRST_ACTION_BYTES = 2**16
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10})|(\.[0-9a-f-]{36}))?\.(?:parquet|json)")


class DeltaLog:
    def __init__(self, table: str) -> None:
        self._table = table
        self._folder = files.join(table, LOG)
        self._listed = files.listing(self._folder)
        self._commits = {int(name.removesuffix(".json")): name for name in self._listed if _COMMIT.fullmatch(name)}
        self._checkpoints = _whole_checkpoints(sorted(self._listed))
        if not self._commits:
            raise SettingError(("source", "uri"), f"there is no Delta Lake table at {table}: it has no commit in {LOG}")

    def resolve(self, version: str | None) -> int:
        """The number of the version that `source.version` names."""
        latest = max(self._commits)
        if version is None:
            return latest
        number = as_number(version)
        if number is not None:
            if not 0 <= number <= latest:
                raise SettingError(VERSION_KEY, f"{self._table} has no version {number}; {self._choices()}")
            return number
        time = as_time(version)
        if time is None:
            problem = f"a Delta Lake table takes a number, or a time like 2026-01-31T08:00:00Z, not {version!r}"
            raise SettingError(VERSION_KEY, problem)
        return self._as_of(time)

    def committed(self, number: int) -> datetime | None:
        """When a version was made, if its commit is still in the log."""
        return self._commit_time(number) if number in self._commits else None

    def copy(self, number: int, table: Path) -> None:
        """Make a table in a local folder whose log has just what the version needs."""
        start = max((version for version in self._checkpoints if version <= number), default=-1)
        later = range(start + 1, number + 1)
        if not all(version in self._commits for version in later):
            problem = f"version {number} of {self._table} is no longer in its log"
            raise SettingError(VERSION_KEY, f"{problem}; {self._choices()}")
        checkpoint = self._checkpoints.get(start, [])
        commits = [self._commits[version] for version in (start, *later) if version in self._commits]
        self._fetch([*checkpoint, *commits], table)
        if any(name.startswith(_SIDECARS) for name in self._listed):
            sidecars = [sidecar for name in checkpoint for sidecar in _sidecars(table / LOG / name)]
            self._fetch(sidecars, table)

    def _fetch(self, names: list[str], table: Path) -> None:
        def fetch(name: str) -> None:
            files.copy(files.join(self._folder, name), str(table / LOG / name))

        files.concurrently(fetch, names)

    def _choices(self) -> str:
        """The end of a message about a version that cannot be read."""
        oldest = 0 if 0 in self._commits else min(self._checkpoints, default=None)
        if oldest is None:
            return "restore its first commits, since it has no checkpoint"
        return f"choose from {oldest} to {max(self._commits)}"

    def _as_of(self, time: datetime) -> int:
        numbers = sorted(self._commits)
        earlier = bisect.bisect_right(numbers, time, key=self._commit_time)
        if not earlier:
            oldest = iso(self._commit_time(numbers[0]))
            problem = f"the log of {self._table} starts at {oldest}, after {iso(time)}"
            raise SettingError(VERSION_KEY, f"{problem}; give a later time")
        return numbers[earlier - 1]

    def _commit_time(self, number: int) -> datetime:
        """By the protocol, the time in the commit if it has one, and else that of its file, in whole milliseconds."""
        name = self._commits[number]
        start_of_commit = files.read(files.join(self._folder, name), 0, _FIRST_ACTION_BYTES)
        first_action, _, _ = start_of_commit.partition(b"\n")
        # The action may be longer than what was read, so it is not parsed.
        recorded = re.search(rb'"inCommitTimestamp"\s*:\s*(\d+)', first_action)
        if recorded:
            return from_milliseconds(int(recorded[1]))
        modified = self._listed[name].modified
        return modified.replace(microsecond=modified.microsecond // 1000 * 1000)


def _whole_checkpoints(names: list[str]) -> dict[int, list[str]]:
    """By version, the files of one checkpoint. A writer may have died before it wrote all parts of one."""
    attempts = defaultdict(list)
    for name in names:
        match = _CHECKPOINT.fullmatch(name)
        if match:
            version, part_count, unique_id = match.groups()
            attempts[int(version), int(part_count or 1), unique_id].append(name)

    checkpoints = {}
    for (number, expected_parts, _), parts in attempts.items():
        if len(parts) == expected_parts:
            checkpoints[number] = parts
    return checkpoints


def _sidecars(checkpoint: Path) -> list[str]:
    """The files in which a checkpoint of the second kind keeps its list of data files."""
    if checkpoint.suffix == ".json":
        actions = [json.loads(line) for line in checkpoint.read_bytes().splitlines() if line.strip()]
    else:
        actions = pq.ParquetFile(checkpoint).read(["sidecar"]).drop_null().to_pylist()
    paths = [action["sidecar"]["path"] for action in actions if action.get("sidecar")]
    return [f"{_SIDECARS}/{unquote(path).rpartition('/')[2]}" for path in paths]
