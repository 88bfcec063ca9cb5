"""What a database is, and which of those that are installed reads a URL or a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from shardline.errors import SettingError
from shardline.installation import Extra
from shardline.registry import PluginError, Registry
from shardline.spec.database import DatabasePlugin, DatabaseSettings
from shardline.spec.source import SourcePlugin, SourceSettings
from shardline.spec.urls import scheme

if TYPE_CHECKING:
    from shardline.databases.connections.connection import Connection
    from shardline.source_files.file import SourceFile

# Only JDBC uses `jars`. The others pass over it, so that one pipeline file serves URLs of either kind.
_TOLERATED_KEYS = {"jars"}


class Database(SourcePlugin, DatabasePlugin, ABC):
    """A database, or a family of drivers such as JDBC. `schemes`, `embedded` and `Settings` are inherited."""

    extra: ClassVar[Extra | None] = None
    """The extra of Shardline that installs its driver. A package from outside depends on its driver instead."""
    takes_unknown_schemes: ClassVar[bool] = False
    """Whether it is given the URLs whose scheme no database lists."""

    @abstractmethod
    def connection(self, url: str, settings: SourceSettings) -> Connection:
        """A connection that is not open yet. The driver is imported no earlier than here."""

    def recognises(self, first_bytes: bytes) -> bool:
        """Whether a file that starts with these 16 bytes is a database of this kind."""
        return False

    def source_keys(self) -> set[str]:
        """The keys that a source in this database may have, beside those of every source."""
        return {*DatabaseSettings.model_fields, *self.Settings.model_fields, *_TOLERATED_KEYS}


DATABASES = Registry("shardline.databases", "database", Database)  # type: ignore[type-abstract]


def database_for(url: str) -> Database:
    """The database that reads a URL."""
    url_scheme = scheme(url)
    candidates = _with_scheme(url_scheme)
    if not candidates:
        candidates = [database for database in DATABASES.values() if database.takes_unknown_schemes]
    if len(candidates) > 1:
        names = f"{candidates[0].name!r} and {candidates[1].name!r}"
        raise PluginError(f"the databases {names} both read {url_scheme}: URLs; uninstall one of them")
    return candidates[0]()


def is_database(uri: str, settings: SourceSettings | None = None) -> bool:
    """Whether the URI is a database's URL.

    An unknown scheme is a database's if the settings name a query or a table. Otherwise it is a mistyped file system.
    """
    import fsspec

    url_scheme = scheme(uri)
    if not url_scheme or url_scheme in fsspec.available_protocols():
        return False
    if "+" in url_scheme or _with_scheme(url_scheme):  # SQLAlchemy's are like mysql+pymysql.
        return True
    if settings is None:
        return False
    database_settings = settings.part(DatabaseSettings)
    return bool(database_settings.query or database_settings.table)


def database_keys() -> set[str]:
    """The keys of `source` that some installed database takes."""
    return {key for database in DATABASES.values() for key in database().source_keys()}


def embedded_url(source_files: Sequence[SourceFile]) -> str | None:
    """The URL of an embedded database that was named by its path, or None if the first file is not one."""
    from shardline.store.files import local_path

    file = source_files[0]
    for database in DATABASES.values():
        if not database().recognises(file.magic):
            continue
        path = local_path(file.uri)
        if len(source_files) > 1 or file.compression or path is None:
            raise SettingError(("source", "uri"), f"{file} is a database, which must be one plain file on local disk")
        return f"{database.schemes[0]}:///{path}"
    return None


def _with_scheme(url_scheme: str) -> list[type[Database]]:
    return [database for database in DATABASES.values() if url_scheme in database.schemes]
