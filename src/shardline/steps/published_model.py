"""Opening the published model for evaluate, and finding out whether it can be compared on tonight's rows."""

from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.compute.dataset import Dataset
from shardline.compute.process import call_isolated_if
from shardline.errors import InputError, ShardlineError
from shardline.evaluation import overlap
from shardline.export.description import DESCRIPTION
from shardline.export.model import Model, raw_tensors
from shardline.publishing import damage
from shardline.spec.gates import MODEL
from shardline.spec.pipeline import Pipeline
from shardline.store.artifact import Artifact
from shardline.store.repository import Version
from shardline.store.verdict import Check
from shardline.tasks.base import TASKS, task_of
from shardline.tasks.label import Label


@dataclass(frozen=True)
class PublishedModel:
    """A published model that can score tonight's rows."""

    version: Version
    model: Model
    trained_on: Dataset | None = None
    """Its data, if a test row may be among them."""
    shared_columns: list[str] = field(default_factory=list)
    """Those of that data which tonight's has too, and by which a row is recognised."""


def open_published(
    version: Version, label: Label, ingest: Artifact, pipeline: Pipeline
) -> tuple[PublishedModel | None, list[Check]]:
    """The model, or None if it cannot be compared with tonight's, whose label is `label`. The checks say why."""
    name = f"version {version.number}"
    try:
        model = Model.open(version.uri)
    except InputError:
        return None, [damage.not_compared("evaluate", version, DESCRIPTION, pipeline)]

    published_label = model.description.label
    if not task_of(label).is_comparable(published_label):
        problem = f"{name} predicts {_described(published_label)}, and this model {_described(label)}"
        return None, [Check.of(False, MODEL, problem)]
    row = _row_for(model, ingest)
    if row is None:  # validate has judged that change already.
        return None, [Check.warning(f"{name} takes other columns than there are now, so it was not compared")]

    damaged = damage.damaged_files(version)
    # TensorFlow is slow to start, so it is asked only if a file is suspect or cannot be checked.
    is_trusted = model.needs_tensorflow and not damaged and damage.can_be_checked(version)
    if not is_trusted and not call_isolated_if(model.needs_tensorflow, _can_score, model, row):
        return None, [damage.not_compared("evaluate", version, _file_to_blame(model, damaged), pipeline)]

    checks = []
    if damaged:
        paths = ", ".join(damaged)
        checks.append(Check.warning(f"{name} has files that changed or went since it was published: {paths}"))
    published = _with_its_data(version, model, ingest)
    if published is None:
        checks.append(Check.warning(f"the data of {name} is gone, so it may have seen the test rows"))
        published = PublishedModel(version, model)
    return published, checks


def _described(label: Label) -> str:
    """The published model's task may have been uninstalled since."""
    description = task_of(label).describe() if label.task in TASKS else label.task
    return f"{label.column!r} ({description})"


def _row_for(model: Model, ingest: Artifact) -> pa.Table | None:
    """One of tonight's rows, or None if they lack a column that the model takes or have it in another type."""
    try:
        rows = next(Dataset.of(ingest).tables("train", model.description.input_columns))
        raw_tensors(rows, model.description.inputs)
    except (KeyError, InputError):
        return None
    return rows.take([0])


def _can_score(model: Model, rows: pa.Table) -> bool:
    try:
        list(model.score(rows))
    except InputError:
        return False
    except (ShardlineError, ConnectionError, TimeoutError, PermissionError, ImportError, MemoryError):
        raise  # These say nothing about the model's files.
    except Exception:  # Each runtime has errors of its own, with no common base.
        return False
    return True


def _file_to_blame(model: Model, damaged: list[str]) -> str:
    """For a model that does not score. A SavedModel has no path of its own: it lies at the top of the version."""
    path = model.description.formats[model.format]
    if path != damage.TOP_OF_VERSION:
        return path
    return damaged[0] if damaged else "saved_model.pb"


def _with_its_data(version: Version, model: Model, ingest: Artifact) -> PublishedModel | None:
    """None if the model may have seen tonight's test rows, and its data is not there to tell which."""
    with suppress(InputError):
        old_ingest = Artifact.open(version.artifacts["ingest"].uri)
        if overlap.split_alike(old_ingest, ingest):
            return PublishedModel(version, model)
        if old_ingest.is_whole():
            trained_on = Dataset.of(old_ingest)
            present = overlap.source_columns(ingest)
            shared_columns = [name for name in trained_on.schema.names if name in present]
            return PublishedModel(version, model, trained_on, shared_columns)
    return None
