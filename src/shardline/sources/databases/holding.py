"""The sessions that stay open in the process that listed a source's partitions, until those have been read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shardline.sources.databases.session import Session


class Held:
    def __init__(self, session: Session) -> None:
        self.session, self.turn = session, threading.Lock()
        self._idle: list[Session] = []
        self._open, self._lock = True, threading.Lock()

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
            idle, self._idle, self._open = self._idle, [], False
        for session in (*idle, self.session):
            session.close()


HELD: dict[str, Held] = {}
"""By a name that travels to workers, which find nothing under it in any other process."""


def release(holder: str) -> None:
    if held := HELD.pop(holder, None):
        held.close()
