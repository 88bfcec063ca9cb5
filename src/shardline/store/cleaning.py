"""Finding what nothing refers to any more, in a root and in a repository, and removing it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any

from shardline.store import cache, files, frames, partitions, retention, runs
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.keys import KEY_PATTERN
from shardline.store.repository import VERSION, Repository

# Only what has one of these shapes is ever removed, so a root may hold other things.
_IN_ATTEMPT = re.compile(rf"({cache.ATTEMPT_PATTERN})/.+")
_IN_WORK_FOLDER = re.compile(rf"((?:{cache.SCRATCH}|{cache.CHECKPOINTS})/[0-9a-f-]+)/.+")
_IN_RUN = re.compile(rf"({runs.RUNS}/[^/]+/[^/]+)/.+")
_OF_PARTITION = re.compile(rf"{partitions.FOLDER}/({KEY_PATTERN})\..+")

_VERSION_KIND = "version"
_CACHE_ENTRY_KIND = "cache entry"


@dataclass(frozen=True)
class Garbage:
    """A file or folder that `clean` removes."""

    uri: str
    """Where it lies."""
    kind: str
    """What it is, in a few words."""
    size: int
    """The bytes that are freed. A hard-linked file counts once, and only if all its links go."""


class _FreedSpace:
    """Keeps count of the hard links that go, since a file takes up its room until the last one has."""

    def __init__(self) -> None:
        self._removed_links = Counter[int | None]()

    def by_removing(self, removed: Iterable[files.Listed]) -> int:
        """The bytes that some files free, when they go after all that were passed before."""
        freed = 0
        for file in removed:
            self._removed_links[file.inode] += 1
            if self._removed_links[file.inode] >= file.links:
                freed += file.size
        return freed


@dataclass(frozen=True)
class _Group:
    """Files that stay or go together, by their paths from the root."""

    files: dict[str, files.Listed]

    @property
    def modified(self) -> datetime:
        return max(file.modified for file in self.files.values())


def find(
    root: str,
    before: datetime,
    repository: Repository | None,
    versions: int | None,
    kept: Iterable[str],
    settings: str = "",
) -> list[Garbage]:
    """What has not been written since `before` and is not needed. With `versions`, a repository keeps only that many.

    Needed are each pipeline's last run, the runs since `before`, the published versions of every pipeline that has
    published from this root, the artifacts in `kept`, all that any of these was made from or refers to, and the
    saved frames that the text of a pipeline's `settings` names.
    """
    contents = _Root(root, before)
    in_repository = list(_in_repository(repository, versions, before)) if repository else []
    staying_runs, old_runs = contents.sort_runs()

    recent_markers = contents.recent_markers()
    wanted = [*kept, *contents.recent_attempts(), *(marker["folder"] for marker in recent_markers)]
    for journal in staying_runs:
        wanted += [entry.uri for entry in journal.entries() if entry.uri]
    dropped_versions = {item.uri for item in in_repository}
    wanted += retention.behind_versions(contents.publications(), repository, dropped_versions)
    needed = retention.with_ancestors(root, wanted)
    needed.files.update(frames.named_in(settings))
    for marker in recent_markers:
        needed.files.update(partitions.references(marker))

    return [
        *in_repository,
        *old_runs,
        *contents.unneeded_attempts(needed),
        *contents.unneeded_frames(needed.files),
        *contents.old_work_folders(),
        *contents.unneeded_markers(needed.attempts),
        *contents.unneeded_cache_entries(needed.attempts),
    ]


def remove(item: Garbage) -> None:
    """What makes a folder whole goes first, so that a removal which is cut short leaves nothing that seems whole."""
    if item.kind == _VERSION_KIND:
        repository, number = Repository.holding(item.uri)
        files.remove(repository.kserve_folder(number))
    for name in (MANIFEST, VERSION):
        with suppress(NotADirectoryError):
            files.remove(files.join(item.uri, name))
    files.remove(item.uri)
    if item.kind == _CACHE_ENTRY_KIND:
        cache.remove_parent_if_empty(item.uri)


class _Root:
    """One listing of a root. An attempt is known by its path from there."""

    def __init__(self, uri: str, before: datetime) -> None:
        self._uri = uri
        self._before = before
        self._files = files.listing(uri)
        self._attempts = self._grouped(_IN_ATTEMPT)
        self._work_folders = self._grouped(_IN_WORK_FOLDER)
        self._partitions = self._grouped(_OF_PARTITION)
        self._freed = _FreedSpace()

    def sort_runs(self) -> tuple[list[runs.Journal], list[Garbage]]:
        """The runs that stay, and the others."""
        folders = self._grouped(_IN_RUN)
        staying = []
        old = []
        seen_pipelines = set()
        for journal, modified in runs.journals(self._uri).items():
            is_last_of_its_pipeline = journal.pipeline not in seen_pipelines
            seen_pipelines.add(journal.pipeline)
            if is_last_of_its_pipeline or modified >= self._before:
                staying.append(journal)
            else:
                old.append(self._garbage(journal.folder, "run", folders[journal.folder].files.values()))
        return staying, old

    def recent_attempts(self) -> Iterator[str]:
        """Files that an attempt has linked from an earlier one keep their old times, so its scratch counts too."""
        for path, attempt in self._attempts.items():
            step, key, name = path.split("/")
            scratch = self._work_folders.get(cache.Attempt(self._uri, step, key, name).scratch_folder)
            if not self._is_old(attempt) or (scratch and not self._is_old(scratch)):
                yield path

    def recent_markers(self) -> list[dict[str, Any]]:
        """They tell what a step that is under way has taken, while it has no manifest to list that."""
        keys = [key for key, partition in self._partitions.items() if not self._is_old(partition)]
        markers = files.concurrently(partial(partitions.read_marker, self._uri), keys)
        return [marker for marker in markers if marker is not None]

    def publications(self) -> list[Artifact]:
        return retention.open_all(self._uri, [path for path in self._attempts if path.startswith("publish/")])

    def unneeded_attempts(self, needed: retention.Needed) -> Iterator[Garbage]:
        for path, attempt in self._attempts.items():
            if path in needed.attempts:
                continue
            step = path.partition("/")[0]
            manifest = f"{path}/{MANIFEST}"
            if needed.files.isdisjoint(attempt.files):
                noun = "artifact" if manifest in attempt.files else "attempt"
                yield self._garbage(path, f"{step} {noun}", attempt.files.values())
                continue
            unneeded = attempt.files.keys() - needed.files
            for file in sorted(unneeded, key=lambda file: (file != manifest, file)):  # The manifest goes first.
                yield self._garbage(file, f"{step} file", [attempt.files[file]])

    def unneeded_frames(self, needed: set[str]) -> Iterator[Garbage]:
        for path, file in self._files.items():
            if frames.PATH.fullmatch(path) and path not in needed and file.modified < self._before:
                yield self._garbage(path, "saved frame", [file])

    def old_work_folders(self) -> Iterator[Garbage]:
        for path, folder in self._work_folders.items():
            if self._is_old(folder):
                yield self._garbage(path, "scratch folder", folder.files.values())

    def unneeded_markers(self, needed: set[str]) -> Iterator[Garbage]:
        """A marker is written again at each reuse, and its attachments are not, so they go by its age."""
        for key, partition in self._partitions.items():
            if not self._is_old(partition):
                continue
            marker = partitions.read_marker(self._uri, key)
            if marker is None or marker["folder"] not in needed:
                for path, file in partition.files.items():
                    yield self._garbage(path, "partition marker", [file])

    def unneeded_cache_entries(self, needed: set[str]) -> Iterator[Garbage]:
        for path, file in self._files.items():
            if file.modified >= self._before:
                continue
            attempt = cache.committed(self._uri, path)
            if attempt and attempt not in needed:
                yield self._garbage(path, _CACHE_ENTRY_KIND, [file])

    def _grouped(self, pattern: re.Pattern[str]) -> dict[str, _Group]:
        """The files whose paths match, by what the pattern captures."""
        groups: dict[str, _Group] = {}
        for path, file in self._files.items():
            match = pattern.fullmatch(path)
            if match:
                groups.setdefault(match[1], _Group({})).files[path] = file
        return groups

    def _is_old(self, group: _Group) -> bool:
        return group.modified < self._before

    def _garbage(self, path: str, kind: str, removed: Iterable[files.Listed]) -> Garbage:
        return Garbage(files.join(self._uri, path), kind, self._freed.by_removing(removed))


def _in_repository(repository: Repository, versions: int | None, before: datetime) -> Iterator[Garbage]:
    surplus = repository.numbers()[:-versions] if versions else []
    freed = _FreedSpace()
    for number in surplus:
        folders = (repository.folder(number), repository.kserve_folder(number))
        size = sum(freed.by_removing(files.listing(folder).values()) for folder in folders)
        yield Garbage(repository.folder(number), _VERSION_KIND, size)
    for uri in repository.leftovers():
        leftover = _Group(files.listing(uri))
        if leftover.files and leftover.modified < before:
            yield Garbage(uri, "unfinished version", freed.by_removing(leftover.files.values()))
