"""Any database with a SQLAlchemy dialect. Rows pass through Python, so this is the slowest route."""

from shardline.databases.base import Database


class SQLAlchemy(Database):
    name = "sqlalchemy"
    schemes = ("clickhouse", "mariadb", "mssql", "mysql", "oracle", "redshift", "trino")
    takes_unknown_schemes = True
    extra = "sqlalchemy"
    modules = ("sqlalchemy",)
