"""What every driver implements: a connection in one read-only transaction, which describes and streams results."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from typing import Any, Self
from urllib.parse import quote, unquote

import pyarrow as pa

from shardline.errors import InputError, Key, SettingError, ShardlineError
from shardline.sources.databases.columns import Column
from shardline.sources.databases.dialects import Dialect
from shardline.spec.params import Param, replace_params
from shardline.spec.source import SourceSettings

Value = Param | date | datetime
"""A time has no zone, and is in UTC, as every session is."""

BATCH_BYTES = 16 * 2**20
# Classes of SQLSTATE that blame the statement, the data or the login, and not the moment.
_USERS_FAULT = ("0A", "0L", "0P", "21", "22", "25006", "28", "2F", "38", "39", "3D", "3F", "42", "54", "P0")


@dataclass(frozen=True)
class Statement:
    sql: str
    """With `:name` for each value."""
    values: Mapping[str, Value] = field(default_factory=dict)
    key: Key = ("source",)
    """The setting to blame if the database refuses it."""


@dataclass(frozen=True)
class Snapshot:
    """How other sessions get to see the data that one session saw."""

    name: str | None = None
    """For `Dialect.begin_at`."""
    relation: str | None = None
    """A stored result to select from."""


@dataclass(frozen=True)
class Wire:
    """Some rows as a driver delivers them."""

    arrays: Sequence[pa.Array]
    lost: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """How many values the driver changed, by column and cause."""


@dataclass(frozen=True)
class Failure:
    message: str
    lasting: bool
    """Whether a retry would fail in the same way."""


def blames_user(sqlstate: str | None) -> bool:
    return (sqlstate or "").startswith(_USERS_FAULT)


def as_text(value: Value) -> Param:
    """For databases that take times as text. Midnight is a bare date, which compares rightly with both kinds."""
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
    return value.isoformat() if isinstance(value, date) else value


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
            # The snapshot is gone if the server was restarted, which is no fault of the user's.
            with self._reporting(f"cannot start a transaction at {url}", passing=snapshot is not None):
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

    def texts(self, statement: Statement) -> list[list[str]]:
        """The rows of a small result."""
        wires = self.stream(statement, None)
        return [[str(cell) for cell in row] for wire in wires for row in zip(*wire.arrays, strict=True)]

    def freeze(self, statement: Statement) -> Snapshot | None:
        """Let other sessions see the statement's rows as they are now, if the database can."""
        with self._reporting(self.url, statement.key):
            return self._freeze(statement)

    def close(self) -> None:
        with suppress(Exception):  # The server may be gone, and then so is the session.
            self._close()

    def positional(self, statement: Statement, placeholder: Callable[[int, str], str]) -> tuple[str, list[Value]]:
        """The SQL with a placeholder, by number and name, at each mention of a value, and the values in that order."""
        values: list[Value] = []

        def rewrite(name: str) -> str:
            values.append(statement.values[name])
            return placeholder(len(values), name)

        return replace_params(statement.sql, rewrite, self.dialect.backslashes), values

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
                raise ShardlineError(f"{where}: {message}") from None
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

    def _freeze(self, statement: Statement) -> Snapshot | None:
        return Snapshot(name=self.texts(Statement(self.dialect.export))[0][0]) if self.dialect.export else None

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
