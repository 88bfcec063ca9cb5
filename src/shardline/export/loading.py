"""A trained model, back in the library that trained it."""

import os
from typing import Any

import pyarrow as pa

from shardline.errors import InputError
from shardline.export.description import DESCRIPTION
from shardline.export.model import Model
from shardline.features.plan import Plan
from shardline.models.base import load_model
from shardline.models.fit import read_recipe
from shardline.shards.loading import Shards
from shardline.store import cache, files
from shardline.store.artifact import Artifact
from shardline.store.repository import model_folder
from shardline.tasks.base import task_of
from shardline.tasks.label import Label
from shardline.tensors.backends.arrow import Array
from shardline.training.model_spec import ModelSpec


class Trained:
    """A model in its own library, with the features that it was trained on. Get one from `load_trained`."""

    model: Any
    """A `keras.Model`, a `torch.nn.Module`, a `lightgbm.Booster` or a scikit-learn estimator."""
    label: Label
    """The label's `task` and `classes`, or its `mean` and `std`."""

    def __init__(self, train: Artifact, transform: Artifact) -> None:
        self._plan = Plan.of(transform)
        self._predictor = load_model(read_recipe(train), ModelSpec.of(Shards(transform)), train)
        self.model = self._predictor.model
        self.label = self._plan.label

    def inputs(self, rows: Any) -> Any:
        """What `model` takes for raw rows: an Arrow table, a data frame or a dict of columns, typed as by ingest."""
        return self._predictor.inputs(self._features(rows))

    def predict(self, rows: Any) -> Array:
        """Probabilities as [rows, classes], or values in the label's own units, from `model` as it is now."""
        scores = self._predictor.predict(self._features(rows))
        return task_of(self.label).to_predictions(scores)

    def _features(self, rows: Any) -> list[Array]:
        table = pa.table(rows)
        lacking = [column for column in self._plan.columns if column not in table.column_names]
        if lacking:
            raise InputError(f"the rows lack columns that the model needs: {', '.join(map(repr, lacking))}")
        return list(self._plan.transform(table).values())


def load_trained(model: str | os.PathLike[str]) -> Trained:
    """Load the model of a train artifact, or the one behind an export artifact or a published version.

    The train and transform artifacts must still exist. For a model of your own, this runs its module.
    """
    uri = model_folder(os.fspath(model))
    if files.exists(files.join(uri, DESCRIPTION)):
        lineage = Model.open(uri).description.lineage
        train = Artifact.open(lineage["train"]["uri"])
        transform_uri = lineage["transform"]["uri"]
    else:
        train = Artifact.open(uri)
        if train.manifest.step != "train":
            raise InputError(f"{uri} is the artifact of {train.manifest.step}; a model is in that of train or export")
        transform_uri = train.manifest.inputs["transform"].uri
    return Trained(train, cache.reopen(transform_uri, train.manifest.inputs["transform"].digest))
