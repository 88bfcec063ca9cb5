from shardline.databases.reading.source import DatabaseSource  # noqa: F401  # TEMPORARY
