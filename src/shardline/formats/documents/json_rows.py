"""Where the rows are in a JSON document that is one object: under a key, or in one of pandas's layouts."""

from collections.abc import Iterator
from typing import Any

from shardline.errors import SettingError, unknown
from shardline.formats.file_source import distinct, listed

WHOLE = "."
_DEPTH = 4


def rows_at(document: Any, path: str, where: object) -> list[Any]:
    if path == WHOLE:
        return [document]
    found = [document]
    for key in path.strip("/").split("/"):
        for one in found:
            if not isinstance(one, dict) or key not in one:
                keys = one if isinstance(one, dict) else ()
                raise SettingError(("source", "records"), f"{where} has an {unknown('key', key, keys)}")
        found = [item for one in found for item in (one[key] if isinstance(one[key], list) else [one[key]])]
    return found


def find_path(document: dict[str, Any], where: object) -> str | None:
    """The path to the object's one list of objects, if it has one."""
    if table_in(document) is not None:
        return None
    paths = list(_lists_of_objects(document, "", _DEPTH))
    if "schema/fields" in paths and "data" in paths:
        return "data"
    if len(paths) > 1:
        problem = f"{where} has lists of objects at {listed(paths)}; name the one that holds the rows"
        raise SettingError(("source", "records"), f'{problem}, or "{WHOLE}" if the whole object is a row')
    return paths[0] if paths else None


def table_in(document: Any) -> list[dict[str, Any]] | None:
    """The rows, if the object is a table by columns, by row numbers, or as names beside lists of cells."""
    if not isinstance(document, dict) or not document:
        return None
    parts, names, cells = list(document.values()), document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(cells, list) and all(_is_list(row, len(names)) for row in cells):
        names = distinct(list(map(str, names)))
        rows = [dict(zip(names, row, strict=True)) for row in cells]
        return _indexed(rows, document["index"] if _is_list(document.get("index"), len(rows)) else [])
    if all(isinstance(part, dict) for part in parts):
        labels = list(parts[0])
        if labels and all(map(str.isdecimal, labels)) and all(part.keys() == parts[0].keys() for part in parts):
            return _indexed([{name: part[label] for name, part in document.items()} for label in labels], labels)
        if all(map(str.isdecimal, document)):
            return _indexed(parts, list(document))
    length = len(parts[0]) if isinstance(parts[0], list) else 0
    if length > 1 and all(_is_list(part, length) and not isinstance(part[0], dict) for part in parts):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _is_list(value: Any, length: int) -> bool:
    return isinstance(value, list) and len(value) == length


def _indexed(rows: list[dict[str, Any]], labels: list[Any]) -> list[dict[str, Any]]:
    """Labels become a column unless they only count the rows."""
    if list(map(str, labels)) == list(map(str, range(len(labels)))):
        return rows
    return [{"index": label} | row for label, row in zip(labels, rows, strict=True)]


def _lists_of_objects(document: dict[str, Any], prefix: str, depth: int) -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + key
        elif isinstance(value, dict) and depth:
            yield from _lists_of_objects(value, f"{prefix}{key}/", depth - 1)
