"""A connection in one read-only transaction, whose errors are Shardline's own and hold no secret."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self
from urllib.parse import quote, unquote

from shardline.databases.base import database_for
from shardline.databases.connections.connection import Connection, RawBatch
from shardline.databases.connections.failures import Failure
from shardline.databases.sql.columns import Column
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.ranges import Range
from shardline.databases.sql.selection import Selection
from shardline.databases.sql.statements import Snapshot, Statement
from shardline.errors import InputError, Key, SettingError, ShardlineError
from shardline.spec.database import DatabaseSettings
from shardline.spec.source import SourceSettings
from shardline.spec.urls import scheme

_ABOUT_LOGIN = re.compile(r"password|access denied|credentials", re.IGNORECASE)
# A shorter secret is part of ordinary words, which must stay readable.
_SHORTEST_SECRET_WITHIN_WORDS = 4


class Session:
    """Its methods are those of `Connection`, which describes them."""

    def __init__(self, url: str, settings: SourceSettings, snapshot: Snapshot | None = None) -> None:
        self.url = url
        self._connection = _connection_for(url, settings)

        typed = settings.typed_secrets
        password = _password(settings)
        self._secrets = [password] if password else []
        if typed:
            self._secrets += [value for _, _, value in typed.properties if value]

        with self._reporting(f"cannot connect to {url}"):
            self._connection.open(typed.restored(url) if typed else url, password)
        try:
            self._begin(snapshot)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def dialect(self) -> Dialect:
        return self._connection.dialect

    def describe(self, relation: Statement) -> list[Column]:
        with self._reporting(self.url, relation.key):
            return self._connection.describe(relation)

    def stream(self, statement: Statement, columns: Sequence[Column] | None) -> Iterator[RawBatch]:
        with self._reporting(self.url, statement.key):
            yield from self._connection.stream(statement, columns)

    def rows(self, selection: Selection, within: Range | None) -> Iterator[RawBatch]:
        """Whether they are all there is for `counting` to tell."""
        with self._reporting(self.url, selection.relation.key):
            yield from self._connection.rows(selection, within)

    def texts(self, statement: Statement) -> list[list[str]]:
        with self._reporting(self.url, statement.key):
            return self._connection.texts(statement)

    def one_row(self, statement: Statement) -> list[str]:
        with self._reporting(self.url, statement.key):
            return self._connection.one_row(statement)

    def size_of_last_result(self) -> int:
        with self._reporting(self.url, ("source",)):
            return self._connection.size_of_last_result()

    def freeze(self, selection: Selection, ranges: Sequence[Range]) -> Snapshot | None:
        with self._reporting(self.url, selection.relation.key):
            return self._connection.freeze(selection, ranges)

    def close(self) -> None:
        with suppress(Exception):  # The server may be gone, and then so is the session.
            self._connection.close()

    def _begin(self, snapshot: Snapshot | None) -> None:
        statements = self.dialect.begin
        if snapshot and snapshot.name:
            statements = self.dialect.begin_at(snapshot.name)
        # Some drivers first reach the server here. A snapshot that is gone is no fault of the user's.
        with self._reporting(f"cannot connect to {self.url}", always_retry=snapshot is not None):
            for sql in statements:
                self._connection.run(sql)

    @contextmanager
    def _reporting(self, context: str, key: Key | None = None, always_retry: bool = False) -> Iterator[None]:
        """Turn the driver's errors into ours. One that a retry cannot mend blames the setting `key`, if it is given."""
        try:
            yield
        except ShardlineError:
            raise
        except Exception as error:
            failure = self._connection.diagnose(error) or Failure(f"{type(error).__name__}: {error}", lasting=False)
            message = self._without_secrets(failure.message.strip())
            one_line = " ".join(message.split())
            if always_retry or not failure.lasting:
                raise ShardlineError(f"{context}: {one_line}") from None
            if key is not None:
                raise SettingError(key, f"the database says: {message}") from None
            hint = ". Check the user in `source.uri`, and `source.password`" if _ABOUT_LOGIN.search(one_line) else ""
            raise InputError(f"{context}: {one_line.rstrip('.')}{hint}") from None

    def _without_secrets(self, message: str) -> str:
        for secret in self._secrets:
            for spelling in (secret, quote(secret, safe=""), unquote(secret)):
                pattern = re.escape(spelling)
                if len(spelling) < _SHORTEST_SECRET_WITHIN_WORDS:
                    pattern = rf"\b{pattern}\b"
                message = re.sub(pattern, "***", message)
        return message


def _connection_for(url: str, settings: SourceSettings) -> Connection:
    database = database_for(url)
    if database.extra:
        database.extra.require(f"a {scheme(url)}: URL")
    return database.connection(url, settings)


def _password(settings: SourceSettings) -> str | None:
    """That which `source.password` refers to, or else that which was typed into the URL."""
    reference = settings.part(DatabaseSettings).password
    typed = settings.typed_secrets
    password = None
    if reference:
        password = reference.read(("source", "password"), settings.variable_for(reference))
    elif typed:
        password = typed.password
    if typed and not password and not typed.properties:  # Pickling has emptied them.
        problem = "a password in the URL does not travel to other processes; use `source.password`"
        raise SettingError(("source", "uri"), problem)
    return password or None
