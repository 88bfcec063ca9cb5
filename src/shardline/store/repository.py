"""A model's numbered versions, in the layout that TensorFlow Serving and Triton both read.

NAME/N/                  one version. It is whole once it has its version.json
NAME/_shardline/N.json   the claim on a number; created only if absent, and never removed
NAME/_shardline/models.json  the models that each claim names, so that finding one need not read every claim
NAME/_shardline/staging  on a local disk, where a version is put together
NAME/_shardline/kserve/N what KServe's server loads of version N, in the layout that it wants

The highest whole version is the current one. No version ever changes, so a rollback adds a copy of an earlier one.
"""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pydantic import BaseModel

from shardline.errors import InputError
from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.spec.resources import ResourceSettings
from shardline.store import files
from shardline.store.artifact import Input
from shardline.store.claim_index import ClaimIndex
from shardline.store.documents import read_document

VERSION = "version.json"
_BOOKKEEPING = "_shardline"
_CLAIMS_AT_ONCE = 32


class Version(BaseModel):
    """The record of a published version."""

    format_version: int = 1
    """The version of this record's format."""
    number: int = 0
    """Its number, from 1."""
    uri: str = ""
    """Its folder. This is not stored, so a repository can be moved."""
    created: str = ""
    """When it was published, in ISO 8601."""
    artifacts: dict[str, Input]
    """What it was made from and judged by, by step."""
    metrics: dict[str, float | None]
    """What evaluate measured."""
    restores: int | None = None
    """For a rollback: the version of which this is a copy."""
    withdraws: list[str] = []
    """For a rollback: each `model` that it took out of service."""

    @property
    def model(self) -> str:
        """Names the model, whatever its number."""
        return self.artifacts["export"].digest

    @property
    def models_named(self) -> list[str]:
        return [self.model, *self.withdraws]

    @classmethod
    def open(cls, uri: str) -> "Version":
        version = read_document(cls, uri, VERSION, "a published version")
        return version.model_copy(update={"uri": uri.rstrip("/")})

    def stored(self) -> bytes:
        return files.to_json(self.model_dump(exclude={"uri"}))


ClaimCheck = Callable[[Version], None]


def model_folder(uri: str) -> str:
    """The folder of a repository's current version, or any other URI as it is."""
    if not files.exists(files.join(uri, _BOOKKEEPING)):
        return uri
    base, _, name = uri.rstrip("/").rpartition("/")
    current = Repository(base, name).current()
    return current.uri if current else uri


@dataclass(frozen=True)
class Volume:
    """A PersistentVolumeClaim, and the folder at which the steps mount it."""

    claim: str
    folder: str


@dataclass(frozen=True)
class Repository:
    base: str
    name: str
    volume: Volume | None = field(default=None, compare=False)
    """The volume that holds the repository, if the pipeline file names one."""
    server_resources: ResourceSettings | None = field(default=None, compare=False)
    """The pipeline file's `resources`, if its InferenceService is to run `shardline serve`."""

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Repository":
        if pipeline.publish is None:
            raise InputError(f"{pipeline.name} publishes nothing: its pipeline file has no `publish.uri`")
        base = fill(pipeline.publish.uri, pipeline.params, ("publish", "uri")).rstrip("/")
        volume = volume_holding(files.join(base, pipeline.name), pipeline.resources.of("publish").volumes)
        server_resources = pipeline.resources if pipeline.publish.server == "shardline" else None
        return cls(base, pipeline.name, volume, server_resources)

    @classmethod
    def holding(cls, version_uri: str) -> tuple["Repository", int]:
        """The repository in which a version's folder lies, and the version's number."""
        base, name, number = version_uri.rsplit("/", 2)
        return cls(base, name), int(number)

    @property
    def uri(self) -> str:
        return files.join(self.base, self.name)

    def folder(self, number: int) -> str:
        return files.join(self.uri, str(number))

    def kserve_folder(self, number: int) -> str:
        return files.join(self.uri, _BOOKKEEPING, "kserve", str(number))

    def is_whole(self, number: int) -> bool:
        return files.exists(files.join(self.folder(number), VERSION))

    def numbers(self) -> list[int]:
        """The numbers of the whole versions, ascending."""
        begun = _numbered(self.uri)
        are_whole = files.concurrently(self.is_whole, begun)
        return [number for number, is_whole in zip(begun, are_whole, strict=True) if is_whole]

    def claimed(self) -> list[int]:
        """The numbers of all versions that were ever begun, ascending."""
        return _numbered(files.join(self.uri, _BOOKKEEPING), ".json")

    def versions(self) -> list[Version]:
        """The whole versions, the oldest first."""
        return files.concurrently(self._version, self.numbers())

    def current(self) -> Version | None:
        """The version that is being served."""
        return next(self.newest_first(), None)

    def newest_first(self) -> Iterator[Version]:
        """The whole versions. It looks into no folder until that version is asked for."""
        for number in reversed(_numbered(self.uri)):
            if self.is_whole(number):
                yield self._version(number)

    def last_mention(self, model: str) -> Version | None:
        """The newest claim that holds a model, or that withdrew it."""
        numbers = [number for number, models in self._models_by_claim().items() if model in models]
        claims = map(self._claim, reversed(numbers))
        # A damaged claim may have been removed by hand, and its number taken again since the index was written.
        return next((claim for claim in claims if model in claim.models_named), None)

    def history(self) -> Iterator[Version]:
        """All claims, the newest first: also those of versions that were removed, or never finished."""
        numbers = self.claimed()[::-1]
        for start in range(0, len(numbers), _CLAIMS_AT_ONCE):
            yield from files.concurrently(self._claim, numbers[start : start + _CLAIMS_AT_ONCE])

    def add(self, version: Version, fill: Callable[[str], None], check: ClaimCheck | None = None) -> Version:
        """Give a version a number, and have `fill` write its files to a folder.

        A retry, or another publisher of the same model, arrives at the same number and writes the same bytes.
        `check` is shown the claim that this one would follow, whole or not, and raises to stop it.
        """
        claim = self._take_number(version, check)
        with suppress(InputError):  # A damaged claim must not stop a rollback.
            self._index.write(self._models_by_claim() | {claim.number: claim.models_named})
        target = files.local_path(claim.uri)
        if target is None:
            fill(claim.uri)
            files.write(files.join(claim.uri, VERSION), claim.stored())
            return claim

        staging = files.join(self._staging, uuid.uuid4().hex)
        try:
            fill(staging)
            files.write(files.join(staging, VERSION), claim.stored())
            os.rename(files.locate(staging)[1], target)
        except OSError:
            if not (target / VERSION).exists():  # Else another publisher of this model came first.
                raise
        finally:
            files.remove(staging)
        return claim

    def leftovers(self) -> list[str]:
        """The folders that publishers began and did not finish, which some may still be writing."""
        whole = set(self.numbers())
        unfinished = set(self.claimed()) - whole
        begun = [self.folder(number) for number in _numbered(self.uri) if number in unfinished]
        staged = [files.join(self._staging, name) for name in sorted(files.children(self._staging))]
        return begun + staged

    @property
    def _staging(self) -> str:
        return files.join(self.uri, _BOOKKEEPING, "staging")

    @property
    def _index(self) -> ClaimIndex:
        return ClaimIndex(files.join(self.uri, _BOOKKEEPING, "models.json"))

    def _models_by_claim(self) -> dict[int, list[str]]:
        """`Version.models_named` of every claim. Only those that the index lacks are read."""
        indexed = self._index.read()
        numbers = self.claimed()
        unindexed = [number for number in numbers if number not in indexed]
        for number, claim in zip(unindexed, files.concurrently(self._claim, unindexed), strict=True):
            indexed[number] = claim.models_named
        return {number: indexed[number] for number in numbers}

    def _take_number(self, version: Version, check: ClaimCheck | None) -> Version:
        """Claim the next free number, unless the newest claim is for this very model. Returns the claim."""
        # Versions that someone put there by other means count too. They are listed first: a claim comes before its
        # folder, so one that appears meanwhile is not taken for theirs.
        folders = _numbered(self.uri)
        claimed = self.claimed()
        number = max([*claimed, *folders], default=0)
        taken = number in claimed
        while True:
            if taken:
                other = self._claim(number)
                if other.model == version.model and other.restores == version.restores:
                    return other
                if check:
                    check(other)
            number += 1
            created = datetime.now(UTC).isoformat(timespec="seconds")
            claim = version.model_copy(update={"number": number, "uri": self.folder(number), "created": created})
            if files.create(files.join(self.uri, _BOOKKEEPING, f"{number}.json"), claim.stored()):
                return claim
            taken = True

    def _version(self, number: int) -> Version:
        """A whole version's record. Its claim is a copy of that, so either stands in if the other is damaged."""
        try:
            return Version.open(self.folder(number))
        except InputError as error:
            with suppress(InputError):
                return self._read_claim(number)
            raise InputError(f"{error}; to go on without version {number}, move its folder away") from None

    def _claim(self, number: int) -> Version:
        try:
            return self._read_claim(number)
        except InputError as error:
            with suppress(InputError):
                return Version.open(self.folder(number))
            raise InputError(f"{error}; to go on without version {number}, remove that file") from None

    def _read_claim(self, number: int) -> Version:
        claim = read_document(Version, files.join(self.uri, _BOOKKEEPING), f"{number}.json", "a repository")
        return claim.model_copy(update={"uri": self.folder(number)})


def volume_holding(uri: str, claims: Mapping[str, str]) -> Volume | None:
    """The volume that a URI lies on, given the claims by folder. Of nested mounts, that is the innermost."""
    path = files.local_path(uri) if claims else None
    if path is None:
        return None
    mounts = [folder for folder in claims if path.is_relative_to(folder)]
    if not mounts:
        return None
    innermost = max(mounts, key=len)
    return Volume(claims[innermost], innermost)


def _numbered(folder: str, suffix: str = "") -> list[int]:
    """The numbers by which files or folders in a folder are named, ascending."""
    names = (name.removesuffix(suffix) for name in files.children(folder))
    return sorted({int(name) for name in names if name.isdecimal()})
