"""Where the sources stand in a pipeline's settings, before those are checked."""

from typing import Any

from shardline.errors import Key

LABELS_SOURCE: Key = ("monitor", "labels", "source")

_BATCHES = ("predict", "monitor")
_SOURCES_OF_BATCHES: tuple[Key, ...] = tuple((batch, "source") for batch in _BATCHES)
_SECTIONS_OF_JOINS: tuple[Key, ...] = (("joins",), *((batch, "joins") for batch in _BATCHES))


def source_keys(document: dict[str, Any]) -> list[Key]:
    """The sections that take the keys of a source."""
    return [("source",), *_SOURCES_OF_BATCHES, LABELS_SOURCE, *join_source_keys(document)]


def join_source_keys(document: dict[str, Any]) -> list[Key]:
    """The `source` of each join, and what a batch replaces of it."""
    return [(*joins, name, "source") for joins in _SECTIONS_OF_JOINS for name in section_at(document, joins)]


def is_removable(key: Key) -> bool:
    """Whether a key is that of a join or of an aggregate."""
    if key[:-1] in _SECTIONS_OF_JOINS:
        return True
    return len(key) == 4 and key[0] == "joins" and key[2] == "aggregate"


def uri_of_source(document: dict[str, Any], key: Key) -> Any:
    """The URI to which the keys of a source apply. Those of a batch need not have it beside them."""
    if key in _SOURCES_OF_BATCHES:
        return section_at(document, key[:1]).get("uri")
    uri = section_at(document, key).get("uri")
    if uri is None and key[0] in _BATCHES:
        return uri_of_source(document, key[1:])
    return uri


def section_at(document: dict[str, Any], key: Key) -> dict[Any, Any]:
    """The mapping that a key holds, or an empty one."""
    section: Any = document
    for part in key:
        section = section.get(part)
        if not isinstance(section, dict):
            return {}
    return section
