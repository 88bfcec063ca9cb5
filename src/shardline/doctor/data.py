"""Checking the root, the model repository and the tracker, with the credentials of this process."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shardline.doctor.findings import Finding, examine
from shardline.errors import InputError
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.store import failures, files
from shardline.tracking import updating

_CONTENT = b"Written by `shardline doctor`, which should have removed it again.\n"


def root(pipeline: Pipeline) -> Finding:
    return examine("root", lambda: _try_store(pipeline.root_uri, ("root",)))


def repository(pipeline: Pipeline) -> Finding:
    assert pipeline.publish
    key = ("publish", "uri")
    uri = fill(pipeline.publish.uri, pipeline.params, key)
    return examine("publish", lambda: _try_store(uri, key))


def tracker(pipeline: Pipeline) -> Finding:
    return examine("MLflow", lambda: updating.check(pipeline))


def _try_store(folder: str, key: tuple[str, ...]) -> str:
    """Do to one small file all that a run does to its files."""
    name = f"doctor-{uuid.uuid4().hex}"
    uri = files.join(folder, name)
    with failures.blaming_root(folder, key), _leaving_no_folder(folder):
        files.create(uri, _CONTENT)
        try:
            if files.read(uri) != _CONTENT:
                raise InputError(f"{folder} gives back other bytes than were written; choose another store")
            if files.create(uri, _CONTENT):
                problem = f"{folder} ignores create-if-absent, so two runs could overwrite each other"
                raise InputError(f"{problem}; upgrade the store's server")
        finally:
            files.remove(uri)
    return f"can write, read and delete in {folder}"


@contextmanager
def _leaving_no_folder(folder: str) -> Iterator[None]:
    """On a disk, remove the folders that writing has made."""
    path = files.local_path(folder)
    innermost_first = [path, *path.parents] if path else []
    absent = [directory for directory in innermost_first if not directory.exists()]
    try:
        yield
    finally:
        for directory in absent:
            with suppress(OSError):
                directory.rmdir()
