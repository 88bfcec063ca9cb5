"""Files of a published version that were changed or lost after it was published."""

from contextlib import suppress

from shardline.errors import GateError, InputError
from shardline.export.description import DESCRIPTION
from shardline.spec.gates import MODEL
from shardline.spec.pipeline import Pipeline
from shardline.store import files
from shardline.store.artifact import Artifact, File
from shardline.store.file_names import METRICS, PREDICTIONS_PROFILE, PROFILE
from shardline.store.repository import Version
from shardline.store.verdict import Check, accepting

TOP_OF_VERSION = "."
"""The path of the SavedModel in a version, where TensorFlow Serving looks for it."""
_SAVED_MODEL = "saved_model/"


def path_in_version(path: str) -> str:
    """Where a file of an export lies in a version, which has the SavedModel at its top."""
    return path.removeprefix(_SAVED_MODEL)


def damaged_files(version: Version) -> list[str]:
    """Those that differ from the artifacts which they were copied from, as far as these are still there."""
    copied = {path_in_version(file.path): file for file in _files_of(version, "export")}
    copied.pop(DESCRIPTION, None)  # A version has its own, with other paths in it.
    for step, path in (("validate", PROFILE), ("evaluate", METRICS), ("evaluate", PREDICTIONS_PROFILE)):
        copied |= {file.path: file for file in _files_of(version, step) if file.path == path}
    damaged = [path for path, file in copied.items() if not _matches(files.join(version.uri, path), file)]
    if not _is_json(files.join(version.uri, DESCRIPTION)):
        damaged.insert(0, DESCRIPTION)
    return damaged


def can_be_checked(version: Version) -> bool:
    """Whether `damaged_files` knows what the model's files should be."""
    return bool(_files_of(version, "export"))


def not_compared(step: str, version: Version, path: str, pipeline: Pipeline) -> Check:
    """The check that says that a gate could not use a file of the published version.

    If that stops the run, it is raised instead: a check would be cached, and outlast the file's repair.
    """
    problem = f"version {version.number} cannot be compared with, as {files.join(version.uri, path)} is damaged or gone"
    if pipeline.gated and not pipeline.gates.accepts(MODEL):
        flag = accepting([*pipeline.gates.accept, MODEL])
        remedy = f"restore the file, or publish without the comparison by running once with {flag}"
        raise GateError(f"{step} said no: {problem}; {remedy}")
    return Check.of(False, MODEL, problem)


def _files_of(version: Version, step: str) -> list[File]:
    """The files of the artifact of a step that the version was made from. Empty if that is gone or has changed."""
    made_from = version.artifacts.get(step)
    if made_from:
        with suppress(InputError):
            artifact = Artifact.open(made_from.uri)
            if artifact.digest == made_from.digest:
                return artifact.manifest.files
    return []


def _matches(uri: str, file: File) -> bool:
    try:
        return files.checksum(uri) == file.xxh128
    except FileNotFoundError:
        return False


def _is_json(uri: str) -> bool:
    try:
        return files.read_json(uri) is not None
    except ValueError:
        return False
