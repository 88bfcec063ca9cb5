"""What a run's entries and artifacts give to an MLflow run: params, metrics, datasets, tags and documents."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric

from shardline.errors import InputError
from shardline.store import file_names
from shardline.store.artifact import Artifact, digest
from shardline.store.details import (
    EvaluateDetails,
    IngestDetails,
    JoinDetails,
    MonitorDetails,
    PublishDetails,
    ValidationMetrics,
)
from shardline.store.runs import outcome
from shardline.store.trial_table import TrialTable
from shardline.tracking.params import as_params, fitted_name
from shardline.tracking.records import RunRecord
from shardline.version import __version__

_DOCUMENTS = {"train": file_names.TRIALS, "evaluate": file_names.METRICS}
_CURVES = {"loss": "train_loss", "validation_loss": "validation_loss", "learning_rate": "learning_rate"}
"""MLflow's name for each field of an epoch."""


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1000)


class RunContents:
    def __init__(self, run: RunRecord) -> None:
        self._run = run
        self._artifacts: dict[str, Artifact] = {}
        for entry in run.entries:
            if entry.uri:
                with suppress(InputError):  # It has been withdrawn or cleaned away since.
                    artifact = Artifact.open(entry.uri)
                    self._artifacts[artifact.manifest.step] = artifact

    def settings(self) -> dict[str, str]:
        """By dotted key. What a step has recorded wins over the pipeline file."""
        settings = self._run.settings | as_params({"params": self._run.entries[0].params})
        for artifact in self._artifacts.values():
            settings |= as_params(artifact.manifest.settings)
        return settings

    def tags(self) -> dict[str, str]:
        """How the run stands, and each step's status and artifact."""
        status, ending = outcome(self._run.entries)
        tags = {
            "shardline.release": __version__,
            "shardline.report": self._run.journal.report,
            "shardline.status": status if self._run.has_ended else "running",
            "shardline.outcome": ending,
        }
        for entry in self._run.entries:
            tags[f"shardline.{entry.step}.status"] = entry.status
            if entry.uri:
                tags[f"shardline.{entry.step}.uri"] = entry.uri
        for name, table in self._tables().items():
            tags[f"shardline.{name}.fingerprint"] = table.fingerprint
        if "publish" in self._artifacts:
            tags["shardline.version"] = str(self._artifacts["publish"].manifest.details_as(PublishDetails).version)
        return tags

    def reason(self) -> str | None:
        """The error or the refusal that ended the run, if one did."""
        for entry in self._run.entries:
            if entry.status in ("failed", "refused"):
                return entry.text
        return None

    def metrics(self) -> list[Metric]:
        """Each has the time of its artifact, so that MLflow knows it for the same one when it is logged again."""
        metrics = []
        for artifact in self._artifacts.values():
            made = milliseconds(datetime.fromisoformat(artifact.manifest.created))
            points = [(name, 0, value) for name, value in _figures(artifact).items()]
            points += [*_learning_curves(artifact), *_trial_losses(artifact)]
            for name, step, value in points:
                if value is not None:
                    metrics.append(Metric(fitted_name(name), value, made, step))
        return metrics

    def datasets(self) -> list[DatasetInput]:
        inputs = []
        for name, table in self._tables().items():
            # A dataset is known by its name and digest, and the same file may give other rows to another run.
            identity = digest([table.source, table.fingerprint, table.read, table.columns])
            dataset = Dataset(
                name=name,
                digest=identity,
                source_type="local" if table.source.startswith("/") else "external",
                source=json.dumps({"uri": table.source}),
                schema=json.dumps({"mlflow_colspec": _column_specs(table.columns)}),
                profile=json.dumps({"num_rows": table.read}),
            )
            context = "training" if name == "source" else "join"
            inputs.append(DatasetInput(dataset, [InputTag("mlflow.data.context", context)]))
        return inputs

    def documents(self) -> dict[str, bytes]:
        """The artifacts' files that are worth a copy, by name."""
        documents = {}
        for step, name in _DOCUMENTS.items():
            if step in self._artifacts and self._artifacts[step].has(name):
                documents[name] = self._artifacts[step].read(name)
        return documents

    def _tables(self) -> dict[str, IngestDetails]:
        """The source and each join's table, by its key in the pipeline file."""
        tables = {}
        if "ingest" in self._artifacts:
            tables["source"] = self._artifacts["ingest"].manifest.details_as(IngestDetails)
        if "join" in self._artifacts:
            for name, join in self._artifacts["join"].manifest.details_as(JoinDetails).joins.items():
                tables[f"joins.{name}"] = join.their_table
        return tables


def _figures(artifact: Artifact) -> dict[str, float | None]:
    """The metrics and counts of rows in an artifact's manifest."""
    manifest = artifact.manifest
    figures = _prefixed("validation", manifest.details_as(ValidationMetrics).validation_metrics)
    if manifest.step == "ingest":
        figures |= _prefixed("rows", manifest.rows | manifest.dropped)
    if manifest.step == "evaluate":
        details = manifest.details_as(EvaluateDetails)
        figures |= _prefixed(details.split, details.metrics)
        figures |= _prefixed("baseline", details.baseline)
        if details.published:
            figures |= _prefixed("published", details.published.metrics)
    if manifest.step == "monitor":
        figures |= _prefixed("live", manifest.details_as(MonitorDetails).metrics)
    return figures


def _prefixed(prefix: str, figures: Mapping[str, float | None]) -> dict[str, float | None]:
    return {f"{prefix}_{name}": value for name, value in figures.items()}


def _learning_curves(artifact: Artifact) -> Iterator[tuple[str, int, float | None]]:
    """The name, step and value of each point."""
    if artifact.has(file_names.HISTORY):
        for epoch in json.loads(artifact.read(file_names.HISTORY))["epochs"]:
            for field, name in _CURVES.items():
                yield name, epoch["epoch"], epoch[field]


def _trial_losses(artifact: Artifact) -> Iterator[tuple[str, int, float | None]]:
    if artifact.has(file_names.TRIALS):
        for trial in artifact.document(TrialTable, file_names.TRIALS).trials:
            yield "trial_loss", trial.number, trial.loss


def _column_specs(columns: Mapping[str, str]) -> list[dict[str, Any]]:
    return [{"name": name, "type": arrow_type} for name, arrow_type in columns.items()]
