"""The sessions that stay open in the process that listed a source's partitions, until those have been read."""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from shardline.databases.reading.session import Session
from shardline.databases.sql.statements import Snapshot
from shardline.spec.source import SourceSettings


class HeldSession:
    """The session that holds a snapshot, and a pool of those that have joined it."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.turn = threading.Lock()
        """Taken by a task that reads through `session` itself."""
        self._idle: list[Session] = []
        self._is_open = True
        self._pool_lock = threading.Lock()

    @contextmanager
    def pooled(self, connect: Callable[[], Session]) -> Iterator[Session]:
        """A session in the snapshot. All of those see the same rows, so one serves many partitions."""
        with self._pool_lock:
            idle = self._idle.pop() if self._idle else None
        session = idle or connect()
        try:
            yield session
        except BaseException:
            session.close()
            raise
        with self._pool_lock:
            if self._is_open:
                self._idle.append(session)
                return
        session.close()

    def close(self) -> None:
        with self._pool_lock:
            idle = self._idle
            self._idle = []
            self._is_open = False
        for session in (*idle, self.session):
            session.close()


_HELD: dict[str, HeldSession] = {}


@dataclass(frozen=True)
class Sessions:
    """Opens the sessions of one source. It travels to workers, which find no held session in any other process."""

    url: str
    settings: SourceSettings
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def held(self) -> HeldSession | None:
        return _HELD.get(self.id)

    def hold(self) -> Session:
        """Open the session that stays open until `release`."""
        held = HeldSession(Session(self.url, self.settings))
        _HELD[self.id] = held
        return held.session

    def join(self, snapshot: Snapshot | None = None) -> AbstractContextManager[Session]:
        """A session for one task, which sees the snapshot."""
        connect = partial(Session, self.url, self.settings, snapshot)
        held = self.held
        if held and snapshot and snapshot.name:
            return held.pooled(connect)
        return connect()

    def release(self) -> None:
        held = _HELD.pop(self.id, None)
        if held:
            held.close()
