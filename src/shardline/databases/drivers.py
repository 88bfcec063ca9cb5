"""Which driver reads which URL."""

from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name

import fsspec

from shardline.databases.session import Session
from shardline.databases.statements import Snapshot
from shardline.errors import SettingError, import_extra
from shardline.source_files.listing import SourceFile
from shardline.spec.source import SourceSettings
from shardline.spec.urls import scheme
from shardline.store import files


@dataclass(frozen=True)
class Driver:
    session: str
    """`module:class` in this package, imported when a URL needs it."""
    extra: str | None = None
    imports: tuple[str, ...] = ()
    """What shows that the extra is installed."""


_POSTGRESQL = Driver("postgresql.session:PostgreSQLSession", "postgresql", ("adbc_driver_postgresql",))
_SQLALCHEMY = Driver("sqlalchemy.session:SQLAlchemySession", "sqlalchemy", ("sqlalchemy",))
# Any other scheme is taken for a dialect of SQLAlchemy's.
DRIVERS = {
    "bigquery": Driver(
        "bigquery.session:BigQuerySession", "bigquery", ("google.cloud.bigquery_storage", "google.cloud.bigquery")
    ),
    "duckdb": Driver("embedded:DuckDBSession"),
    "jdbc": Driver("jdbc.session:JdbcSession", "jdbc", ("jpype",)),
    "postgres": _POSTGRESQL,
    "postgresql": _POSTGRESQL,
    "snowflake": Driver("snowflake.session:SnowflakeSession", "snowflake", ("adbc_driver_snowflake",)),
    "sqlite": Driver("embedded:SQLiteSession"),
    **dict.fromkeys(("clickhouse", "mariadb", "mssql", "mysql", "oracle", "redshift", "trino"), _SQLALCHEMY),
}


def is_database(uri: str, settings: SourceSettings | None = None) -> bool:
    """An unknown scheme is a database's if the settings speak of one. Otherwise it is a mistyped file system."""
    name = scheme(uri)
    if not name or name in fsspec.available_protocols():
        return False
    return name in DRIVERS or "+" in name or bool(settings and (settings.query or settings.table))


def embedded_url(found: Sequence[SourceFile]) -> str | None:
    """The URL of a DuckDB or SQLite file that was named by its path."""
    magic = found[0].magic
    is_duckdb = magic[8:12] == b"DUCK" and magic[14:16] == b"\0\0"
    name = "sqlite" if magic == b"SQLite format 3\0" else "duckdb" if is_duckdb else None
    if name is None:
        return None
    if len(found) > 1 or found[0].compression or (path := files.local_path(found[0].uri)) is None:
        raise SettingError(("source", "uri"), f"{found[0]} is a database, which must be one plain file on local disk")
    return f"{name}:///{path}"


def connect(url: str, settings: SourceSettings, snapshot: Snapshot | None = None) -> Session:
    name = scheme(url)
    driver = DRIVERS.get(name, _SQLALCHEMY)
    for module in driver.imports:
        import_extra(module, f"a {name}: URL", driver.extra or "")
    return resolve_name(f"{__package__}.{driver.session}")(url, settings, snapshot)
