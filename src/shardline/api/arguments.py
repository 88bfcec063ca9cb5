"""Turning the functions' arguments into URIs and settings."""

import os
from pathlib import Path
from typing import Any

from shardline.errors import InputError
from shardline.orchestration.local import Run
from shardline.spec import loading, urls
from shardline.spec.loading import Overrides, absolute
from shardline.store.repository import model_folder

Location = str | os.PathLike[str]
ModelLike = Location | Run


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


def as_uri(location: object) -> str:
    """An argument as an absolute path or a URI. A file's URL loses its secrets, which the stores then look up."""
    return urls.hide(absolute_location(location))


def model_uri(model: ModelLike) -> str:
    """The folder of a run's model, of an export or of a published version. A repository stands for its current one."""
    if not isinstance(model, Run):
        return model_folder(as_uri(model))
    uri = model.published or model.model
    if uri is None:
        raise InputError("the run has no model, since it stopped before export; run it without `until`")
    return uri


def absolute_location(location: object) -> str:
    if not isinstance(location, str | os.PathLike):
        remedy = "a source may also be a pandas, Polars or Arrow frame"
        raise InputError(f"expected a path or a URI, and found a value of type {type(location).__name__}; {remedy}")
    text = os.fspath(location)
    uri = absolute(text)
    if text.endswith("/") and "://" not in text:  # The slash says that it is a folder.
        return uri.rstrip("/") + "/"
    return uri
