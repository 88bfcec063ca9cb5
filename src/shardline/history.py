"""Looking back over runs and versions, and undoing or tidying them. Each function takes a pipeline as `run` does."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from shardline.api import Location, as_uri, load
from shardline.errors import InputError
from shardline.spec.loading import Overrides, PipelineLike
from shardline.spec.params import fill
from shardline.store import cleaning, files
from shardline.store import runs as journals
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.cleaning import Garbage
from shardline.store.repository import VERSION, Repository, Version, model_folder
from shardline.store.runs import Entry, Status

# A step that is running now must not lose its files, however long it has been quiet.
_YOUNGEST = timedelta(days=1)


@dataclass(frozen=True)
class PastRun:
    name: str
    status: Status
    outcome: str
    steps: list[Entry]
    report: str


def runs(pipeline: PipelineLike, *, root: Location | None = None, last: int = 20, set: Overrides = {}) -> list[PastRun]:
    """The pipeline's latest runs, the newest first."""
    settings, found = load(pipeline, root=root, set=set), []
    for journal in islice(journals.journals(settings.root_uri, settings.name), last):
        entries = journal.entries()
        found.append(PastRun(journal.run, *journals.outcome(entries), entries, journal.report))
    return found


def versions(pipeline: PipelineLike, *, set: Overrides = {}) -> list[Version]:
    """The published versions, the newest first. That one is being served."""
    return Repository.of(load(pipeline, set=set)).versions()[::-1]


def rollback(pipeline: PipelineLike, *, to: int | None = None, set: Overrides = {}) -> Version:
    """Serve version `to` again, or else the model before the current one. It comes back under a new number."""
    from shardline.publishing import releases

    return releases.roll_back(Repository.of(load(pipeline, set=set)), to)


def lineage(model: Location) -> dict[str, Any]:
    """What a published version or an export was made from, back to the source."""
    from shardline.export.model import Model

    folder = model_folder(as_uri(model))
    described = Model.open(folder).description
    version = Version.open(folder) if files.exists(files.join(folder, VERSION)) else None
    uris = {name: made["uri"] for name, made in described.lineage.items() if name != "source"} | {"export": folder}
    uris |= {name: input.uri for name, input in version.artifacts.items()} if version else {}
    steps = {}
    for name, uri in uris.items():
        steps[name] = {"uri": uri, "rows": described.lineage.get(name, {}).get("rows", {}), "removed": True}
        if files.exists(files.join(uri, MANIFEST)):
            told = Artifact.open(uri).manifest.model_dump(
                include={"created", "summary", "rows", "dropped", "libraries"}
            )
            steps[name] |= {**told, "removed": False}
    source = {name: value for name, value in described.source.items() if name in ("query", "table", "derive", "where")}
    return {
        "name": described.name,
        "uri": folder,
        "version": version and version.model_dump(include={"number", "created", "restores"}),
        "steps": steps,
        "source": {**described.lineage["source"], **source, "params": described.params},
    }


def clean(
    pipeline: PipelineLike,
    *,
    root: Location | None = None,
    days: float = 30,
    keep_versions: int | None = None,
    delete: bool = False,
    set: Overrides = {},
) -> list[Garbage]:
    """What in the root is older than `days` and is referred to by nothing. It is removed only with `delete`."""
    if timedelta(days=days) < _YOUNGEST:
        raise InputError(f"keep at least {_YOUNGEST.days} day, so that a run which is under way loses nothing")
    if keep_versions is not None and keep_versions < 1:
        raise InputError("keep at least 1 version: the one that is being served")
    settings = load(pipeline, root=root, set=set)
    repository = Repository.of(settings) if settings.publish or keep_versions else None
    plans = [fill(plan, settings.params, ("features", "plan"))] if (plan := settings.features.plan) else []
    garbage = cleaning.find(settings.root_uri, datetime.now(UTC) - timedelta(days), repository, keep_versions, plans)
    for item in garbage if delete else ():
        cleaning.remove(item)
    return garbage
