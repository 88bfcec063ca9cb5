"""How running code tells whoever is watching. Nobody watches by default."""

from collections.abc import Iterator
from contextlib import contextmanager


class Watcher:
    """Receives what a run reports. `update` may be called from any thread."""

    def step_started(self, step: str) -> None:
        pass

    def update(self, activity: str, done: int, total: int) -> None:
        pass

    def notice(self, text: str) -> None:
        pass

    def warning(self, text: str) -> None:
        """A sign that a result may be wrong. By default it is shown as a notice."""
        self.notice(text)

    def step_finished(self, step: str, summary: str, cached: bool, seconds: float) -> None:
        pass


class Labelled(Watcher):
    """Passes reports on to the present watcher, and says which part of the step they come from."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._outer = watcher()

    def update(self, activity: str, done: int, total: int) -> None:
        self._outer.update(f"{self._label}: {activity}", done, total)

    def notice(self, text: str) -> None:
        self._outer.notice(f"{self._label}: {text}")

    def warning(self, text: str) -> None:
        self._outer.warning(f"{self._label}: {text}")


# A global rather than a context variable, because Beam's worker threads inherit no context.
_watcher = Watcher()


def watcher() -> Watcher:
    return _watcher


def is_watched() -> bool:
    return type(_watcher) is not Watcher


def update(activity: str, done: int = 0, total: int = 0) -> None:
    """Report what the current step is doing. A `total` of 0 means that the amount is unknown."""
    _watcher.update(activity, done, total)


@contextmanager
def watched_by(new: Watcher) -> Iterator[None]:
    """Send all reports to `new` for the length of the block."""
    global _watcher
    previous = _watcher
    _watcher = new
    try:
        yield
    finally:
        _watcher = previous
