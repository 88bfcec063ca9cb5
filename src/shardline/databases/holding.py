"""The sessions that stay open in the process that listed a source's partitions, until those have been read."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from shardline.databases.drivers import connect
from shardline.databases.session import Session
from shardline.databases.statements import Snapshot
from shardline.spec.source import SourceSettings


class Held:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.turn = threading.Lock()
        self._idle: list[Session] = []
        self._open = True
        self._lock = threading.Lock()

    @contextmanager
    def joined(self, join: Callable[[], Session]) -> Iterator[Session]:
        """A session in the held one's snapshot. All of those see the same rows, so one serves many partitions."""
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        session = idle or join()
        try:
            yield session
        except BaseException:
            session.close()
            raise
        with self._lock:
            if self._open:
                self._idle.append(session)
                return
        session.close()

    def close(self) -> None:
        with self._lock:
            idle = self._idle
            self._idle = []
            self._open = False
        for session in (*idle, self.session):
            session.close()


_HELD: dict[str, Held] = {}


@dataclass(frozen=True)
class Sessions:
    """The way to one database. It travels to workers, which find no held session in any other process."""

    url: str
    settings: SourceSettings
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def held(self) -> Held | None:
        return _HELD.get(self.name)

    def hold(self) -> Session:
        held = Held(connect(self.url, self.settings))
        _HELD[self.name] = held
        return held.session

    def join(self, snapshot: Snapshot | None = None) -> AbstractContextManager[Session]:
        """A session for one task, which sees the snapshot."""
        join = partial(connect, self.url, self.settings, snapshot)
        held = self.held
        if held and snapshot and snapshot.name:
            return held.joined(join)
        return join()

    def release(self) -> None:
        held = _HELD.pop(self.name, None)
        if held:
            held.close()
