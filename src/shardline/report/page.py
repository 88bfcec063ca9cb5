"""Gathering what a run's artifacts hold, and rendering it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import BaseModel

from shardline import wording
from shardline.errors import InputError
from shardline.evaluation.results import Evaluation
from shardline.report import charts, names
from shardline.spec.gates import column_subject
from shardline.store import file_names, files, runs
from shardline.store.artifact import Artifact, Manifest, ancestry
from shardline.store.details import (
    Details,
    ExportDetails,
    IngestDetails,
    JoinDetails,
    PublishDetails,
    TransformDetails,
    ValidateDetails,
)
from shardline.store.runs import Entry, Journal
from shardline.store.trial_table import TrialTable
from shardline.store.verdict import WORST_FIRST, Check, Status, worst_statuses
from shardline.validation.profile import Column, Profile
from shardline.version import __version__

_MOST_REJECTED = 20
_MOST_REJECTED_BYTES = 2**18
_MOST_COLUMNS = 300

D = TypeVar("D", bound=Details)
M = TypeVar("M", bound=BaseModel)


class _Epoch(BaseModel):
    epoch: int
    loss: float
    validation_loss: float | None


class _History(BaseModel):
    """What the report draws of train's history."""

    epochs: list[_Epoch]
    best_epoch: int | None

    @property
    def train_losses(self) -> list[charts.Point]:
        return [(epoch.epoch, epoch.loss) for epoch in self.epochs]

    @property
    def validation_losses(self) -> list[charts.Point]:
        return [(epoch.epoch, epoch.validation_loss) for epoch in self.epochs if epoch.validation_loss is not None]


@dataclass(frozen=True)
class _ColumnRow:
    """One row of the table of columns."""

    name: str
    now: Column | None
    old: Column | None
    """In the published model's data."""
    status: Status | None
    drift: float | None
    moving: bool


class _Artifacts:
    """A run's artifacts, by step. What belongs to a step that has none reads as None."""

    def __init__(self, entries: list[Entry]) -> None:
        made = []
        for entry in entries:
            if entry.uri:
                with suppress(InputError):  # It proved damaged, and was withdrawn.
                    made.append(Artifact.open(entry.uri))
        # A step that runs alone is shown with what it was made from.
        self.by_step = {artifact.manifest.step: artifact for artifact in reversed(ancestry(made).values())}

    def details(self, step: str, kind: type[D]) -> D | None:
        artifact = self.by_step.get(step)
        return artifact.manifest.details_as(kind) if artifact else None

    def document(self, step: str, path: str, kind: type[M]) -> M | None:
        artifact = self.by_step.get(step)
        if artifact is None or all(file.path != path for file in artifact.manifest.files):
            return None
        return kind.model_validate_json(artifact.read(path))


def render(journal: Journal) -> bytes:
    entries = journal.entries()
    status, outcome = runs.outcome(entries)
    artifacts = _Artifacts(entries)
    manifests = {step: artifact.manifest for step, artifact in artifacts.by_step.items()}
    profile = artifacts.document("validate", file_names.PROFILE, Profile)
    published_profile = artifacts.document("validate", file_names.PUBLISHED_PROFILE, Profile)
    template = templates().get_template("page.html")
    page = template.render(
        journal=journal,
        entries=entries,
        status=status,
        outcome=outcome,
        manifests=manifests,
        checks=_checks(manifests),
        ingest=artifacts.details("ingest", IngestDetails),
        join=artifacts.details("join", JoinDetails),
        transform=artifacts.details("transform", TransformDetails),
        export=artifacts.details("export", ExportDetails),
        publish=artifacts.details("publish", PublishDetails),
        profile=profile,
        published_profile=published_profile,
        columns=_columns(profile, published_profile, manifests["validate"]) if profile else [],
        rejected=_rejected(artifacts.by_step.get("ingest")),
        history=artifacts.document("train", file_names.HISTORY, _History),
        trials=artifacts.document("train", file_names.TRIALS, TrialTable),
        evaluation=artifacts.document("evaluate", file_names.METRICS, Evaluation),
        version=__version__,
    )
    return page.encode(errors="replace")


@cache
def templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {
        "frame": charts.frame,
        "histograms": charts.histograms,
        "axis": charts.Axis.over,
        "zip": zip,
    }
    environment.filters |= {
        "amount": charts.amount,
        "percent": charts.percent,
        "count": "{:,}".format,
        "duration": wording.duration,
        "figure": wording.figure,
        "length_of_time": wording.length_of_time,
        "shown": names.shown,
        "share": wording.share,
        "counted": wording.counted,
    }
    return environment


def _checks(manifests: dict[str, Manifest]) -> list[tuple[str, Check]]:
    """Each with its step. The worst come first, and then those of validate before those of evaluate."""
    checks = []
    for step in sorted(manifests, reverse=True):
        checks += [(step, check) for check in manifests[step].checks]
    return sorted(checks, key=lambda pair: WORST_FIRST.index(pair[1].status))


def _columns(profile: Profile, published_profile: Profile | None, validate: Manifest) -> list[_ColumnRow]:
    """Those with something wrong come first."""
    details = validate.details_as(ValidateDetails)
    moving = set(details.moving)
    old_columns = published_profile.columns if published_profile else {}
    statuses = worst_statuses(validate.checks)
    rows = [
        _ColumnRow(
            name=name,
            now=profile.columns.get(name),
            old=old_columns.get(name),
            status=statuses.get(column_subject(name)),
            drift=details.drift.get(name),
            moving=name in moving,
        )
        for name in profile.columns | old_columns
    ]
    rows.sort(key=lambda row: WORST_FIRST.index(row.status))
    return rows[:_MOST_COLUMNS]


def _rejected(ingest: Artifact | None) -> list[dict[str, Any]]:
    """The first of the rows that ingest rejected."""
    if ingest is None or not ingest.manifest.dropped.get("rejected"):
        return []
    start = files.read(ingest.uri_of(file_names.REJECTED), 0, _MOST_REJECTED_BYTES)
    *whole_lines, _ = start.split(b"\n")
    return [json.loads(line) for line in whole_lines[:_MOST_REJECTED]]
