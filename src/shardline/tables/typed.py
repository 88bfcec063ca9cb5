# TEMPORARY
from shardline.tables.arrow_types import plain_type, schema_from_text, schema_text, without_nan  # noqa: F401
from shardline.tables.conforming import Conformer  # noqa: F401
from shardline.tables.row_text import as_json, python_value, row_text  # noqa: F401
