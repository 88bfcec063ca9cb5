"""Finding what nothing refers to any more, in a root and in a repository, and removing it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from shardline.store import cache, files, runs
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.repository import VERSION, Repository

# Only what has one of these shapes is ever removed, so a root may hold other things.
_ATTEMPT = r"[a-z]+/[0-9a-f]{24}/[0-9a-f]{8}"
_WORK = r"_(?:scratch|checkpoints)/[0-9a-f-]+"
_RUN = rf"{runs.RUNS}/[^/]+/[^/]+"
_PARTITION = r"_partitions/([0-9a-f]{24})\..+"


@dataclass(frozen=True)
class Garbage:
    uri: str
    kind: str
    size: int


@dataclass
class _Folder:
    size: int
    modified: datetime


def find(
    root: str, before: datetime, repository: Repository | None, versions: int | None, kept: Iterable[str]
) -> list[Garbage]:
    """What has not been written since `before` and is not needed. With `versions`, a repository keeps only that many.

    Needed are each pipeline's last run, the runs since `before`, the published versions of every pipeline that has
    published from this root, the artifacts in `kept`, and all that any of these was made from.
    """
    listed = files.listing(root)
    folders = _folders(listed, f"({_ATTEMPT}|{_WORK}|{_RUN})/.+")
    garbage = list(_in_repository(repository, versions, before)) if repository else []
    dropped, wanted, pipelines = {item.uri for item in garbage}, list(kept), set()

    for journal, modified in runs.journals(root).items():
        if modified >= before or journal.pipeline not in pipelines:
            pipelines.add(journal.pipeline)
            wanted += [entry.uri for entry in journal.entries() if entry.uri]
        else:
            garbage.append(Garbage(journal.uri, "run", folders[journal.uri.removeprefix(files.join(root, ""))].size))

    attempts = {name: folder for name, folder in folders.items() if re.fullmatch(_ATTEMPT, name)}
    wanted += [files.join(root, name) for name, folder in attempts.items() if folder.modified >= before]
    published = _opened(files.join(root, name) for name in attempts if name.startswith("publish/"))
    wanted += _served(published, repository, dropped)
    needed = _needed(root, wanted)
    for name, folder in folders.items():
        if name in attempts and name not in needed:
            kind = f"{name.partition('/')[0]} {'artifact' if f'{name}/{MANIFEST}' in listed else 'attempt'}"
            garbage.append(Garbage(files.join(root, name), kind, folder.size))
        elif re.fullmatch(_WORK, name) and folder.modified < before:
            garbage.append(Garbage(files.join(root, name), "scratch folder", folder.size))

    for path, file in listed.items():
        if (marker := re.fullmatch(_PARTITION, path)) and file.modified < before:
            if (cache.read_marker(root, marker[1]) or {}).get("folder") not in needed:
                garbage.append(Garbage(files.join(root, path), "partition marker", file.size))
        elif (attempt := cache.committed(root, path)) and attempt not in needed and file.modified < before:
            garbage.append(Garbage(files.join(root, path), "cache entry", file.size))
    return garbage


def remove(item: Garbage) -> None:
    """What makes a folder whole goes first, so that a removal which is cut short leaves nothing that seems whole."""
    if item.kind == "version":
        base, name, number = item.uri.rsplit("/", 2)
        files.remove(Repository(base, name).kserve_folder(int(number)))
    for mark in (MANIFEST, VERSION):
        with suppress(NotADirectoryError):
            files.remove(files.join(item.uri, mark))
    files.remove(item.uri)
    if (path := files.local_path(item.uri)) and item.kind == "cache entry":
        with suppress(OSError):
            path.parent.rmdir()


def _folders(listed: dict[str, files.Listed], pattern: str) -> dict[str, _Folder]:
    folders: dict[str, _Folder] = {}
    for path, file in listed.items():
        if found := re.fullmatch(pattern, path):
            folder = folders.setdefault(found[1], _Folder(0, file.modified))
            folder.size, folder.modified = folder.size + file.size, max(folder.modified, file.modified)
    return folders


def _in_repository(repository: Repository, versions: int | None, before: datetime) -> Iterator[Garbage]:
    for number in repository.numbers()[:-versions] if versions else ():
        folders = (repository.folder(number), repository.kserve_folder(number))
        size = sum(sum(files.sizes(folder).values()) for folder in folders)
        yield Garbage(repository.folder(number), "version", size)
    for uri in repository.leftovers():
        if (listed := files.listing(uri).values()) and max(file.modified for file in listed) < before:
            yield Garbage(uri, "unfinished version", sum(file.size for file in listed))


def _served(published: list[Artifact], own: Repository | None, dropped: set[str]) -> list[str]:
    """The artifacts behind the versions that stay."""
    by_repository: dict[Repository, list[Artifact]] = {own: []} if own else {}
    for artifact in published:
        repository = Repository(*artifact.manifest.details["model"].rsplit("/", 2)[:2])
        by_repository.setdefault(repository, []).append(artifact)
    uris = []
    for repository, artifacts in by_repository.items():
        staying = {version.number: version for version in repository.versions() if version.uri not in dropped}
        uris += [input.uri for version in staying.values() for input in version.artifacts.values()]
        # A repository that shows no version may only be out of sight, as on another machine's disk.
        uris += [one.uri for one in artifacts if not staying or one.manifest.details["version"] in staying]
    return uris


def _opened(uris: Iterable[str]) -> list[Artifact]:
    """One that cannot be read raises, since what it refers to cannot be known."""
    return [Artifact.open(uri) for uri in set(uris) if files.exists(files.join(uri, MANIFEST))]


def _needed(root: str, wanted: Iterable[str]) -> set[str]:
    """By path from the root, since other machines may know the root by another name."""

    def path(uri: str) -> str:
        return "/".join(uri.rstrip("/").split("/")[-3:])

    needed, new = set[str](), set(map(path, wanted))
    while new := new - needed:
        needed |= new
        manifests = [artifact.manifest for artifact in _opened(files.join(root, name) for name in new)]
        new = {path(input.uri) for manifest in manifests for input in manifest.inputs.values()}
        new |= {path(plan) for manifest in manifests if (plan := manifest.settings.get("features", {}).get("plan"))}
    return needed
