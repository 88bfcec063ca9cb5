"""OpenLineage's names for the tables of databases and catalogs."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from shardline.databases.duckdb.paths import paths_in
from shardline.databases.server_dialects.base import dialect_of
from shardline.databases.sql.dialect import Dialect
from shardline.databases.sql.relations import user_table
from shardline.orchestration.airflow.lineage import paths
from shardline.orchestration.airflow.lineage.paths import Name
from shardline.spec import sql, urls
from shardline.spec.database import DatabaseSettings, embedded_schemes

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Convention:
    """How OpenLineage names one kind of database, and what that database assumes where a URL is silent."""

    scheme: str
    port: int | None = None
    schema: str | None = None
    qualifiers: int = 2
    """How many parts of a full name come before the table's own."""
    folds_to_upper: bool = False


_CONVENTIONS = {
    "bigquery": _Convention("bigquery"),
    "db2": _Convention("db2", 50000, folds_to_upper=True),
    "hive2": _Convention("hive", 10000, qualifiers=1),
    "mariadb": _Convention("mysql", 3306, qualifiers=1),
    "mssql": _Convention("mssql", 1433, schema="dbo"),
    "mysql": _Convention("mysql", 3306, qualifiers=1),
    "oracle": _Convention("oracle", 1521, folds_to_upper=True),
    "postgres": _Convention("postgres", 5432, schema="public"),
    "postgresql": _Convention("postgres", 5432, schema="public"),
    "redshift": _Convention("redshift", 5439, schema="public"),
    "snowflake": _Convention("snowflake", schema="PUBLIC", folds_to_upper=True),
    "sqlserver": _Convention("mssql", 1433, schema="dbo"),
    "trino": _Convention("trino", 8080),
}
_JDBC_PREFIX_OF_ORACLE = re.compile(r"^oracle:\w+:(?P<user>[^@]*)@(//)?")
_REDSHIFT_HOST = re.compile(r"(?P<cluster>[^.]+)\.[^.]+\.(?P<region>[^.]+)\.redshift(-serverless)?\.amazonaws\.com")


@dataclass(frozen=True)
class _Database:
    """Where the tables of a query lie."""

    itself: Name
    dialect: Dialect
    defaults: tuple[str, ...] = ()
    """The catalog and the schema of a table that a query names without them."""
    qualifiers: int = 0
    is_file: bool = False

    def table(self, parts: list[str]) -> Name:
        missing = max(self.qualifiers + 1 - len(parts), 0)
        name = ".".join([*self.defaults[:missing], *parts])
        return Name(self.itself.namespace, f"{self.itself.name}/{name}" if self.is_file else name)


def in_database(url: str, settings: DatabaseSettings, variables: Mapping[str, str]) -> list[Name]:
    """The tables, and for DuckDB the files, that a source reads. If sqlglot finds none, the database itself."""
    url = urls.without_secrets(url)
    is_file = urls.scheme(url) in ("", *embedded_schemes())
    database = _file(url) if is_file else _server(url.removeprefix("jdbc:"))
    syntax = database.dialect.syntax
    query = settings.query or f"SELECT * FROM {user_table(str(settings.table), database.dialect).sql}"
    query = sql.one_statement(query, syntax, ("source", "query"))
    query = sql.replace_params(query, lambda _: "NULL", syntax)
    try:
        tables = _tables_in(query, syntax)
    except SqlglotError:  # Its message quotes the query, whose strings may be secret.
        _log.warning("sqlglot cannot read the query, so its lineage names the database and not its tables")
        return [database.itself]

    names = []
    for table in tables:
        files = paths_in(table, query) if database.is_file else []
        names += [paths.of_files(file.name, variables) for file in files]
        if not files and isinstance(table.this, exp.Identifier):  # Else it is a function.
            names.append(database.table([part.name for part in table.parts]))
    return names or [database.itself]


def in_catalog(uri: str, variables: Mapping[str, str]) -> Name:
    """A table in Unity Catalog or in an Iceberg catalog: under the catalog's address, if the variables give that."""
    scheme, _, location = uri.partition("://")
    if scheme == "uc":
        host = _address(variables.get("DATABRICKS_HOST", ""))
        return Name(f"unitycatalog://{host}", location)

    catalog, _, path = location.partition("/")
    table = path.strip("/").replace("/", ".")
    address = variables.get(f"PYICEBERG_CATALOG__{catalog.upper()}__URI", "")
    if urls.scheme(address) == "thrift":
        return Name(f"hive://{_address(address)}", table)
    if urls.scheme(address) in urls.WEB:
        return Name(urls.without_secrets(address).partition("?")[0], table)
    return Name(f"iceberg://{catalog}", table)


def _tables_in(query: str, syntax: str) -> list[exp.Table]:
    """All that the query selects from, but for its own common table expressions. Names are folded as by the server."""
    tree = sqlglot.parse_one(query, syntax)
    for table in tree.find_all(exp.Table):
        for path in paths_in(table, query):
            path.meta["case_sensitive"] = True
    if syntax != "bigquery":  # Its tables keep their case, which sqlglot allows for only in qualified names.
        tree = normalize_identifiers(tree, syntax)
    scopes = traverse_scope(tree)
    return [source for scope in scopes for source in scope.sources.values() if isinstance(source, exp.Table)]


def _file(url: str) -> _Database:
    """A database that is a file. One that is named by its path alone is taken to speak DuckDB's SQL."""
    scheme = urls.scheme(url)
    path = url.removeprefix(f"{scheme}://").removeprefix("/") if scheme else url
    return _Database(Name("file", path or ":memory:"), dialect_of(scheme or "duckdb"), is_file=True)


def _server(url: str) -> _Database:
    product = re.split(r"[:+]", url)[0].lower()
    convention = _CONVENTIONS.get(product, _Convention(product, qualifiers=1))
    dialect = dialect_of(product, folds_to_upper=convention.folds_to_upper)

    location, _, properties = _JDBC_PREFIX_OF_ORACLE.sub(r"oracle://\g<user>@", url).partition(";")
    if "://" not in location:  # It names no server, as with H2's files.
        return _Database(Name(location, product), dialect)
    parts = urlsplit(location[location.index("//") :])
    options = dict(parse_qsl(parts.query) + parse_qsl(properties, separator=";"))

    defaults = _named_in_url(product, parts, options)
    itself = Name(_namespace(convention, location, options), ".".join(defaults) or product)
    schema = options.get("currentSchema") or convention.schema
    if not schema and convention.folds_to_upper:  # Oracle and Db2 look in the user's own.
        schema = (parts.username or "").upper()
    if schema and len(defaults) == 1:
        defaults.append(schema)
    return _Database(itself, dialect, tuple(defaults), convention.qualifiers)


def _named_in_url(product: str, url: SplitResult, options: Mapping[str, str]) -> list[str]:
    """The catalog and the schema, as far as the URL gives them."""
    in_path = [unquote(part) for part in url.path.split("/") if part]
    if product == "bigquery":
        return [url.netloc, *in_path]
    names = in_path or [options[key] for key in ("databaseName", "database", "db", "schema") if key in options]
    return [name.upper() for name in names] if product == "snowflake" else names


def _namespace(convention: _Convention, url: str, options: Mapping[str, str]) -> str:
    address = _address(url, convention.port)
    if convention.scheme == "bigquery":
        return "bigquery"
    if convention.scheme == "snowflake":
        address = options.get("account") or address.removesuffix(".snowflakecomputing.com")
    if convention.scheme == "redshift":
        address = _REDSHIFT_HOST.sub(r"\g<cluster>.\g<region>", address)
    return f"{convention.scheme}://{address}"


def _address(url: str, default_port: int | None = None) -> str:
    """The host and the port. Of several servers, the first."""
    authority = re.split(r"[/?]", url.split("://", 1)[-1])[0]
    address = authority.rpartition("@")[2].partition(",")[0].lower()
    has_port = re.search(r":\d+$", address) is not None
    return address if has_port or default_port is None else f"{address}:{default_port}"
