"""What every driver implements: a connection in one read-only transaction, which describes and streams results."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from shardline.databases.columns import Column
from shardline.databases.dialects import Dialect
from shardline.databases.failures import Failure
from shardline.databases.ranges import Range
from shardline.databases.selection import Selection
from shardline.databases.statements import Snapshot, Statement, Value
from shardline.errors import InputError, Key, SettingError, ShardlineError
from shardline.spec.source import SourceSettings
from shardline.spec.sql import replace_params

BATCH_BYTES = 16 * 2**20


@dataclass(frozen=True)
class Wire:
    """Some rows as a driver delivers them."""

    arrays: Sequence[pa.Array]
    lost: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """How many values the driver changed, by column and cause."""

    @property
    def size(self) -> int:
        return len(self.arrays[0])


class Session(ABC):
    """Its public methods raise only Shardline's errors, with no secret in them."""

    dialect: Dialect

    def __init__(self, url: str, settings: SourceSettings, snapshot: Snapshot | None = None) -> None:
        self.url, self.settings, typed = url, settings, settings.typed_secrets
        password = settings.password.read(("source", "password")) if settings.password else typed and typed.password
        if typed and not password and not typed.properties:
            problem = "a password in the URL does not travel to other processes; use `source.password`"
            raise SettingError(("source", "uri"), problem)
        self._secrets = [password or "", *(value for _, _, value in (typed.properties if typed else ()))]
        with self._reporting(f"cannot connect to {url}"):
            self._connect(typed.restored(url) if typed else url, password or None)
        try:
            # Some drivers first reach the server here. A snapshot that is gone is no fault of the user's.
            with self._reporting(f"cannot connect to {url}", passing=snapshot is not None):
                for sql in self.dialect.begin_at(snapshot.name) if snapshot and snapshot.name else self.dialect.begin:
                    self._run(sql)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def describe(self, relation: Statement) -> list[Column]:
        """The columns of what can follow FROM."""
        with self._reporting(self.url, relation.key):
            return self._describe(Statement(f"SELECT * FROM {relation.sql} WHERE 1 = 0", relation.values), relation)

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]:
        """The result in bounded memory. With no `columns`, values may come as any type that shows them in full."""
        with self._reporting(self.url, statement.key):
            yield from self._stream(statement, columns)

    def rows(self, selection: Selection, within: Range | None) -> Iterator[Wire]:
        """The rows of a range, as `selection.delivered`. Whether they are all there is for `counting` to tell."""
        with self._reporting(self.url, selection.relation.key):
            yield from self._rows(selection, within)

    def size_of_last_result(self) -> int:
        """How many rows the server holds for the last call of `rows`, if it stores results."""
        raise NotImplementedError

    def one_row(self, statement: Statement) -> list[str]:
        """The result of an aggregate."""
        rows = self.texts(statement)
        if len(rows) != 1:
            raise ShardlineError(f"{self.url} sent {len(rows)} rows of a result that has one; run again")
        return rows[0]

    def texts(self, statement: Statement) -> list[list[str]]:
        """The rows of a small result."""
        wires = self.stream(statement, None)
        return [[str(cell) for cell in row] for wire in wires for row in zip(*wire.arrays, strict=True)]

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot | None:
        """Let other sessions see these ranges, or with none all rows, as they are now, if the database can."""
        with self._reporting(self.url, selection.relation.key):
            return self._freeze(selection, ranges)

    def close(self) -> None:
        with suppress(Exception):  # The server may be gone, and then so is the session.
            self._close()

    def positional(self, statement: Statement, placeholder: Callable[[int, str], str]) -> tuple[str, list[Value]]:
        """The SQL with a placeholder, by number and name, at each mention of a value, and the values in that order."""
        values: list[Value] = []

        def rewrite(name: str) -> str:
            values.append(statement.values[name])
            return placeholder(len(values), name)

        return replace_params(statement.sql, rewrite, self.dialect.syntax), values

    @contextmanager
    def _reporting(self, where: str, key: Key | None = None, passing: bool = False) -> Iterator[None]:
        try:
            yield
        except ShardlineError:
            raise
        except Exception as error:
            failure = self._diagnose(error) or Failure(f"{type(error).__name__}: {error}", False)
            message = self._scrubbed(failure.message.strip())
            if passing or not failure.lasting:
                raise ShardlineError(f"{where}: {' '.join(message.split())}") from None
            if key is not None:
                raise SettingError(key, f"the database says: {message}") from None
            message = " ".join(message.split())
            asks = re.search(r"(?i)password|access denied|credentials", message)
            hint = ". Check the user in `source.uri`, and `source.password`" if asks else ""
            raise InputError(f"{where}: {message.rstrip('.')}{hint}") from None

    def _scrubbed(self, message: str) -> str:
        for secret in filter(None, self._secrets):
            for spelling in (secret, quote(secret, safe=""), unquote(secret)):
                # A very short one is part of ordinary words, which must stay readable.
                message = re.sub((r"\b{}\b" if len(spelling) < 4 else "{}").format(re.escape(spelling)), "***", message)
        return message

    def _rows(self, selection: Selection, within: Range | None) -> Iterator[Wire]:
        return self._stream(selection.rows(within), selection.delivered)

    def _freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot | None:
        if self.dialect.export is None:
            return None
        [name] = self.one_row(Statement(self.dialect.export))
        return Snapshot(name=name)

    def _run(self, sql: str) -> None:
        """Run a statement that has no result."""
        list(self._stream(Statement(sql), None))

    @abstractmethod
    def _connect(self, url: str, password: str | None) -> None:
        """Also sets `dialect`, if the class does not."""

    @abstractmethod
    def _describe(self, empty: Statement, relation: Statement) -> list[Column]:
        """`empty` selects all columns of `relation`, and none of its rows."""

    @abstractmethod
    def _stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[Wire]: ...

    @abstractmethod
    def _diagnose(self, error: Any) -> Failure | None:
        """What an error of the driver's means. None for any other."""

    @abstractmethod
    def _close(self) -> None: ...
