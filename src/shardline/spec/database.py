"""What the pipeline file knows of databases: the keys of `source` that they share, and which of them are files."""

from pathlib import Path
from typing import Annotated, ClassVar, Self

from pydantic import Field, field_validator, model_validator

from shardline.errors import Key
from shardline.registry import Plugin, Registry
from shardline.spec.base import Problem, Section
from shardline.spec.partition import PartitionSettings
from shardline.spec.secrets import SecretReference


class DatabaseSettings(Section):
    """For a database."""

    query: Annotated[str, Field(min_length=1)] | None = None
    """A SELECT in the database's own SQL. `:name` is a parameter, which is bound."""
    table: Annotated[str, Field(min_length=1)] | None = None
    """A table or view to read whole, like `orders` or `sales.orders`."""
    password: SecretReference | None = None
    """Where to find a database's password."""
    partition: PartitionSettings | None = None
    fingerprint: Annotated[str, Field(min_length=1)] = "checksum"
    """How the cache notices that a database's rows have changed: `checksum`, `none` to read them on every run,
    or a SELECT whose result changes whenever they do."""

    @property
    def fingerprint_query(self) -> str | None:
        """`fingerprint`, if it is a SELECT."""
        return None if self.fingerprint in ("checksum", "none") else self.fingerprint

    @model_validator(mode="after")
    def _one_relation(self) -> Self:
        if self.query is not None and self.table is not None:
            raise Problem(("table",), "cannot go with `query`; keep one of them")
        return self

    @field_validator("fingerprint")
    @classmethod
    def _known_fingerprint(cls, text: str) -> str:
        if text not in ("checksum", "none") and len(text.split()) < 2:
            raise ValueError(f"must be `checksum`, `none` or a SELECT, not {text!r}")
        return text


class DatabasePlugin(Plugin):
    """The part of a database that loading a pipeline file needs. `databases.base.Database` adds the rest."""

    schemes: ClassVar[tuple[str, ...]] = ()
    """Those of its URLs, in lower case."""
    embedded: ClassVar[bool] = False
    """Whether it is a file on local disk, named by its path or by `SCHEME:///PATH`."""

    def with_absolute_paths(self, sql: str, folder: Path, key: Key) -> str:
        """The query, such that it finds from anywhere the files that it names relative to `folder`."""
        return sql


_DATABASES = Registry("shardline.databases", "database", DatabasePlugin)


def embedded_schemes() -> list[str]:
    """The schemes of the database URLs that hold a local path, and no secret."""
    return [scheme for database in _DATABASES.values() if database.embedded for scheme in database.schemes]


def with_absolute_paths(sql: str, scheme: str, folder: Path, key: Key) -> str:
    """A source's query with the paths in it made absolute. With no scheme, it may be for any embedded database."""
    for database in _DATABASES.values():
        if scheme in database.schemes or (database.embedded and not scheme):
            sql = database().with_absolute_paths(sql, folder, key)
    return sql
