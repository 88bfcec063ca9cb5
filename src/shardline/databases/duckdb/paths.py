"""Making the paths in a DuckDB query absolute, since DuckDB's own search path comes after the working directory."""

import glob
import os
import re
from pathlib import Path

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from shardline.errors import Key, SettingError
from shardline.spec.sql import Edit, edited, text_literal

_READER_NAME = re.compile(r"read_\w+|parquet_\w+|(delta|iceberg|sqlite)_scan|glob|sniff_csv", re.IGNORECASE)
_DATA_FILE = re.compile(r".*[/*].*|.+\.(csv|tsv|parquet|json|jsonl|ndjson|xlsx)(\.gz|\.zst)?", re.IGNORECASE)


def with_absolute_paths(sql: str, folder: Path, key: Key) -> str:
    """The query, with each path that is relative to `folder` written in full."""
    try:
        tree = sqlglot.parse_one(sql, "duckdb")
    except SqlglotError:
        return sql  # DuckDB has the last word on whether it is valid.

    prefix = glob.escape(os.path.abspath(folder))
    edits = []
    for table in tree.find_all(exp.Table):
        for path in paths_in(table, sql):
            if _is_relative(path.name):
                literal = text_literal(os.path.join(prefix, path.name), "duckdb")
                edits.append(Edit(path.meta["start"], path.meta["end"] + 1, literal))

    # That column holds each path as the query spells it, so a query that uses it must stay as it is.
    uses_filename = any(column.name.lower() == "filename" for column in tree.find_all(exp.Column))
    if not edits or not uses_filename:
        return edited(sql, edits)
    if Path.cwd() != folder.resolve():
        raise SettingError(key, f"uses `filename` with a relative path; write the path in full, or run from {folder}")
    return sql


def _is_relative(path: str) -> bool:
    return bool(path) and not path.startswith(("~", "/")) and "://" not in path


def paths_in(table: exp.Table, sql: str) -> list[exp.Expression]:
    """The paths that a table names, as in `FROM 'a.csv'` and `FROM read_csv(['a.csv', 'b.csv'])`."""
    source = table.this
    if isinstance(source, exp.Identifier):
        # In double quotes it may be the name of a table.
        is_path = _DATA_FILE.fullmatch(source.name) is not None and sql[source.meta["start"]] == "'"
        return [source] if is_path else []
    if not isinstance(source, exp.Func) or "start" not in source.meta:
        return []

    function_name = sql[source.meta["start"] : source.meta["end"] + 1]
    first_argument = next(source.iter_expressions(), None)
    if first_argument is None or not _READER_NAME.fullmatch(function_name):
        return []
    while isinstance(first_argument, exp.DPipe):  # 'folder/' || :day || '.csv'
        first_argument = first_argument.this
    candidates = first_argument.expressions if isinstance(first_argument, exp.Array) else [first_argument]
    return [candidate for candidate in candidates if isinstance(candidate, exp.Literal) and candidate.is_string]
