from shardline.databases.base import embedded_url, is_database  # noqa: F401  # TEMPORARY
