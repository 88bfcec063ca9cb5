"""The trials of a search, in the store. It is all that the workers share, and all that a retry needs.

search/claims/LAUNCH/N.json  which worker runs trial N, and with what settings; created only if absent
search/files/N-TOKEN/        the trial's files
search/trials/N.json         the trial, written last; created only if absent

Claims hold for one launch of the search, so a retry runs again what was under way when the step was killed.
On a mount without hard links, a worker may see a file of which another has written only a part.
"""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal

import xxhash
from pydantic import BaseModel, Field

from shardline.errors import InputError, ShardlineError
from shardline.store import files
from shardline.store.documents import parse_document

_FOLDER = "search"
_EXTENSION = ".json"
_UNKNOWN_WORKER = -1


class Claim(BaseModel, frozen=True):
    format_version: int = 1
    number: int
    params: dict[str, Any]
    worker: int


class Trial(Claim, frozen=True):
    """A trial that has ended, in whatever way."""

    state: Literal["succeeded", "failed", "skipped"] = "succeeded"
    loss: float = float("inf")
    """Infinite unless it succeeded."""
    seconds: float = 0
    ended: float = 0
    """How many seconds the train step had spent by then, in all its attempts."""
    abandoned: bool = False
    cut_short: bool = False
    """Whether it ran until the deadline, and so may have stopped early."""
    details: dict[str, Any] = {}
    error: dict[str, Any] | None = None
    """Why it failed, as `errors.as_data` gives it."""
    files_at: str = ""
    """The path of its files from `folder`."""
    checksums: dict[str, str] = {}
    """Of each of its files, by path."""
    folder: str = Field(default="", exclude=True)
    """The search's. It is not stored, since each machine may have its own name for it."""

    @property
    def succeeded(self) -> bool:
        return self.state == "succeeded"

    def read(self, path: str) -> bytes:
        """One of its files, from the store. If that is damaged, the trial is forgotten so that a retry runs it."""
        uri = files.join(self.folder, self.files_at, path)
        with suppress(FileNotFoundError):
            content = files.read(uri)
            if xxhash.xxh3_128_hexdigest(content) == self.checksums[path]:
                return content
        files.remove(_trial_uri(self.folder, self.number))
        raise ShardlineError(f"{uri} is gone or damaged; a rerun repeats that trial, and keeps the others")


class TrialStore:
    """One process's view of the trials. It reads each of them once."""

    def __init__(self, assignment_folder: str, launch: str = "") -> None:
        self._folder = files.join(assignment_folder, _FOLDER)
        self._claims = files.join(self._folder, "claims", launch)
        self._trials: dict[int, Trial] = {}

    def ended(self) -> list[Trial]:
        """By number, from all workers and all attempts."""
        for number in _numbers_in(files.join(self._folder, "trials")) - self._trials.keys():
            uri = _trial_uri(self._folder, number)
            try:
                trial = parse_document(Trial, files.read(uri), uri)
            except InputError:
                is_being_written = files.exists(self._claim_uri(number))
                if not is_being_written:
                    files.remove(uri)  # It is damaged, so its number is free again.
                continue
            self._trials[number] = trial.model_copy(update={"folder": self._folder})
        return [self._trials[number] for number in sorted(self._trials)]

    def under_way(self) -> list[Claim]:
        """The claims of this launch whose trials had not ended at the last call of `ended`."""
        numbers = sorted(_numbers_in(self._claims) - self._trials.keys())
        return [self._read_claim(number) for number in numbers]

    def claim(self, claim: Claim) -> bool:
        """False if another worker took the number first."""
        return files.create(self._claim_uri(claim.number), files.to_json(claim.model_dump()))

    def write_files(self, trial: Trial, contents: Mapping[str, bytes]) -> Trial:
        """The trial with these files. They get a folder of their own, since two runs may try one number at once."""
        files_at = f"files/{trial.number}-{uuid.uuid4().hex[:8]}"
        checksums = {}
        for path, content in contents.items():
            checksums[path] = files.write(files.join(self._folder, files_at, path), content).xxh128
        return trial.model_copy(update={"files_at": files_at, "checksums": checksums})

    def save(self, trial: Trial) -> None:
        """Record a trial whose files are all written."""
        document = trial.model_dump(exclude=None if trial.succeeded else {"loss"})  # JSON has no infinity.
        files.create(_trial_uri(self._folder, trial.number), files.to_json(document))

    def clear(self) -> None:
        files.remove(self._folder)
        self._trials.clear()

    def _read_claim(self, number: int) -> Claim:
        uri = self._claim_uri(number)
        try:
            return parse_document(Claim, files.read(uri), uri)
        except InputError:  # It is being written, so its number is taken.
            return Claim(number=number, params={}, worker=_UNKNOWN_WORKER)

    def _claim_uri(self, number: int) -> str:
        return files.join(self._claims, f"{number}{_EXTENSION}")


def _trial_uri(folder: str, number: int) -> str:
    return files.join(folder, "trials", f"{number}{_EXTENSION}")


def _numbers_in(folder: str) -> set[int]:
    """Drafts have other names."""
    stems = [name.removesuffix(_EXTENSION) for name in files.children(folder)]
    return {int(stem) for stem in stems if stem.isdecimal()}
