# TEMPORARY
from shardline.formats.rows import Rows  # noqa: F401
