"""What each run did, as `runs/PIPELINE/RUN/STEP.json` in the root, with the run's report beside them.

Each step writes only its own file, so steps in different containers need share nothing but the run's name.
"""

import re
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from shardline.store import files
from shardline.store.artifact import digest
from shardline.store.documents import read_document

RUNS = "runs"
REPORT = "report.html"
_LONGEST_NAME = 100

Status = Literal["done", "cached", "refused", "failed"]


class Entry(BaseModel):
    """What one step did in a run."""

    format_version: int = 1
    """The version of this record's format."""
    step: str
    """The step's name."""
    status: Status
    """`done`, `cached`, `refused` or `failed`."""
    started: datetime
    """When it started."""
    seconds: float
    """How long it took."""
    text: str
    """The step's summary, or its error."""
    uri: str | None = None
    """Its artifact, if it left one."""
    params: dict[str, Any] = {}
    """The values of the file's parameters."""


@dataclass(frozen=True)
class Journal:
    """The folder in which one run is recorded."""

    root: str
    pipeline: str
    run: str

    @classmethod
    def named(cls, root: str, pipeline: str, run: str | None) -> "Journal":
        """The journal of a run, which gets a new name if it has none.

        An orchestrator's name for a run may hold anything, so it is made fit for a folder.
        """
        run = run or f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:4]}"
        plain = re.sub(r"[^\w-]+", "-", run, flags=re.ASCII)[:_LONGEST_NAME]
        if plain == run:
            return cls(root, pipeline, run)
        return cls(root, pipeline, f"{plain}-{digest(run)[:6]}")

    @property
    def folder(self) -> str:
        """The journal's path from the root."""
        return f"{RUNS}/{self.pipeline}/{self.run}"

    @property
    def uri(self) -> str:
        return files.join(self.root, self.folder)

    @property
    def report(self) -> str:
        return files.join(self.uri, REPORT)

    def record(self, entry: Entry) -> None:
        files.write(files.join(self.uri, f"{entry.step}.json"), files.to_json(entry.model_dump(mode="json")))

    def entries(self) -> list[Entry]:
        """In the order in which the steps started."""
        names = [name for name in files.sizes(self.uri) if name.endswith(".json")]
        read = partial(read_document, Entry, self.uri, what="a run")
        return sorted(files.concurrently(read, names), key=lambda entry: entry.started)


def journals(root: str, pipeline: str | None = None) -> dict[Journal, datetime]:
    """The runs of a pipeline or of all, each with the time of its last step, the newest first."""
    folder = f"{RUNS}/{pipeline}" if pipeline else RUNS
    last_written: dict[Journal, datetime] = {}
    for path, file in files.listing(files.join(root, folder)).items():
        match f"{folder}/{path}".split("/"):
            case [_, pipeline_name, run, file_name] if file_name.endswith(".json"):
                journal = Journal(root, pipeline_name, run)
                last_written[journal] = max(last_written.get(journal, file.modified), file.modified)
    newest_first = sorted(last_written, key=lambda journal: (last_written[journal], journal.run), reverse=True)
    return {journal: last_written[journal] for journal in newest_first}


def outcome(entries: list[Entry]) -> tuple[Status, str]:
    """How a run ended, in a few words."""
    for entry in entries:
        if entry.status == "refused":
            return "refused", f"{entry.step} said no"
        if entry.status == "failed":
            return "failed", f"{entry.step} failed"
    for entry in entries:
        if entry.step == "publish":
            return "done", f"published {entry.text}"
    return "done", f"ran to {entries[-1].step}"
