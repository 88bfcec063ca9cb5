"""The rows of a JSON object: those under a path, or those of a table in one of pandas's layouts."""

from collections.abc import Sequence
from typing import Any

from shardline.errors import SettingError, unknown
from shardline.tables.column_names import distinct

WHOLE = "."
"""The path of the object itself."""

Rows = list[dict[str, Any]]


def rows_at(document: Any, path: str, where: object) -> list[Any]:
    """The values under a path like `data/items`. A list on the way stands for its items."""
    values = [document]
    if path == WHOLE:
        return values
    for key in path.strip("/").split("/"):
        parents = values
        values = []
        for parent in parents:
            members = parent if isinstance(parent, dict) else {}
            if key not in members:
                raise SettingError(("source", "records"), f"{where} has an {unknown('key', key, members)}")
            if isinstance(members[key], list):
                values += members[key]
            else:
                values.append(members[key])
    return values


def rows_of_table(document: Any) -> Rows | None:
    """None unless the document is a table. The layouts have the names of pandas's `orient`."""
    if not isinstance(document, dict) or not document:
        return None
    for layout in (_split, _columns, _index, _lists):
        rows = layout(document)
        if rows is not None:
            return rows
    return None


def _split(document: dict[str, Any]) -> Rows | None:
    """{"columns": ["a", "b"], "data": [[1, 2]], "index": [0]}"""
    names = document.get("columns")
    data = document.get("data")
    if not isinstance(names, list) or not isinstance(data, list):
        return None
    if not all(_is_list(cells, len(names)) for cells in data):
        return None
    keys = distinct([str(name) for name in names])
    rows = [dict(zip(keys, cells, strict=True)) for cells in data]
    return _labelled(rows, document["index"]) if _is_list(document.get("index"), len(rows)) else rows


def _columns(document: dict[str, Any]) -> Rows | None:
    """{"a": {"0": 1}, "b": {"0": 2}}"""
    columns = list(document.values())
    if not all(isinstance(column, dict) for column in columns):
        return None
    labels = columns[0].keys()
    if not labels or not all(map(str.isdecimal, labels)) or any(column.keys() != labels for column in columns):
        return None
    rows = [{name: column[label] for name, column in document.items()} for label in labels]
    return _labelled(rows, list(labels))


def _index(document: dict[str, Any]) -> Rows | None:
    """{"0": {"a": 1, "b": 2}}"""
    if all(label.isdecimal() and isinstance(row, dict) for label, row in document.items()):
        return _labelled(list(document.values()), list(document))
    return None


def _lists(document: dict[str, Any]) -> Rows | None:
    """{"a": [1, 3], "b": [2, 4]}"""
    columns = list(document.values())
    length = len(columns[0]) if isinstance(columns[0], list) else 0
    if length > 1 and all(_is_list(column, length) and not isinstance(column[0], dict) for column in columns):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*columns, strict=True)]
    return None


def _is_list(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length


def _labelled(rows: Rows, labels: Sequence[Any]) -> Rows:
    """Labels become a column unless they only count the rows."""
    if all(str(label) == str(number) for number, label in enumerate(labels)):
        return rows
    return [{"index": label} | row for label, row in zip(labels, rows, strict=True)]
