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
from shardline.store.artifact import MANIFEST, Artifact
from shardline.store.cleaning import Garbage
from shardline.store.repository import VERSION, Repository, Version, model_folder
from shardline.store.runs import Entry, Status, journals, outcome

# A step that is running now must not lose its files, however long it has been quiet.
_SHORTEST_RETENTION = timedelta(days=1)
_SOURCE_KEYS_SHOWN = ("query", "table", "derive", "where")


@dataclass(frozen=True)
class PastRun:
    """One of the runs that `runs` lists."""

    name: str
    """Its name, which is that of its folder in the root."""
    status: Status
    """`done`, `cached`, `refused` or `failed`."""
    outcome: str
    """How it ended, in a few words."""
    steps: list[Entry]
    """What each step did."""
    report: str
    """The URI of its HTML report."""


def runs(pipeline: PipelineLike, *, root: Location | None = None, last: int = 20, set: Overrides = {}) -> list[PastRun]:
    """The pipeline's latest runs, the newest first."""
    settings = load(pipeline, root=root, set=set)
    past_runs = []
    for journal in islice(journals(settings.root_uri, settings.name), last):
        entries = journal.entries()
        status, ending = outcome(entries)
        past_runs.append(PastRun(journal.run, status, ending, entries, journal.report))
    return past_runs


def versions(pipeline: PipelineLike, *, set: Overrides = {}) -> list[Version]:
    """The published versions, the newest first. That one is being served."""
    return Repository.of(load(pipeline, set=set)).versions()[::-1]


def rollback(pipeline: PipelineLike, *, to: int | None = None, set: Overrides = {}) -> Version:
    """Serve version `to` again, or else the model before the current one. It comes back under a new number."""
    from shardline.publishing import releases
    from shardline.tracking import updating

    settings = load(pipeline, set=set)
    version = releases.roll_back(Repository.of(settings), to)
    if settings.tracking.mlflow:
        updating.update_registry(settings)
    return version


def lineage(model: Location) -> dict[str, Any]:
    """What a published version or an export was made from, back to the source."""
    from shardline.export.model import Model

    folder = model_folder(as_uri(model))
    description = Model.open(folder).description
    version = Version.open(folder) if files.exists(files.join(folder, VERSION)) else None

    uris = {step: artifact["uri"] for step, artifact in description.lineage.items() if step != "source"}
    uris["export"] = folder
    uris |= _behind_join(uris["ingest"])
    if version:
        uris |= {step: artifact.uri for step, artifact in version.artifacts.items()}
    steps = {}
    for step, uri in uris.items():
        recorded_rows = description.lineage.get(step, {}).get("rows", {})
        steps[step] = {"uri": uri, "rows": recorded_rows, **_from_manifest(uri)}

    selection = {key: value for key, value in description.source.items() if key in _SOURCE_KEYS_SHOWN}
    return {
        "name": description.name,
        "uri": folder,
        "version": version.model_dump(include={"number", "created", "restores"}) if version else None,
        "steps": steps,
        "source": {**description.lineage["source"], **selection, "params": description.params},
    }


def _behind_join(uri: str) -> dict[str, str]:
    """If the rows that a model calls ingest's are join's: that artifact, the real ingest and each join's table."""
    if not files.exists(files.join(uri, MANIFEST)):
        return {}
    manifest = Artifact.open(uri).manifest
    if manifest.step != "join":
        return {}
    return {"join": uri, **{name: artifact.uri for name, artifact in manifest.inputs.items()}}


def _from_manifest(uri: str) -> dict[str, Any]:
    """What a lineage tells of an artifact, which may have been removed since."""
    if not files.exists(files.join(uri, MANIFEST)):
        return {"removed": True}
    manifest = Artifact.open(uri).manifest
    return {"removed": False, **manifest.model_dump(include={"created", "summary", "rows", "dropped", "libraries"})}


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
    if timedelta(days=days) < _SHORTEST_RETENTION:
        raise InputError(
            f"keep at least {_SHORTEST_RETENTION.days} day, so that a run which is under way loses nothing"
        )
    if keep_versions is not None and keep_versions < 1:
        raise InputError("keep at least 1 version: the one that is being served")
    settings = load(pipeline, root=root, set=set)
    repository = Repository.of(settings) if settings.publish or keep_versions else None
    reused_plans = []
    if settings.features.plan:
        reused_plans.append(fill(settings.features.plan, settings.params, ("features", "plan")))

    before = datetime.now(UTC) - timedelta(days)
    garbage = cleaning.find(settings.root_uri, before, repository, keep_versions, reused_plans, settings.portable())
    if delete:
        for item in garbage:
            cleaning.remove(item)
    return garbage
