"""Telling the operator that requests hold values which the model cannot use. Such rows are still answered."""

from collections.abc import Iterable

from shardline import progress
from shardline.serving.metrics import Metrics
from shardline.serving.rows import Scored
from shardline.wording import joined_with_and

_MOST_NAMED = 5


class UnknownValues:
    """Counts every unknown category and unmatched row, and prints the first of each column or join in a version.

    It names the request and never the value, which may be private.
    """

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._columns = _Seen()
        self._joins = _Seen()

    def record(self, scored: Scored, version: str, request_id: str) -> None:
        for column, count in scored.unknown.items():
            self._metrics.unknown.labels(version, column).inc(count)
        for join, count in scored.unmatched.items():
            self._metrics.unmatched.labels(version, join).inc(count)

        columns = self._columns.add(version, scored.unknown)
        if columns:
            _tell(request_id, f"has a value of {_listed(columns)} that version {version} does not know")
        joins = self._joins.add(version, scored.unmatched)
        if joins:
            _tell(request_id, f"has a row for which version {version} finds no match in {_listed(joins)}")


class _Seen:
    """The names that each version has met."""

    def __init__(self) -> None:
        self._pairs: set[tuple[str, str]] = set()

    def add(self, version: str, names: Iterable[str]) -> list[str]:
        """Returns those that are new."""
        new_names = [name for name in names if (version, name) not in self._pairs]
        self._pairs.update((version, name) for name in new_names)
        return new_names


def _listed(names: Iterable[str]) -> str:
    return joined_with_and(map(repr, names), most=_MOST_NAMED)


def _tell(request_id: str, finding: str) -> None:
    progress.watcher().notice(f"request {request_id!r} {finding}; further ones are only counted, at /metrics")
