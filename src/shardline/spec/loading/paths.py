"""The settings that hold a path or the URL of a file: making them absolute, and taking their secrets out."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from shardline.errors import Key, SettingError
from shardline.spec import database, urls
from shardline.spec.base import as_list
from shardline.spec.loading import layout
from shardline.spec.secrets import take_out_secrets
from shardline.spec.tracking import MLFLOW_URI

_PATH_KEYS: tuple[Key, ...] = (
    ("root",),
    ("publish", "uri"),
    ("predict", "uri"),
    ("monitor", "uri"),
    ("monitor", "model"),
    ("features", "plan"),
    MLFLOW_URI,
)
_PATH_KEYS_OF_A_SOURCE: tuple[Key, ...] = (("uri",), ("jars",), ("password", "file"))
_URL_OF_A_PATH = re.compile(r"(?P<scheme>[\w+.-]+):///(?P<path>[^:{].*)")
_ANY_SCHEME = re.compile(r"[A-Za-z][\w+.-]+:")


def absolute(uri: str, folder: Path = Path()) -> str:
    """A URI whose local path, if it has one, no longer depends on `folder`."""
    *outer_links, last_link = urls.links(uri)
    if outer_links:
        return "::".join([*outer_links, absolute(last_link, folder)])
    url = _URL_OF_A_PATH.match(uri)
    if url and url["scheme"] in database.embedded_schemes():
        return f"{url['scheme']}:///{_absolute_path(url['path'], folder)}"
    if _ANY_SCHEME.match(uri):
        return uri
    return _absolute_path(uri, folder)


def make_absolute(document: dict[str, Any], folder: Path) -> None:
    """Resolve every path in a pipeline's settings against the folder of its file."""

    def resolved(uri: str) -> str:
        # A parameter at the start may hold a whole URI, so what it is relative to cannot be told yet.
        return uri if not uri or uri.startswith("{") else absolute(uri, folder)

    for key in _path_keys(document):
        _replace_uris(document, key, resolved)
    for key in layout.source_keys(document):
        _make_absolute_in_queries(document, key, folder)


def hide_secrets(document: dict[str, Any]) -> dict[Key, str]:
    """Take the secrets out of the URLs of files. Returns the settings that had any, each with what is left of it."""
    hidden: dict[Key, str] = {}
    queries_by_url: dict[str, str] = {}

    def hide(key: Key, uri: str) -> str:
        shown, secrets = urls.split_secrets(uri)
        if secrets is None or urls.is_database(uri):  # The section that is given a database's URL keeps its secrets.
            return uri
        if queries_by_url.setdefault(shown, secrets.query) != secrets.query:
            problem = "differs from another URL of this file only in its secret, so the two cannot be told apart"
            raise SettingError(key, f"{problem}; download one of them first")
        hidden[key] = take_out_secrets(uri, key).shown
        return hidden[key]

    for key in _path_keys(document):
        _replace_uris(document, key, partial(hide, key))
    return hidden


def uris_at(document: dict[str, Any], key: Key) -> list[str]:
    """What a setting holds, whether that is one URI or a list."""
    value = layout.section_at(document, key[:-1]).get(key[-1])
    return [uri for uri in as_list(value) if isinstance(uri, str)]


def _path_keys(document: dict[str, Any]) -> list[Key]:
    of_sources = [(*source, *key) for source in layout.source_keys(document) for key in _PATH_KEYS_OF_A_SOURCE]
    return [*of_sources, *_PATH_KEYS]


def _absolute_path(path: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(path))


def _make_absolute_in_queries(document: dict[str, Any], key: Key, folder: Path) -> None:
    """A database that runs in this process may read files by paths in its SQL."""
    source = layout.section_at(document, key)
    if not isinstance(source.get("query"), str):
        return
    scheme = urls.scheme(str(layout.uri_of_source(document, key)))
    for name in ("query", "fingerprint"):
        if isinstance(source.get(name), str):
            source[name] = database.with_absolute_paths(source[name], scheme, folder, (*key, name))


def _replace_uris(document: dict[str, Any], key: Key, replacement: Callable[[str], str]) -> None:
    """A value of a wrong type is left for the check of the settings to report."""
    section = layout.section_at(document, key[:-1])
    value = section.get(key[-1])
    if isinstance(value, str):
        section[key[-1]] = replacement(value)
    elif isinstance(value, list | tuple):
        section[key[-1]] = [replacement(uri) if isinstance(uri, str) else uri for uri in value]
