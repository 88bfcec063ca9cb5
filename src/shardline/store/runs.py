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

RUNS, REPORT = "runs", "report.html"

Status = Literal["done", "cached", "refused", "failed"]


class Entry(BaseModel):
    format_version: int = 1
    step: str
    status: Status
    started: datetime
    seconds: float
    text: str
    """The step's summary, or its error."""
    uri: str | None = None
    """Its artifact, if it left one."""
    params: dict[str, Any] = {}


@dataclass(frozen=True)
class Journal:
    root: str
    pipeline: str
    run: str

    @classmethod
    def named(cls, root: str, pipeline: str, run: str | None) -> "Journal":
        """An orchestrator's name for a run may hold anything, so it is made fit for a folder."""
        run = run or f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:4]}"
        plain = re.sub(r"[^\w-]+", "-", run, flags=re.ASCII)[:100]
        return cls(root, pipeline, run if plain == run else f"{plain}-{digest(run)[:6]}")

    @property
    def uri(self) -> str:
        return files.join(self.root, RUNS, self.pipeline, self.run)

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
    found: dict[Journal, datetime] = {}
    for path, file in files.listing(files.join(root, RUNS, *filter(None, [pipeline]))).items():
        parts = [*filter(None, [pipeline]), *path.split("/")]
        if len(parts) == 3 and path.endswith(".json"):
            journal = Journal(root, *parts[:2])
            found[journal] = max(found.get(journal, file.modified), file.modified)
    return dict(sorted(found.items(), key=lambda item: (item[1], item[0].run), reverse=True))


def outcome(entries: list[Entry]) -> tuple[Status, str]:
    """How a run ended, in a few words."""
    if stopped := next((entry for entry in entries if entry.status in ("refused", "failed")), None):
        return stopped.status, f"{stopped.step} {'said no' if stopped.status == 'refused' else 'failed'}"
    if published := next((entry for entry in entries if entry.step == "publish"), None):
        return "done", f"published {published.text}"
    return "done", f"ran to {entries[-1].step}"
