"""The keys of `source` that Delta Lake and Iceberg tables have."""

from shardline.spec.base import Section, Text


class TableSettings(Section):
    """For a Delta Lake or Iceberg table."""

    version: Text | None = None
    """Of a Delta Lake or Iceberg table: a version's number, a snapshot's id, a tag, a branch or a time.
    `{name}` is a parameter. By default the current one."""
