"""Adding a version to a repository: a new model, or a copy of an earlier one."""

import json
from collections.abc import Mapping
from functools import partial

from shardline.errors import InputError
from shardline.export.description import DESCRIPTION, SAMPLE_REQUEST
from shardline.export.model import Model
from shardline.publishing import damage, kserve, servers
from shardline.store import files
from shardline.store.artifact import Artifact, Input, ancestry
from shardline.store.names import METRICS, PROFILE
from shardline.store.repository import VERSION, ClaimCheck, Repository, Version

V2_REQUEST = "sample_request_v2.json"
# A server loads a version as soon as it has one of these, so on an object store they go last.
_LOADED = ("model.onnx", "saved_model.pb")


def publish(repository: Repository, artifacts: Mapping[str, Artifact], check: ClaimCheck) -> Version:
    """Add a model, given the artifacts of export and of the gates that it has passed."""
    known = ancestry(artifacts.values())
    inputs = {name: input for artifact in known.values() for name, input in artifact.manifest.inputs.items()}
    inputs |= {name: Input(uri=artifact.uri, digest=artifact.digest) for name, artifact in artifacts.items()}
    version = Version(artifacts=inputs, metrics=artifacts["evaluate"].manifest.details["metrics"])
    return repository.add(version, partial(_write, artifacts), check)


def repair(version: Version, artifacts: Mapping[str, Artifact]) -> list[str]:
    """Write a version's damaged files again, from the artifacts that it was made from. Returns notices."""
    damaged = damage.damaged_files(version)
    if not damaged:
        return []
    _write(artifacts, version.uri)
    return [f"version {version.number} was written again, since these were damaged or gone: {', '.join(damaged)}"]


def latest_word(repository: Repository, model: str) -> Version | None:
    """The newest version that holds a model, or that withdrew it."""
    return next((claim for claim in repository.history() if model in (claim.model, *claim.withdraws)), None)


def roll_back(repository: Repository, to: int | None) -> Version:
    """Serve an earlier version again: by default, the last other model that was not itself rolled back."""
    if not (versions := repository.versions()):
        raise InputError(f"{repository.uri} has no version")
    current, target = versions[-1], next((version for version in versions if version.number == to), None)
    if to is None:
        spent = {current.model, *(model for version in versions for model in version.withdraws)}
        target = next((version for version in reversed(versions) if version.model not in spent), None)
    if target is None:
        numbers = ", ".join(str(version.number) for version in versions[-10:])
        wanted = "earlier model to go back to" if to is None else f"version {to}"
        raise InputError(f"{repository.uri} has no {wanted}; its latest versions are {numbers}")
    if target.model != current.model:
        damaged = damage.damaged_files(target)
        if damaged:
            problem = f"{files.join(target.uri, damaged[0])} is damaged or gone"
            raise InputError(f"version {target.number} cannot be served, as {problem}; choose another with --to")
        later = {version.model for version in versions if version.number > target.number} - {target.model}
        copy = target.model_copy(update={"restores": target.number, "withdraws": sorted(later)})
        current = repository.add(copy, partial(_copy, target.uri))
    announce(repository)
    return current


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


def _configure_servers(repository: Repository, version: Version) -> list[str]:
    """Write the file of each server that can load the version, and remove the others. Returns notices."""
    model = Model.open(version.uri).description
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
        if config.caveat and not (files.exists(uri) and files.read(uri).startswith(config.comment)):
            notices.append(f"{name}: {config.caveat}")
        files.write(uri, config.stored())
    return notices


def _write(artifacts: Mapping[str, Artifact], folder: str) -> None:
    export = artifacts["export"]
    described = Model.open(export.uri).description
    formats = {name: "." if name == "savedmodel" else path for name, path in described.formats.items()}
    own = {
        DESCRIPTION: files.to_json(described.document() | {"formats": formats}),
        V2_REQUEST: files.to_json(servers.v2_request(described, json.loads(export.read(SAMPLE_REQUEST)))),
        PROFILE: artifacts["validate"].read(PROFILE),
        METRICS: artifacts["evaluate"].read(METRICS),
    }
    for path, content in own.items():
        files.write(files.join(folder, path), content)
    paths = {damage.path_in_version(file.path): file.path for file in export.manifest.files if file.path not in own}
    for path in sorted(paths, key=lambda path: path in _LOADED):
        files.write(files.join(folder, path), export.read(paths[path]))


def _copy(source: str, folder: str) -> None:
    for path in sorted(files.sizes(source).keys() - {VERSION}, key=lambda path: path in _LOADED):
        files.copy(files.join(source, path), files.join(folder, path))
