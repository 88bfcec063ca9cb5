"""Gathering what a run's artifacts hold, and rendering it."""

import json
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from shardline import wording
from shardline.errors import InputError
from shardline.report import charts
from shardline.store import files, names, runs
from shardline.store.artifact import Artifact, ancestry
from shardline.store.runs import Journal
from shardline.version import __version__

_MOST_REJECTED, _MOST_REJECTED_BYTES = 20, 2**18
_MOST_COLUMNS = 300


def render(journal: Journal) -> bytes:
    entries, own = journal.entries(), []
    for entry in entries:
        try:
            own += [Artifact.open(entry.uri)] if entry.uri else []
        except InputError:  # It proved damaged, and was withdrawn.
            continue
    # A step that runs alone is shown with what it was made from.
    artifacts = {artifact.manifest.step: artifact for artifact in reversed(ancestry(own).values())}

    def document(step: str, path: str) -> Any:
        artifact = artifacts.get(step)
        has_it = artifact and any(file.path == path for file in artifact.manifest.files)
        return json.loads(artifact.read(path)) if artifact and has_it else None

    manifests = {step: artifact.manifest for step, artifact in artifacts.items()}
    status, outcome = runs.outcome(entries)
    profile, before = document("validate", names.PROFILE), document("validate", names.PUBLISHED_PROFILE)
    page = _templates().get_template("page.html")
    return page.render(
        journal=journal,
        entries=entries,
        status=status,
        outcome=outcome,
        manifests=manifests,
        checks=[(step, check) for step in sorted(manifests, reverse=True) for check in manifests[step].checks],
        profile=profile,
        before=before,
        columns=_columns(profile, before, artifacts["validate"]) if profile else [],
        rejected=_rejected(artifacts["ingest"]) if "ingest" in artifacts else [],
        history=document("train", names.HISTORY),
        evaluation=document("evaluate", names.METRICS),
        version=__version__,
    ).encode(errors="replace")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"frame": charts.frame, "histograms": charts.histograms, "axis": charts.Axis.over}
    templates.filters |= {"amount": charts.amount, "percent": charts.percent, "count": "{:,}".format}
    templates.filters |= {"duration": wording.duration, "figure": wording.figure}
    return templates


def _columns(profile: Any, before: Any, validate: Artifact) -> list[dict[str, Any]]:
    """Those with something wrong come first."""
    now, old, manifest = profile["columns"], before["columns"] if before else {}, validate.manifest
    ranks = ("failed", "accepted", "warning", None)
    found = {check.subject: check.status for check in manifest.checks[::-1] if check.status in ranks}
    drift = manifest.details.get("drift", {})
    moving = set(manifest.details.get("moving", ()))
    rows = [
        {
            "name": name,
            "now": now.get(name),
            "old": old.get(name),
            "status": found.get(name),
            "drift": drift.get(name),
            "moving": name in moving,
        }
        for name in now | old
    ]
    return sorted(rows, key=lambda row: ranks.index(row["status"]))[:_MOST_COLUMNS]


def _rejected(ingest: Artifact) -> list[dict[str, Any]]:
    if not ingest.manifest.dropped.get("rejected"):
        return []
    lines = files.read(ingest.uri_of(names.REJECTED), 0, _MOST_REJECTED_BYTES).split(b"\n")[:-1]
    return [json.loads(line) for line in lines[:_MOST_REJECTED]]
