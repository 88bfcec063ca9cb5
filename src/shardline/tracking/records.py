"""What the process that talks to MLflow is handed. Secrets go apart, in its environment."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from shardline.spec.params import fill
from shardline.spec.pipeline import Pipeline
from shardline.spec.tracking import MLFLOW_URI
from shardline.spec.train import KEYS_OUTSIDE_CACHE_KEY
from shardline.steps.graph import graph_of
from shardline.store.runs import Entry, Journal, outcome
from shardline.tracking.params import as_params

DATABASE_PASSWORD_VARIABLE = "SHARDLINE_TRACKER_PASSWORD"
_SQLITE = "sqlite:///"
# These say where and on what a run works, and not what it makes. Their options and variables may hold secrets.
_LEFT_OUT: dict[str, Any] = {
    "version": True,
    "beam": True,
    "resources": True,
    "tracking": True,
    "code": True,
    "train": KEYS_OUTSIDE_CACHE_KEY,
}


@dataclass(frozen=True)
class Tracker:
    """`tracking.mlflow`, with its parameters and defaults filled in."""

    uri: str
    pipeline: str
    experiment: str
    model: str
    alias: str

    @classmethod
    def of(cls, pipeline: Pipeline) -> Self:
        settings = pipeline.tracking.mlflow
        assert settings
        return cls(
            uri=fill(settings.uri, pipeline.params, MLFLOW_URI),
            pipeline=pipeline.name,
            experiment=settings.experiment or pipeline.name,
            model=settings.model or pipeline.name,
            alias=settings.alias,
        )

    @property
    def sqlite_file(self) -> Path | None:
        return Path(self.uri.removeprefix(_SQLITE)) if self.uri.startswith(_SQLITE) else None


@dataclass(frozen=True)
class RunRecord:
    """A run, as far as it has got."""

    journal: Journal
    entries: list[Entry]
    has_ended: bool
    settings: dict[str, str] = field(default_factory=dict)
    """The pipeline file's. They fill in for what no artifact of the run has recorded."""

    @classmethod
    def of(cls, pipeline: Pipeline, journal: Journal, own_entries: Sequence[Entry], is_whole_run: bool) -> Self:
        # The journal lacks the failure of a first try, which leaves no root.
        by_node = {entry.step: entry for entry in [*journal.entries(), *own_entries]}
        entries = sorted(by_node.values(), key=lambda entry: entry.started)
        status, _ = outcome(entries)
        if status == "done" and not is_whole_run and _has_steps_to_come(pipeline, entries):
            # A param cannot be changed, and a later step may be given other settings than this one.
            return cls(journal, entries, has_ended=False)
        settings = pipeline.model_dump(mode="json", exclude=_LEFT_OUT)
        return cls(journal, entries, has_ended=True, settings=as_params(settings))


def _has_steps_to_come(pipeline: Pipeline, entries: Sequence[Entry]) -> bool:
    """Whether a node of the graph is yet to run. A run may start at any, as one that only predicts does."""
    assert pipeline.tracking.mlflow
    recorded = {entry.step for entry in entries}
    has_started = False
    for node in graph_of(pipeline, pipeline.tracking.mlflow.last_step):
        if node.name in recorded:
            has_started = True
        elif has_started:
            return True
    return False
