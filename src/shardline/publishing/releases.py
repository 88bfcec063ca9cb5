"""Adding a version to a repository: a new model, or a copy of an earlier one."""

import json
from collections.abc import Iterable, Mapping
from functools import partial

from shardline.errors import InputError
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST
from shardline.export.model import Model
from shardline.publishing import damage, kserve, servers
from shardline.store import files
from shardline.store.artifact import Artifact, Input, ancestry
from shardline.store.details import EvaluateDetails
from shardline.store.file_names import METRICS, PREDICTIONS_PROFILE, PROFILE
from shardline.store.repository import VERSION, ClaimCheck, Repository, Version

V2_REQUEST = "sample_request_v2.json"
# A server loads a version as soon as it has one of these, so on an object store they go last.
_WRITTEN_LAST = ("model.onnx", "saved_model.pb")
_VERSIONS_SHOWN = 10


def publish(repository: Repository, artifacts: Mapping[str, Artifact], check: ClaimCheck) -> Version:
    """Add a model, given the artifacts of export and of the gates that it has passed."""
    metrics = artifacts["evaluate"].manifest.details_as(EvaluateDetails).metrics
    version = Version(artifacts=_made_from(artifacts), metrics=metrics)
    return repository.add(version, partial(_write, artifacts), check)


def _made_from(artifacts: Mapping[str, Artifact]) -> dict[str, Input]:
    """These artifacts and all before them, each under the name of the step that made it."""
    ancestors = ancestry(artifacts.values()).values()
    made_from: dict[str, Input] = {}
    for ancestor in ancestors:
        made_from |= ancestor.manifest.inputs
    for ancestor in ancestors:
        if ancestor.manifest.step == "join":  # The later steps call it `ingest`, and it alone names the real one.
            made_from |= ancestor.manifest.inputs
            made_from["join"] = Input(uri=ancestor.uri, digest=ancestor.digest)
    for step, artifact in artifacts.items():
        made_from[step] = Input(uri=artifact.uri, digest=artifact.digest)
    return made_from


def repair(version: Version, artifacts: Mapping[str, Artifact]) -> list[str]:
    """Write a version's damaged files again, from the artifacts that it was made from. Returns notices."""
    damaged = damage.damaged_files(version)
    if not damaged:
        return []
    _write(artifacts, version.uri)
    return [f"version {version.number} was written again, since these were damaged or gone: {', '.join(damaged)}"]


def roll_back(repository: Repository, to: int | None) -> Version:
    """Serve an earlier version again: by default, the last other model that was not itself rolled back."""
    versions = repository.versions()
    if not versions:
        raise InputError(f"{repository.uri} has no version")
    current = versions[-1]
    target = _rollback_target(versions, to)
    if target is None:
        numbers = ", ".join(str(version.number) for version in versions[-_VERSIONS_SHOWN:])
        wanted = "earlier model to go back to" if to is None else f"version {to}"
        raise InputError(f"{repository.uri} has no {wanted}; its latest versions are {numbers}")

    if target.model != current.model:
        damaged = damage.damaged_files(target)
        if damaged:
            problem = f"{files.join(target.uri, damaged[0])} is damaged or gone"
            raise InputError(f"version {target.number} cannot be served, as {problem}; choose another with --to")
        later_models = {version.model for version in versions if version.number > target.number}
        withdrawn = sorted(later_models - {target.model})
        copy = target.model_copy(update={"restores": target.number, "withdraws": withdrawn})
        current = repository.add(copy, partial(_copy, target.uri))
    announce(repository)
    return current


def _rollback_target(versions: list[Version], to: int | None) -> Version | None:
    if to is not None:
        return next((version for version in versions if version.number == to), None)
    ruled_out = {versions[-1].model}
    for version in versions:
        ruled_out.update(version.withdraws)
    return next((version for version in reversed(versions) if version.model not in ruled_out), None)


def announce(repository: Repository) -> list[str]:
    """Point the servers at the current version. If another arrives meanwhile, these files must not undo its own.

    Returns a notice for each file that a stock server cannot use, unless the file said so already.
    """
    notices = []
    announced = None
    current = repository.current()
    while current and current.number != announced:
        notices += _configure_servers(repository, current)
        announced = current.number
        current = repository.current()
    return notices


def is_announced(repository: Repository, version: Version) -> bool:
    """Whether the InferenceService is the one that `announce` would write. No other file depends on settings."""
    service = kserve.inference_service(repository, version.number, Model.open(version.uri).description)
    return _content(files.join(repository.uri, kserve.INFERENCE_SERVICE)) == service.stored()


def _configure_servers(repository: Repository, version: Version) -> list[str]:
    """Write the file of each server that can load the version, and remove the others. Returns notices."""
    model = Model.open(version.uri).description
    if not repository.server_resources:  # `shardline serve` reads the version's own folder.
        kserve.lay_out(repository, version.number, model)
    configs = {kserve.INFERENCE_SERVICE: kserve.inference_service(repository, version.number, model)}
    if "onnx" in model.formats:
        configs[servers.TRITON_CONFIG] = servers.triton(repository, version.number, model)
    if "savedmodel" in model.formats:
        configs[servers.TENSORFLOW_SERVING_CONFIG] = servers.tensorflow_serving(repository, version.number)

    notices = []
    for name in (kserve.INFERENCE_SERVICE, servers.TENSORFLOW_SERVING_CONFIG, servers.TRITON_CONFIG):
        uri = files.join(repository.uri, name)
        config = configs.get(name)
        if config is None:
            files.remove(uri)
            continue
        if config.caveat and not _content(uri).startswith(config.comment):
            notices.append(f"{name}: {config.caveat}")
        files.write(uri, config.stored())
    return notices


def _content(uri: str) -> bytes:
    return files.read(uri) if files.exists(uri) else b""


def _write(artifacts: Mapping[str, Artifact], folder: str) -> None:
    """Fill a version's folder with the export's files, and with the documents that only a version has."""
    export = artifacts["export"]
    model = Model.open(export.uri).description
    formats = dict(model.formats)
    if "savedmodel" in formats:
        formats["savedmodel"] = damage.TOP_OF_VERSION
    sample_request = json.loads(export.read(SAMPLE_REQUEST))
    documents = {
        DESCRIPTION: files.to_json(model.document() | {"formats": formats}),
        V2_REQUEST: files.to_json(servers.v2_request(model, sample_request)),
        PROFILE: artifacts["validate"].read(PROFILE),
        METRICS: artifacts["evaluate"].read(METRICS),
    }
    # The evaluate of an earlier release has none.
    if artifacts["evaluate"].has(PREDICTIONS_PROFILE):
        documents[PREDICTIONS_PROFILE] = artifacts["evaluate"].read(PREDICTIONS_PROFILE)
    for path, content in documents.items():
        files.write(files.join(folder, path), content)

    exported = [file.path for file in export.manifest.files if file.path not in documents]
    path_in_export = {damage.path_in_version(path): path for path in exported}
    for path in _in_writing_order(path_in_export):
        files.write(files.join(folder, path), export.read(path_in_export[path]))


def _copy(source: str, folder: str) -> None:
    """Fill a version's folder from that of another."""
    for path in _in_writing_order(files.sizes(source).keys() - {VERSION}):
        files.copy(files.join(source, path), files.join(folder, path))


def _in_writing_order(paths: Iterable[str]) -> list[str]:
    return sorted(paths, key=lambda path: path in _WRITTEN_LAST)
