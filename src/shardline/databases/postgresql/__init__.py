"""PostgreSQL, as postgresql://USER@HOST/DATABASE."""

from shardline.databases.base import Database


class PostgreSQL(Database):
    name = "postgresql"
    schemes = ("postgresql", "postgres")
    extra = "postgresql"
    modules = ("adbc_driver_postgresql",)
