"""Jdbc."""

from shardline.spec.source import SourcePlugin


class Jdbc(SourcePlugin):
    name = "jdbc"
