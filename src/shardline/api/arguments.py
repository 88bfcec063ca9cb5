"""Turning the functions' arguments into URIs and settings."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shardline.spec import loading, urls
from shardline.spec.loading import Overrides, absolute

if TYPE_CHECKING:
    pass


Location = str | os.PathLike[str]


def below_source(overrides: Overrides) -> Overrides:
    """The keys without `source.`, which a user may write since messages name them so."""
    return {key.removeprefix("source."): value for key, value in overrides.items()}


def with_absolute_paths(joins: Any) -> Any:
    """Changes to the sources of joins, with their paths as a pipeline file in the working folder would have them."""
    document = {"joins": joins}
    loading.expand_short_forms(document)
    loading.make_absolute(document, Path())
    return document["joins"]


def with_root(overrides: Overrides, root: Location | None) -> Overrides:
    return overrides if root is None else {**overrides, "root": absolute_location(root)}


def as_uri(location: Location) -> str:
    """An argument as an absolute path or a URI. A file's URL loses its secrets, which the stores then look up."""
    return urls.hide(absolute_location(location))


def absolute_location(location: Location) -> str:
    text = os.fspath(location)
    uri = absolute(text)
    if text.endswith("/") and "://" not in text:  # The slash says that it is a folder.
        return uri.rstrip("/") + "/"
    return uri
