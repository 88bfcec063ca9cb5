"""Microsoft SQL Server."""

from shardline.databases.server_dialects.base import ServerDialect


class SQLServer(ServerDialect):
    name = "sqlserver"
    products = ("microsoft sql server", "mssql", "sqlserver")
    syntax = "tsql"
    count = "COUNT_BIG(*)"
    jdbc_names_types = False
