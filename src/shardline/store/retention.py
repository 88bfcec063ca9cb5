"""What a root must keep: the artifacts behind its published versions, and all that a kept artifact needs."""

from collections.abc import Iterable
from dataclasses import dataclass

from shardline.store import cache, files, frames
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.details import PublishDetails
from shardline.store.repository import Repository


@dataclass(frozen=True)
class Needed:
    """By their paths from the root."""

    attempts: set[str]
    files: set[str]
    """Those that a needed attempt refers to, or read as its source. The rest of an attempt that holds one may go."""


def behind_versions(publications: list[Artifact], own_repository: Repository | None, dropped: set[str]) -> list[str]:
    """The URIs of the artifacts behind the published versions that stay, given publish's artifacts in this root."""
    by_repository: dict[Repository, list[Artifact]] = {own_repository: []} if own_repository else {}
    for publication in publications:
        repository, _ = Repository.holding(publication.manifest.details_as(PublishDetails).model)
        by_repository.setdefault(repository, []).append(publication)

    uris = []
    for repository, its_publications in by_repository.items():
        staying = {version.number: version for version in repository.versions() if version.uri not in dropped}
        for version in staying.values():
            uris += [artifact.uri for artifact in version.artifacts.values()]
        for publication in its_publications:
            # A repository that shows no version may only be out of sight, as on another machine's disk.
            if not staying or publication.manifest.details_as(PublishDetails).version in staying:
                uris.append(publication.uri)
    return uris


def with_ancestors(root: str, artifacts: Iterable[str]) -> Needed:
    """Some artifacts, all that they were made from, the plans that any of those reuses, and the files they refer to."""
    needed = Needed(attempts=set(), files=set())
    unvisited = {cache.path_from_root(uri) for uri in artifacts}
    while unvisited:
        needed.attempts.update(unvisited)
        parents = []
        for artifact in open_all(root, unvisited):
            needed.files.update(artifact.manifest.references)
            needed.files.update(frames.named_in(artifact.manifest.model_dump_json(include={"settings"})))
            parents += [parent.uri for parent in artifact.manifest.inputs.values()]
            reused_plan = artifact.manifest.settings.get("features", {}).get("plan")
            if reused_plan:
                parents.append(reused_plan)
        unvisited = {cache.path_from_root(uri) for uri in parents} - needed.attempts
    return needed


def open_all(root: str, paths: Iterable[str]) -> list[Artifact]:
    """Those of some folders that are artifacts. One that cannot be read raises, since what it needs is unknown."""
    uris = [files.join(root, path) for path in paths]
    return [Artifact.open(uri) for uri in uris if files.exists(files.join(uri, MANIFEST))]
