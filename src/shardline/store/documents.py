"""Stored JSON. A document's model has a `format_version`, whose default is the newest that this Shardline knows."""

import json
from typing import TypeVar

from pydantic import BaseModel

from shardline.errors import InputError
from shardline.store import files

M = TypeVar("M", bound=BaseModel)


def check_format(what: str, version: object, newest: int) -> None:
    """Refuse what a later release has stored."""
    if not isinstance(version, int) or version > newest:
        raise InputError(f"{what} has format version {version}; this Shardline reads up to {newest}, so upgrade it")


def parse_document(model: type[M], content: bytes, where: str) -> M:
    """Read JSON as `model`. `where` is what errors call it."""
    try:
        document = json.loads(content)
        check_format(where, document["format_version"], model.model_fields["format_version"].default)
        return model.model_validate(document)
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{where} was not written by Shardline, or is damaged") from None


def read_document(model: type[M], folder: str, name: str, what: str, remedy: str | None = None) -> M:
    """Read the document that marks a folder as `what`, such as "an artifact". `remedy` is for another folder."""
    where = files.join(folder, name)
    try:
        content = files.read(where)
    except (FileNotFoundError, NotADirectoryError):
        reason = f"it has no {name}" if files.exists(folder) else "it does not exist"
        advice = f"; {remedy}" if remedy else ""
        raise InputError(f"{folder} is not {what}: {reason}{advice}") from None
    return parse_document(model, content, where)
