"""Opening the published model for evaluate, and finding out whether it can be compared on tonight's rows."""

from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa

from shardline.compute.dataset import Dataset
from shardline.compute.process import call_if
from shardline.errors import InputError, ShardlineError
from shardline.evaluation import overlap
from shardline.export.description import DESCRIPTION
from shardline.export.model import Model, raw_tensors
from shardline.features.schema import Label
from shardline.publishing import damage
from shardline.spec.gates import MODEL
from shardline.spec.pipeline import Pipeline
from shardline.store.artifact import Artifact
from shardline.store.repository import Version
from shardline.store.verdict import Check


@dataclass
class PublishedModel:
    model: Model | None = None
    """None if there is none, or it cannot score tonight's rows."""
    trained_on: Dataset | None = None
    """Its data, if a test row may be among them."""
    checks: list[Check] = field(default_factory=list)

    @classmethod
    def open(cls, version: Version, label: Label, ingest: Artifact, pipeline: Pipeline) -> "PublishedModel":
        """`label` is that of tonight's model."""
        name = f"version {version.number}"
        try:
            model = Model.open(version.uri)
        except InputError:
            return cls(checks=[damage.not_compared("evaluate", version, DESCRIPTION, pipeline)])

        old = model.description.label
        if (old.column, old.task) != (label.column, label.task) or (
            old.task == "binary" and old.classes != label.classes
        ):
            return cls(checks=[Check.of(False, MODEL, f"{name} predicts {_told(old)}, and this model {_told(label)}")])
        used = model.description.inputs
        try:
            rows = next(Dataset.of(ingest).tables("train", [input.column for input in used]))
            raw_tensors(rows, used)
        except (KeyError, InputError):  # validate has judged that change already.
            return cls(checks=[Check.warning(f"{name} takes other columns than there are now, so it was not compared")])

        damaged = damage.damaged_files(version)
        # TensorFlow is slow to start, so it is asked only if a file is suspect or cannot be checked.
        suspect = damaged or not model.needs_tensorflow or not damage.can_be_checked(version)
        if suspect and not call_if(model.needs_tensorflow, _can_score, model, rows.take([0])):
            path = model.description.formats[model.format]
            if path == ".":
                path = damaged[0] if damaged else "saved_model.pb"
            return cls(checks=[damage.not_compared("evaluate", version, path, pipeline)])
        checks = []
        if damaged:
            checks.append(
                Check.warning(f"{name} has files that changed or went since it was published: {', '.join(damaged)}")
            )

        with suppress(InputError):
            data = Artifact.open(version.artifacts["ingest"].uri)
            if overlap.split_alike(data, ingest):
                return cls(model, None, checks)
            if data.is_whole():
                return cls(model, Dataset.of(data), checks)
        return cls(
            model, None, [*checks, Check.warning(f"the data of {name} is gone, so it may have seen the test rows")]
        )


def _told(label: Label) -> str:
    return f"{label.column!r} ({', '.join(label.classes[:2]) or label.task})"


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
