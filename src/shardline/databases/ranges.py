from shardline.databases.reading.partitioning import MOST_RANGES as _MOST  # noqa: F401  # TEMPORARY
