"""Snowflake, as snowflake://USER@ACCOUNT/DATABASE/SCHEMA?warehouse=W&role=R."""

from shardline.databases.base import Database


class Snowflake(Database):
    name = "snowflake"
    schemes = ("snowflake",)
    extra = "snowflake"
    modules = ("adbc_driver_snowflake",)
