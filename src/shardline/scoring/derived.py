"""Which of a model's `derive` expressions a batch needs and has the columns for."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache

from shardline.spec.sql import quoted
from shardline.store import request_log
from shardline.tables.expressions import names_in


class Derivations:
    """Expressions in the order in which they are computed, among the `columns` that they may read."""

    def __init__(self, expressions: Mapping[str, str], columns: Iterable[str]) -> None:
        self.expressions = dict(expressions)
        self._columns = list(dict.fromkeys([*columns, *expressions]))

    def reads(self, sql: str) -> set[str]:
        """The columns that an expression names, in any case."""
        words = _words(sql)
        return {name for name in self._columns if name.lower() in words}

    def sources(self, wanted: Iterable[str]) -> set[str]:
        """The columns that a source must have to give the wanted ones."""
        _, sources = self._walk(wanted)
        return sources

    def needed_for(self, wanted: Iterable[str]) -> "Derivations":
        """The expressions that the wanted columns take."""
        used, _ = self._walk(wanted)
        return Derivations({name: sql for name, sql in self.expressions.items() if name in used}, self._columns)

    def possible_from(self, present: Collection[str], replacing: Collection[str]) -> tuple["Derivations", set[str]]:
        """Those whose columns are at hand, and all the columns that there then are.

        A source may hold a derived column ready made, unless it is among `replacing`: there, that name is the input.
        """
        available = set(present)
        possible = {}
        for name, sql in self.expressions.items():
            reads = self.reads(sql)
            if reads <= available:
                possible[name] = sql
                available.add(name)
            elif name in reads or name in replacing:
                available.discard(name)
        return Derivations(possible, self._columns), available

    def _walk(self, wanted: Iterable[str]) -> tuple[set[str], set[str]]:
        """Follow the wanted columns back: the derived columns on the way, and the source's columns at the end."""
        derived = set()
        sources = set(wanted)
        for name, sql in reversed(self.expressions.items()):
            if name in sources:
                derived.add(name)
                sources.remove(name)
                sources |= self.reads(sql)
        return derived, sources


def merged(recorded: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The caller's expressions repair a batch's columns, so they go first, unless they read one that is derived."""
    derived = {name.lower() for name in recorded}
    first = {name: sql for name, sql in given.items() if name not in recorded and not _words(sql) & derived}
    return {**first, **recorded, **given}


def preferring_logged(expressions: Mapping[str, str], columns: Collection[str]) -> dict[str, str]:
    """In a request log, some rows may have brought a derived value in place of what it is derived from."""
    preferring = dict(expressions)
    for name, sql in expressions.items():
        logged = request_log.derived(name)
        if logged in columns:
            computed = f"({sql}\n)"  # It may end in a comment.
            preferring[name] = f"coalesce(try(cast_to_type({quoted(logged, 'duckdb')}, {computed})), {computed})"
    return preferring


@cache
def _words(sql: str) -> frozenset[str]:
    return frozenset(word.lower() for word in names_in(sql))
