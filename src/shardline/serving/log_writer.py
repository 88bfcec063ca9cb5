"""Writing the request log, whose layout `store.request_log` describes."""

import gzip
import threading
import uuid
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import msgspec

from shardline.errors import ShardlineError
from shardline.serving.metrics import Metrics
from shardline.serving.settings import LogSettings
from shardline.serving.trouble import Trouble, cause
from shardline.store import failures, files, request_log
from shardline.wording import counted

# A file is closed when it takes this share of the buffer, so that the rest can fill while it is written.
_SHARE_OF_BUFFER_IN_FILE = 0.25
_COMPRESSION_LEVEL = 3
_SECONDS_FOR_LAST_FILES = 20
_encoder = msgspec.json.Encoder()


@dataclass(frozen=True)
class Entry:
    """The lines of one request."""

    time: datetime
    rows: int
    lines: bytes

    @classmethod
    def of(
        cls, request_id: str, version: str, rows: Iterable[Mapping[str, Any]], predictions: Sequence[Mapping[str, Any]]
    ) -> "Entry":
        time = datetime.now(UTC)
        shared = {
            request_log.TIME: time.isoformat(timespec="microseconds"),
            request_log.REQUEST: request_id,
            request_log.VERSION: version,
        }
        records = [
            {**row, **shared, request_log.ROW: index, request_log.PREDICTION: predictions[index]}
            for index, row in enumerate(rows)
        ]
        return cls(time, len(records), _encoder.encode_lines(records))


@dataclass
class _File:
    """A file that is not stored yet. It keeps its name, so writing it again after a failure repeats no row."""

    opened: datetime
    name: str = field(default_factory=lambda: uuid.uuid4().hex)
    lines: bytearray = field(default_factory=bytearray)
    rows: int = 0

    @property
    def path(self) -> str:
        return f"{request_log.DAY}={self.opened:%Y-%m-%d}/{self.opened:%H%M%S}-{self.name}.jsonl.gz"


class LogWriter:
    """Gathers entries in a bounded buffer, from which a thread of its own writes whole files."""

    def __init__(self, settings: LogSettings, metrics: Metrics) -> None:
        with failures.blaming_root(settings.uri, ("--log",)):
            request_log.begin(settings.uri)
        self._settings = settings
        self._metrics = metrics
        self._lock = threading.Lock()
        self._open: _File | None = None
        self._closed: deque[_File] = deque()
        self._buffered_bytes = 0
        self._dropped_rows = 0
        self._due = threading.Event()
        self._stopping = False
        self._failing = Trouble()
        self._overflowing = Trouble()
        self._thread = threading.Thread(target=self._keep_writing, name="request log", daemon=True)
        self._thread.start()

    def add(self, entry: Entry) -> None:
        """Never waits for the store. An entry for which there is no room is counted and dropped."""
        with self._lock:
            if self._buffered_bytes + len(entry.lines) > self._settings.buffer_bytes:
                self._drop(entry)
                return
            if self._open and self._open.opened.date() != entry.time.date():
                self._close_file()
            if self._open is None:
                self._open = _File(entry.time)
            self._open.lines += entry.lines
            self._open.rows += entry.rows
            self._buffered_bytes += len(entry.lines)
            if len(self._open.lines) >= self._settings.buffer_bytes * _SHARE_OF_BUFFER_IN_FILE:
                self._close_file()
                self._due.set()

    def close(self) -> None:
        """Write what is left, and raise if the store does not take it."""
        with self._lock:
            self._close_file()
        self._stopping = True
        self._due.set()
        self._thread.join(_SECONDS_FOR_LAST_FILES)
        with self._lock:
            lost = sum(file.rows for file in self._closed) + self._dropped_rows
        if lost:
            raise ShardlineError(f"{counted(lost, 'row')} could not be written to the log at {self._settings.uri}")

    def _drop(self, entry: Entry) -> None:
        self._dropped_rows += entry.rows
        self._metrics.dropped_log_rows.inc(entry.rows)
        self._overflowing.warn("the log's buffer is full", "rows are answered but not logged; see --log-buffer")

    def _close_file(self) -> None:
        if self._open:
            self._closed.append(self._open)
            self._open = None

    def _keep_writing(self) -> None:
        is_last_round = False
        while not is_last_round:
            if not self._stopping:
                self._due.wait(self._settings.seconds_between_files)
            self._due.clear()
            is_last_round = self._stopping
            with self._lock:
                self._close_file()
            try:
                while self._closed:
                    self._write_oldest()
            except Exception as error:  # Whatever a store's client raises, the rows wait for the next round.
                self._metrics.log_failures.inc()
                self._failing.warn("the log cannot be written, so its rows wait in memory", cause(error))

    def _write_oldest(self) -> None:
        file = self._closed[0]
        files.write(files.join(self._settings.uri, file.path), gzip.compress(file.lines, _COMPRESSION_LEVEL))
        self._metrics.logged_rows.inc(file.rows)
        self._failing.over("the log is being written again")
        with self._lock:
            self._closed.popleft()
            self._buffered_bytes -= len(file.lines)
            self._overflowing.over(f"the log's buffer has room again; {counted(self._dropped_rows, 'row')} did not fit")
            self._dropped_rows = 0
