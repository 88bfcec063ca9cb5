"""Snowflake."""

from shardline.spec.source import SourcePlugin


class Snowflake(SourcePlugin):
    name = "snowflake"
